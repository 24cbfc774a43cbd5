"""Meeting a budget, capacities and limits on other outcomes, by pricing them.

The best policy under such limits takes argmax_a (reward - eta cost - eta_a), with the duals of a linear programme
as prices, and mixes actions only where those tie. The duals are found by smoothing the maximum and cooling.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from logged_bandits.base.errors import InputError
from logged_bandits.base.estimate import Estimate
from logged_bandits.base.softmax import softmax
from logged_bandits.base.stored import ensure, stored

_COOLING = 10.0 ** -np.arange(9)
_RESTARTS = 6
_MOST_CELLS = 200_000
_SLACK = 2e-3
_HIGHEST_PRICE = 1000.0  # Of a load, in spreads of the reward. At it, a limit out of reach outweighs the reward.
_CLEAR_EXCESS = 4.0  # Standard errors of the held-out rows. The prices have an error of their own.
_LEAST_EXCESS = 0.02  # Of a limit.


@stored("prices")
@dataclass(frozen=True, eq=False)
class Prices:
    """What costs and limits take off each action's reward, in the outcome's units."""

    per_cost: float
    per_action: np.ndarray  # (k,)
    temperature: float = 0.0  # Above 0, actions whose priced rewards tie are mixed, in the shares that meet the limits.
    seed: int = 0
    meets_limits: bool = True  # False if there is no budget or capacity. Models of the first release do not say.

    def check(self) -> None:
        ensure(self.temperature >= 0, "the prices")

    def taken_off(self, rewards: np.ndarray, costs: np.ndarray) -> np.ndarray:
        return rewards - self.per_cost * costs - self.per_action

    def distribution(self, net_rewards: np.ndarray) -> np.ndarray:
        if self.temperature:
            return softmax(net_rewards / self.temperature)
        return 1.0 * (net_rewards.argmax(axis=1)[:, None] == np.arange(net_rewards.shape[1]))


class Load(NamedTuple):
    """An amount beside the cost, such as an expected harm, whose mean is limited."""

    amounts: np.ndarray  # (n, k)
    limit: float


class Solution(NamedTuple):
    prices: Prices
    load_prices: np.ndarray  # What a unit of each load takes off the reward.
    loads_met: np.ndarray  # Where one is not, the policy comes as near as it can.


def most_priced_rows(n_actions: int) -> int:
    return max(_MOST_CELLS // n_actions, 20_000)


@stored("limits")
@dataclass(frozen=True, eq=False)
class Limits:
    budget: float | None  # On the mean cost per row.
    capacities: np.ndarray  # (k,) the largest share of rows; 1 where there is none.
    per_cost: float = 0.0  # What a unit of cost takes off the reward, whatever the limits.

    def check(self) -> None:
        ensure(self.capacities.ndim == 1 and np.all((self.capacities >= 0) & (self.capacities <= 1)), "the limits")

    @property
    def bind(self) -> bool:
        return self.budget is not None or bool((self.capacities < 1).any())

    def take_no_more_than(self, own: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """(n, k) bool: the other actions that use no more of any limit than each case's `own`."""
        costs = np.broadcast_to(costs, (len(own), len(self.capacities)))
        is_as_cheap = costs <= costs[np.arange(len(own)), own, None]
        return (self.capacities == 1) & (is_as_cheap | (self.budget is None))

    def prices(self, rewards: np.ndarray, costs: np.ndarray, weight: np.ndarray, seed: int) -> Prices:
        """`rewards` (n, k) is -inf where an action is barred. It is a prediction, with no outcome in it."""
        if not self.bind:
            return Prices(self.per_cost, np.zeros(rewards.shape[1]), meets_limits=False)
        return self.solve(rewards, costs, weight, seed, []).prices

    def solve(
        self, rewards: np.ndarray, costs: np.ndarray, weight: np.ndarray, seed: int, loads: Sequence[Load]
    ) -> Solution:
        """`prices`, with limits on some loads too."""
        rows = np.random.default_rng(seed).permutation(len(rewards))[: most_priced_rows(rewards.shape[1])]
        regrets = rewards[rows] - self.per_cost * costs[rows]
        regrets -= regrets.max(axis=1, keepdims=True)
        # Only a load's differences between the actions can be changed, so they set its scale.
        amounts = [costs]
        bounds = [self.budget or 0.0]
        for load in loads:
            least = load.amounts.min(axis=1)
            amounts.append(load.amounts - least[:, None])
            bounds.append(load.limit - np.average(least, weights=weight))
        units = np.array([float(np.abs(one).max()) or 1.0 for one in amounts])
        # A limit that was not given is slack, so its price stays 0.
        limits = np.r_[bounds / units, np.where(self.capacities < 1, self.capacities, 2.0)]
        limits[0] = 2.0 if self.budget is None else limits[0]
        is_load = np.isin(np.arange(len(limits)), range(1, len(amounts)))
        scaled = np.array([one[rows].T / unit for one, unit in zip(amounts, units, strict=True)])
        programme = _Programme(regrets.T.copy(), scaled, weight[rows] / weight[rows].sum(), limits)

        duals, temperature = programme.duals(np.where(is_load, _HIGHEST_PRICE, np.inf))
        policy = softmax(programme.priced(programme.regrets, duals).T / temperature)
        met = programme.use(policy.T) <= limits + _SLACK
        if not met[~is_load].all():
            raise InputError(
                "No policy can meet --budget and --capacity together with the actions available. Loosen one."
            )
        mixed = programme.weight @ (1 - policy.max(axis=1)) > _SLACK / 2
        prices = Prices(self.per_cost + duals[0] / units[0], duals[len(units) :], temperature * mixed, seed)
        return Solution(prices, duals[is_load] / units[1:], met[is_load])


