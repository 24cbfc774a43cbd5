"""Meeting a budget and capacities, by pricing them.

The best policy under such limits takes argmax_a (reward - eta cost - eta_a), with the duals of a linear programme
as prices, and mixes actions only where those tie. The duals are found by smoothing the maximum and cooling.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from logged_bandits.base.errors import InputError
from logged_bandits.base.softmax import softmax
from logged_bandits.policies.rule import Prices

_COOLING = 10.0 ** -np.arange(9)
_RESTARTS = 6
_MOST_CELLS = 200_000
_SLACK = 2e-3


@dataclass(frozen=True, eq=False)
class Limits:
    budget: float | None  # On the mean cost per row.
    capacities: np.ndarray  # (k,) the largest share of rows; 1 where there is none.
    per_cost: float = 0.0  # What a unit of cost takes off the reward, whatever the limits.

    @property
    def bind(self) -> bool:
        return self.budget is not None or bool((self.capacities < 1).any())

    def prices(self, rewards: np.ndarray, costs: np.ndarray, weight: np.ndarray, seed: int) -> Prices:
        """`rewards` (n, k) is -inf where an action is barred. It is a prediction, with no outcome in it."""
        if not self.bind:
            return Prices(self.per_cost, np.zeros(rewards.shape[1]), meets_limits=False)
        rows = np.random.default_rng(seed).permutation(len(rewards))[: max(_MOST_CELLS // rewards.shape[1], 20_000)]
        unit = float(np.abs(costs).max()) or 1.0
        costs = costs[rows]
        weight = weight[rows] / weight[rows].sum()
        regrets = rewards[rows] - self.per_cost * costs
        regrets -= regrets.max(axis=1, keepdims=True)
        spread = float(np.abs(regrets[np.isfinite(regrets)]).max()) or 1.0
        # The first dual is the budget's. A limit that was not given is slack, so its price stays 0.
        limits = np.r_[
            2.0 if self.budget is None else self.budget / unit, np.where(self.capacities < 1, self.capacities, 2.0)
        ]
        duals = np.zeros(len(limits))

        def use(policy: np.ndarray) -> np.ndarray:
            return np.r_[weight @ np.einsum("ij,ij->i", policy, costs) / unit, weight @ policy]

        def smooth_dual(step: np.ndarray, logits: np.ndarray) -> tuple[float, np.ndarray]:
            moved = logits - step[0] * costs / unit - step[1:]
            top = moved.max(axis=1, keepdims=True)
            odds = np.exp(moved - top)
            totals = odds.sum(axis=1, keepdims=True)
            return weight @ (top + np.log(totals))[:, 0] + step @ limits, limits - use(odds / totals)

        for temperature in spread * _COOLING:
            # L-BFGS can stall on the nearly flat faces of a cold dual, and a fresh start moves it on.
            for _ in range(_RESTARTS):
                logits = (regrets - duals[0] * costs / unit - duals[1:]) / temperature
                logits -= logits.max(axis=1, keepdims=True)
                bounds = [(-dual / temperature, 1e4) for dual in duals]
                options = {"maxiter": 100, "maxls": 50, "ftol": 1e-14, "gtol": 1e-8}
                fit = scipy.optimize.minimize(
                    smooth_dual, 0 * duals, (logits,), "L-BFGS-B", True, bounds=bounds, options=options
                )
                duals = (duals + temperature * fit.x).clip(min=0)
                if np.where(duals > 1e-6 * temperature, np.abs(fit.jac), -fit.jac).max() < _SLACK / 20:
                    break
        policy = softmax((regrets - duals[0] * costs / unit - duals[1:]) / temperature)
        if (use(policy) > limits + _SLACK).any():
            raise InputError(
                "No policy can meet --budget and --capacity together with the actions available. Loosen one."
            )
        mixed = weight @ (1 - policy.max(axis=1)) > _SLACK / 2
        return Prices(self.per_cost + duals[0] / unit, duals[1:], float(temperature) * mixed, seed)
