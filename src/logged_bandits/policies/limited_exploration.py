"""Exploring within a budget or capacities.

The usual chances q of exploring are changed as little as possible, in relative entropy, so that they keep to the limits
(Csiszár 1975). For a case whose recommended action is b, that gives

    q'(a) proportional to q(a) exp(-per_cost cost_a - per_action_a + for_best_b [a = b])

The last term keeps the share that explores. It falls short where an action would lose over half of its own cases.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy

from logged_bandits.base.errors import Notice
from logged_bandits.base.stored import ensure, stored
from logged_bandits.policies.exploration import Exploration, Rewards, drawn
from logged_bandits.policies.holding import PricedCases
from logged_bandits.policies.limits import Limits

SHARES = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 0.95)
_KEPT_SHARE = 0.5
_ENOUGH = 0.9  # Of the share that was asked for.
_STRONGEST_TILT, _STRONGEST_PUSH = 30.0, 3.0  # In log odds.


class Explored(NamedTuple):
    recommended: np.ndarray  # (n,)
    chosen: np.ndarray  # (n,)
    chances: np.ndarray  # (n, k)


class Branches(NamedTuple):
    """A row for each action that a case may be recommended. Only a policy that mixes actions has several."""

    case: np.ndarray
    weight: np.ndarray
    rewards: Rewards
    costs: np.ndarray

    @classmethod
    def of(cls, cases: PricedCases) -> Self:
        case, best = np.nonzero(cases.probabilities)
        costs = np.broadcast_to(cases.costs, cases.rewards.shape)
        return cls(case, cases.probabilities[case, best], Rewards(cases.rewards[case], best), costs[case])

    @property
    def is_best(self) -> np.ndarray:
        return self.rewards.best[:, None] == np.arange(self.costs.shape[1])

    def by_case(self, chances: np.ndarray) -> np.ndarray:
        return np.add.reduceat(self.weight[:, None] * chances, np.flatnonzero(np.diff(self.case, prepend=-1)))


@stored("limited exploration")
@dataclass(frozen=True, eq=False)
class LimitedExploration:
    """The terms for a few shares. Limits are linear in the chances, so mixing two of these serves any share between."""

    shares: np.ndarray  # (g,) rising.
    reached: np.ndarray  # (g,) the share that did explore.
    per_cost: np.ndarray  # (g,)
    per_action: np.ndarray  # (g, k), infinite for an action whose capacity is 0.
    for_best: np.ndarray  # (g, k)

    @classmethod
    def of(
        cls, cases: PricedCases, weight: np.ndarray, limits: Limits, explorer: Exploration, shares: Sequence[float]
    ) -> Self:
        branches = Branches.of(cases)
        mass = branches.weight * weight[branches.case] / weight.sum()
        found = [_projected(branches, mass, explorer.probabilities(branches.rewards, one), limits) for one in shares]
        reached, *terms = map(np.array, zip(*found, strict=True))
        return cls(np.array(shares, float), np.array(shares) * reached, *terms)

    def check(self) -> None:
        fit = self.shares.shape == self.reached.shape == self.per_cost.shape == self.for_best.shape[:1] != (0,)
        rising = fit and np.all(np.diff(self.shares, prepend=0) > 0)
        ensure(rising and self.per_action.shape == self.for_best.shape, "the exploration within limits")

    def notices(self, share: float) -> list[Notice]:
        reached = np.interp(share, np.r_[0, self.shares], np.r_[0, self.reached])
        message = (
            f"The policy's limits leave room to explore about {reached:.1%} of cases, not {share:.1%}: a costly action "
            "can go to one case only if it is withheld from another. Plan for the smaller share."
        )
        return [Notice("explores_less", message)] if reached < _ENOUGH * share else []

    def explored(self, cases: PricedCases, explorer: Exploration, share: float, draws: np.ndarray) -> Explored:
        """One draw serves twice: it picks the recommended action, and what is left of it picks the chosen one."""
        if not len(draws):
            return Explored(np.zeros(0, int), np.zeros(0, int), cases.probabilities)
        branches, rows = Branches.of(cases), np.arange(len(draws))
        chances = self._chances(branches, explorer, share)
        best = drawn(cases.probabilities, draws)
        of_best = cases.probabilities[rows, best]
        rest = (draws - cases.probabilities.cumsum(axis=1)[rows, best] + of_best) / of_best
        chosen = drawn(chances[branches.rewards.best == best[branches.case]], rest.clip(0, np.nextafter(1, 0)))
        return Explored(best, chosen, branches.by_case(chances))

    def _chances(self, branches: Branches, explorer: Exploration, share: float) -> np.ndarray:
        """(branches, k)"""
        position = float(np.interp(share, np.r_[0, self.shares], np.arange(-1, len(self.shares))))
        below = int(np.floor(position))
        parts = ((below, below + 1 - position), (below + 1, position - below))
        return np.add.reduce([part * self._tilted(branches, explorer, place) for place, part in parts if part])

    def _tilted(self, branches: Branches, explorer: Exploration, place: int) -> np.ndarray:
        if place < 0:
            return 1.0 * branches.is_best
        usual = explorer.probabilities(branches.rewards, float(self.shares[place]))
        return _tilted(branches, usual, self.per_cost[place], self.per_action[place], self.for_best[place])[0]


def _tilted(
    branches: Branches, usual: np.ndarray, per_cost: float, per_action: np.ndarray, for_best: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The chances, and the logarithm of what each row was divided by."""
    is_best = branches.is_best
    # A case may have no other action open than one without capacity.
    charged = np.where(is_best & np.isinf(per_action), 0, per_action)
    logits = np.where(usual > 0, is_best * for_best - per_cost * branches.costs - charged, -np.inf)
    top = logits.max(axis=1, keepdims=True)
    odds = usual * np.exp(logits - top)
    totals = odds.sum(axis=1, keepdims=True)
    return odds / totals, (top + np.log(totals))[:, 0]