@dataclass(frozen=True, eq=False)
class _Programme:
    """Maximise the mean reward, within limits on the mean of each amount, and then on each action's share.

    The rows are the last axis, since NumPy is slow to reduce over a short one.
    """

    regrets: np.ndarray  # (k, n) rewards, less each row's best.
    amounts: np.ndarray  # (m, k, n) of a size of at most 1.
    weight: np.ndarray  # (n,) which sum to 1.
    limits: np.ndarray  # (m + k,)

    def priced(self, rewards: np.ndarray, duals: np.ndarray) -> np.ndarray:
        count = len(self.amounts)
        return rewards - np.einsum("m,mki->ki", duals[:count], self.amounts) - duals[count:, None]

    def use(self, policy: np.ndarray) -> np.ndarray:
        weighted = policy * self.weight
        return np.concatenate([np.einsum("ki,mki->m", weighted, self.amounts), weighted.sum(axis=1)])

    def duals(self, highest: np.ndarray) -> tuple[np.ndarray, float]:
        """The duals, and the last temperature. `highest` is in units of the regrets' spread."""
        spread = float(np.abs(self.regrets[np.isfinite(self.regrets)]).max()) or 1.0
        highest = highest * spread
        duals = np.zeros(len(self.limits))
        for temperature in spread * _COOLING:
            # L-BFGS can stall on the nearly flat faces of a cold dual, and a fresh start moves it on.
            for _ in range(_RESTARTS):
                logits = self.priced(self.regrets, duals) / temperature
                logits -= logits.max(axis=0)
                bounds = np.column_stack([-duals / temperature, ((highest - duals) / temperature).clip(0, 1e4)])
                options = {"maxiter": 100, "maxls": 50, "ftol": 1e-14, "gtol": 1e-8}
                fit = scipy.optimize.minimize(
                    self._smooth_dual, 0 * duals, (logits,), "L-BFGS-B", True, bounds=bounds, options=options
                )
                duals = (duals + temperature * fit.x).clip(0, highest)
                unmet = np.where(duals > 1e-6 * temperature, np.abs(fit.jac), -fit.jac)
                if unmet[duals < highest].max() < _SLACK / 20:
                    break
        return duals, float(temperature)

    def _smooth_dual(self, step: np.ndarray, logits: np.ndarray) -> tuple[float, np.ndarray]:
        moved = self.priced(logits, step)
        top = moved.max(axis=0)
        odds = np.exp(np.maximum(moved - top, -50))  # Less adds nothing, and underflow is slow.
        totals = odds.sum(axis=0)
        return self.weight @ (top + np.log(totals)) + step @ self.limits, self.limits - self.use(odds / totals)


def number_or_percentage(given: float | str) -> float:
    """The number in 0.2 or 20%, or NaN."""
    try:
        return float(given[:-1]) / 100 if isinstance(given, str) and given.endswith("%") else float(given)
    except (TypeError, ValueError):
        return np.nan


def exceeds(mean: Estimate, limit: float) -> bool:
    if mean.value is None or mean.std_error is None:
        return False
    return mean.value - limit > max(_CLEAR_EXCESS * mean.std_error, _LEAST_EXCESS * abs(limit), 1e-9)
