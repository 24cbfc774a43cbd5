"""What inference is given: each row's outcome and weight, and each policy's terms on those rows."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from logged_bandits.inference.estimators import EstimatorInputs


class Events(NamedTuple):
    """For a yes/no outcome: (n,) indicators of being observed and of the event, times the sampling weights."""

    observed: np.ndarray | None  # The weight of each row whose outcome is known. None is 1 throughout.
    happened: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredRows:
    """(n,) arrays that all the policies share."""

    outcome: np.ndarray  # Without gaps: it is corrected where it was not seen in full.
    residual: np.ndarray
    weight: np.ndarray  # Sampling weights.
    cluster: np.ndarray | None  # None if each row is an independent unit.
    outcome_range: tuple[float, float]
    events: Events | None
    with_gaps: np.ndarray | None  # The outcome with NaN where it is missing, if any is.
    unobservable: np.ndarray | None  # A mask of the rows whose outcome could practically not have been seen.
    nearby: np.ndarray | None  # The mean residual of like rows, if the models may be biased.
    support_is_unsure: bool = False  # Whether the weights show that some seemingly supported actions are not.


class Uncovered(NamedTuple):
    """(n,) arrays about the part of a policy that weighting does not cover. None is zero throughout."""

    mass: np.ndarray | None = None  # Its unsupported probability; in a difference of policies, that of the first.
    negative_mass: np.ndarray | None = None  # In a difference of policies, that of the second.
    guess: np.ndarray | None = None  # What the model, or else the mean outcome, expects those to add to the value.
    deferred: np.ndarray | None = None  # The probability of leaving the row to current practice,
    deferred_outcome: np.ndarray | None = None  # and that times the logged outcome, which it then earns.
    thin: np.ndarray | None = None  # Its probability on actions so rare that the log may lack them by chance.
    shared: np.ndarray | None = None  # In a part of a policy, the rest, which cancels against another policy.
    by_odds: np.ndarray | None = None  # What it would gain, if groups shared odds ratios and not risk differences.
    heavy: np.ndarray | None = None  # What its estimate would lose, if the weights were capped.


class PolicyTerms(NamedTuple):
    inputs: EstimatorInputs
    uncovered: Uncovered

    @property
    def scores(self) -> np.ndarray:
        """(n,) doubly robust, with the guess for what lacks support."""
        inputs, guess = self.inputs, self.uncovered.guess
        return inputs.direct + inputs.weight * inputs.residual + (0.0 if guess is None else guess)

    def minus(self, other: "PolicyTerms") -> "PolicyTerms":
        """The difference of two policies that never agree, for a linear estimator."""
        mine = self.inputs
        theirs = other.inputs
        inputs = mine._replace(weight=mine.weight - theirs.weight, direct=mine.direct - theirs.direct)
        first, second = self.uncovered, other.uncovered
        guess, by_odds = less(first.guess, second.guess), less(first.by_odds, second.by_odds)
        return PolicyTerms(inputs, Uncovered(first.mass, second.mass, guess, by_odds=by_odds))


def less(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    return first if second is None else -second if first is None else first - second


class Term(Enum):
    """What a tally sums. A term that is zero throughout is not stored."""

    ROWS = auto()
    OUTCOME = auto()
    PRACTICE_LOW = auto()  # What current practice loses, and gains, if unobservable outcomes are extreme.
    PRACTICE_HIGH = auto()
    NEARBY_PRODUCT = auto()  # The mean residual of like rows, times the row's own and times itself.
    NEARBY_SQUARE = auto()
    RESIDUAL_SQUARE = auto()
    # The rest belong to one policy. These are the fields of `Uncovered`:
    MASS = auto()
    NEGATIVE_MASS = auto()
    GUESS = auto()
    DEFERRED = auto()
    DEFERRED_OUTCOME = auto()
    THIN = auto()
    SHARED = auto()
    BY_ODDS = auto()
    HEAVY = auto()
    WEIGHT = auto()
    WEIGHTED_OUTCOME = auto()
    SEEN_BIAS = auto()
    FILLED_LOW = auto()  # What a contrast loses, and gains, if missing outcomes are extreme.
    FILLED_HIGH = auto()
    PLAIN = auto()  # These two are an estimator's `Terms`.
    NORMALISED = auto()


class Column(NamedTuple):
    term: Term
    policy: int | None = None
    estimator: str | None = None
