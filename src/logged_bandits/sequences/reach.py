"""How far into the steps a log can test a regime. It reads the weights alone."""

from typing import NamedTuple, Self

import numpy as np

from logged_bandits.sequences.steps import Steps
from logged_bandits.sequences.terms import Regime
from logged_bandits.sequences.weights import Weights

_FEWEST_EFFECTIVE = 5  # Units. With fewer, the log may lack by chance all that the estimate would rest on.
_ENOUGH_EFFECTIVE = 30  # For a test of a whole regime to be worth making.
# A gain grows with the share followed, and at first so does its error. Up to this mean square of the weights, a test
# keeps most of its power.
_MOST_MEAN_SQUARE = 2.0
_SHARES = (*(np.arange(18, 1, -1) / 20).tolist(), 0.07, 0.05, 0.03, 0.02, 0.01, 0.005, 0.002, 0.001)


class Reach(NamedTuple):
    """By position, up to and with that step."""

    followers: np.ndarray  # The units with any weight left.
    mean_square: np.ndarray  # Of the units' weights. Infinite if none has any.
    unsupported: np.ndarray  # The share of the units that come to an action or a loss that the log does not support.

    @classmethod
    def of(cls, steps: Steps, weights: Weights, regime: Regime, length: int) -> Self:
        """A log seldom holds the heaviest paths, so the mean square is also built up from those of single steps."""
        ratios = regime.ratios(steps.action, weights)
        seen = weights.seen * weights.can_be_seen
        factors = ratios * seen * weights.stays * weights.can_stay
        lacking = regime.follow * (1 - np.sum(regime.chances * weights.supported, axis=1))
        lacking += ratios * (~weights.can_be_seen + seen * ~weights.can_stay)
        number = np.cumsum(steps.position == 0) - 1
        weight = np.ones(len(steps.first))
        by_steps, unsupported, found = 1.0, 0.0, []
        for rows in [*steps.at, *[np.zeros(0, int)] * length][:length]:
            factor = np.ones(len(weight))
            factor[number[rows]] = factors[rows]
            unsupported += weight[number[rows]] @ lacking[rows] / len(weight)
            weight = weight * factor
            by_steps = by_steps * float(weight @ factor / weight.sum()) if weight.any() else np.inf
            found.append((np.count_nonzero(weight), by_steps, min(unsupported, 1.0)))
        return cls(*map(np.array, zip(*found, strict=True)))

    def steps_tested(self, units: int) -> int:
        """In a log of so many units."""
        is_thin = units / self.mean_square < min(_FEWEST_EFFECTIVE, units / 2)
        return int(is_thin.argmax()) if is_thin.any() else len(is_thin)


def testable_follow(steps: Steps, weights: Weights, regime: Regime, length: int, units: int) -> float:
    """1 if so many units can test the whole regime, and otherwise the largest share that keeps the weights even."""

    def mean_square(share: float) -> float:
        in_part = regime._replace(follow=share * (regime.follow > 0))
        return float(Reach.of(steps, weights, in_part, length).mean_square[-1])

    if units / mean_square(1.0) >= _ENOUGH_EFFECTIVE:
        return 1.0
    most = _MOST_MEAN_SQUARE * mean_square(0.0)  # Losses make current practice's own weights uneven.
    return next((share for share in _SHARES if mean_square(share) <= most), _SHARES[-1])
