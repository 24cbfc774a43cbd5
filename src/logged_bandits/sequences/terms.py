"""The sequentially doubly robust recursion, from a unit's last step back to its first."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.sequences.design import MOST_STEPS
from logged_bandits.sequences.steps import Steps
from logged_bandits.sequences.weights import Weights


class Regime(NamedTuple):
    """What a regime does on some rows, given their logged histories."""

    chances: np.ndarray  # (n, k). What a row lacks of 1 goes to actions that the log does not have.
    follow: np.ndarray  # (n,) the chance that the regime decides, and not current practice.

    @classmethod
    def practice(cls, steps: Steps) -> Self:
        return cls(np.broadcast_to(0.0, steps.available.shape), np.zeros(len(steps)))

    @classmethod
    def taking(cls, action: np.ndarray, steps: Steps, follow: float) -> Self:
        return cls(1.0 * (action[:, None] == np.arange(steps.n_actions)), np.full(len(steps), follow))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)._make(values[rows] for values in self)

    def ratios(self, action: np.ndarray, weights: Weights) -> np.ndarray:
        """(n,) the importance weight of each row's own step."""
        logged = np.arange(len(action)), action
        return 1 - self.follow + self.follow * (self.chances * weights.supported)[logged] / weights.propensity


class Expected(NamedTuple):
    """What the models expect from each row on."""

    of_actions: np.ndarray  # (n, k)
    after_row: np.ndarray  # (n,) beyond the row's own reward, and given that.

    @classmethod
    def nothing(cls, steps: Steps) -> Self:
        return cls(np.zeros(steps.available.shape), np.zeros(len(steps)))


# The rows of a (4, n) array of terms.
VALUE = 0  # What is earned from there on. Where the log cannot tell, it is what the models expect;
GUESS = 1  # this is that part of it,
MASS = 2  # and this the chance of coming to such a place.
WEIGHT = 3  # The product of the importance weights from there to the unit's end.


@dataclass(eq=False)
class Recursion:
    """Each position needs only the next one's `from_row`, so models can be fitted along the way."""

    steps: Steps
    weights: Weights
    regime: Regime
    expected: Expected
    # For training: weights above 1 are cut to 1, which keeps the targets steady (Munos et al. 2016).
    is_damped: bool = False
    from_row: np.ndarray = field(init=False)  # (4, n) before the action is chosen.
    returns: np.ndarray = field(init=False)  # (4, n) given the logged action. NaN where the reward was not seen.

    def __post_init__(self) -> None:
        self.from_row, self.returns = np.zeros((2, 4, len(self.steps)))

    def completed(self, reach: int = MOST_STEPS) -> Self:
        """With every position done. From `reach` on, too few units follow the regime to show anything."""
        for position, rows in reversed(list(enumerate(self.steps.at))):
            self.find_returns(rows)
            self.find_values(rows)
            if position >= reach:
                guess = self.decided(rows, self.regime.take(rows), corrects=False)[VALUE]
                self.from_row[:WEIGHT, rows] = _unknown(guess)[:WEIGHT]
        return self

    def next_terms(self, rows: np.ndarray) -> np.ndarray:
        """(4, n) of what follows these rows. They mean nothing where the unit was lost."""
        payoffs = self.steps.payoffs
        terms = self.from_row[:, np.minimum(rows + 1, len(self.steps) - 1)] * ~payoffs.ends[rows]
        terms[VALUE] += payoffs.final[rows]
        terms[WEIGHT] += payoffs.ends[rows]
        return terms

    def find_returns(self, rows: np.ndarray) -> None:
        expected, stays = self.expected.after_row[rows], self.weights.stays[rows]
        terms = _corrected(expected, self.next_terms(rows), np.minimum(stays, 1) if self.is_damped else stays)
        terms = np.where(self.weights.can_stay[rows], terms, _unknown(expected))
        terms[[VALUE, GUESS]] *= self.steps.discount
        terms[VALUE] += self.steps.payoffs.reward[rows]
        self.returns[:, rows] = terms

    def find_values(self, rows: np.ndarray) -> None:
        self.from_row[:, rows] = self.decided(rows, self.regime.take(rows))

    def residuals(self, rows: np.ndarray) -> np.ndarray:
        return np.nan_to_num(self.returns[VALUE, rows] - self.expected.of_actions[rows, self.steps.action[rows]])

    def decided(self, rows: np.ndarray, regime: Regime, *, corrects: bool = True) -> np.ndarray:
        """(4, n) if that regime, which has only these rows, chooses their actions."""
        weights, action, of_actions = self.weights.take(rows), self.steps.action[rows], self.expected.of_actions[rows]
        of_logged = of_actions[np.arange(len(rows)), action]
        seen = _corrected(of_logged, np.nan_to_num(self.returns[:, rows]), weights.seen)
        seen = np.where(weights.can_be_seen, seen, _unknown(of_logged))
        seen[VALUE] -= of_logged
        ratios = regime.ratios(action, weights) * corrects
        terms = seen * (np.minimum(ratios, 1) if self.is_damped else ratios)

        follow, supported = regime.follow, regime.chances * weights.supported
        guess = np.sum((regime.chances - supported) * of_actions, axis=1) + (1 - regime.chances.sum(axis=1)) * of_logged
        terms[VALUE] += (1 - follow) * of_logged + follow * (np.sum(supported * of_actions, axis=1) + guess)
        terms[GUESS] += follow * guess
        terms[MASS] += follow * (1 - supported.sum(axis=1)).round(12)
        return terms


def _corrected(expected: np.ndarray, terms: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Augmented weighting for terms that are not always seen."""
    corrected = terms * weight
    corrected[VALUE] += (1 - weight) * expected
    return corrected


def _unknown(expected: np.ndarray) -> np.ndarray:
    return np.array([expected, expected, np.ones(len(expected)), np.zeros(len(expected))])