def _projected(
    branches: Branches, mass: np.ndarray, usual: np.ndarray, limits: Limits
) -> tuple[float, float, np.ndarray, np.ndarray]:
    """The part of the usual exploring that is left, and the three terms, which are the duals of the limits."""
    is_best, k = branches.is_best, usual.shape[1]
    steps = np.where(usual > 0, np.abs(branches.costs - branches.costs[is_best][:, None]), 0)
    unit = float(mass @ steps.sum(axis=1)) / max(k - 1, 1) or 1.0
    closed = np.where(limits.capacities == 0, np.inf, 0)

    def use(chances: np.ndarray) -> np.ndarray:
        """What is bounded from above: the cost, each action's share, and minus the share that it keeps, or all keep."""
        kept = mass @ (chances * is_best)
        return np.r_[mass @ np.sum(chances * branches.costs, axis=1) / unit, mass @ chances, -kept, kept.sum()]

    def terms(duals: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        return duals[0] / unit, duals[1 : k + 1] + closed, duals[k + 1 : -1] - duals[-1]

    own, free = use(1.0 * is_best), use(usual)
    # These cases may be a sample, on which the policy itself passes a limit by chance.
    stated = np.maximum(np.r_[(limits.budget or 0) / unit, limits.capacities], own[: k + 1])
    bounds = np.r_[stated, np.maximum(_KEPT_SHARE * own[k + 1 : -1], free[k + 1 : -1]), free[-1]]

    def dual(duals: np.ndarray) -> tuple[float, np.ndarray]:
        chances, log_totals = _tilted(branches, usual, *terms(duals))
        return mass @ log_totals + duals @ bounds, bounds - use(chances)

    applies = np.r_[limits.budget is not None, limits.capacities < 1, np.ones(k)]
    ranges = [*((0, _STRONGEST_TILT * one) for one in applies), (-_STRONGEST_TILT, _STRONGEST_PUSH)]
    options = {"maxiter": 200, "ftol": 1e-13, "gtol": 1e-6}
    fit = scipy.optimize.minimize(dual, np.zeros(len(bounds)), (), "L-BFGS-B", True, bounds=ranges, options=options)
    explored = 1 - (bounds - fit.jac)[-1]
    return explored / (1 - free[-1]) if free[-1] < 1 - 1e-12 else 1.0, *terms(fit.x)
