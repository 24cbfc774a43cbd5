"""The rows that score a policy, and the per-row terms that they give."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from logged_bandits.base.chunks import is_broadcast
from logged_bandits.inference.estimators import EstimatorInputs
from logged_bandits.inference.intervals import Intervals
from logged_bandits.inference.looks import Fixed, IntervalKind
from logged_bandits.inference.tally import Tally
from logged_bandits.inference.terms import Events, PolicyTerms, ScoredRows, Uncovered
from logged_bandits.logs.log import Log, Scope
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.carrying import Carrying
from logged_bandits.nuisance.cluster_levels import cluster_levels
from logged_bandits.nuisance.outcome_types import FurtherOutcome, MissingAtRandom, ObservedOutcome

# (n, k) probabilities or, far faster, each row's action (n,) or the one action for all.
Target = np.ndarray | int


@dataclass(frozen=True, eq=False)
class Evidence:
    """Logged rows, with model estimates that were not fitted on them. Outcomes are in their own units."""

    has_every_action: ClassVar[bool] = True  # Whether the k columns are all the actions, and the same in each row.
    is_marginal: ClassVar[bool] = False

    sample: Sample
    propensity: np.ndarray  # (n,) of the logged action.
    predicted: np.ndarray | None  # (n, k)
    supported: np.ndarray  # (n, k) bool
    outcome_type: ObservedOutcome
    clustered: bool = False
    copies: float = 1.0  # How many rows may repeat one draw of an action, though they are no cluster.
    propensity_rows: float = np.inf  # How many rows the propensities were estimated from.
    every_propensity: np.ndarray | None = None  # (n, k), for the questions that need them,
    every_propensity_rows: float = np.inf  # and how many rows that matrix was estimated from.
    carrying: Carrying | None = None  # If the models adjust for groups, some of which never got some action.
    thin: np.ndarray | None = None  # (n, k) bool, the tiny propensities, if every action's is known.
    nearby: np.ndarray | None = None  # (n,) the mean residual of like rows, if the models may be biased.
    scope: Scope = "whole"  # Of the log that these rows came from.
    others: Mapping[str, FurtherOutcome] = field(default_factory=dict)
    unlevelled: np.ndarray | None = None  # `predicted` from the features alone, if it holds the clusters' levels.
    interval: IntervalKind = field(default_factory=Fixed)

    @property
    def outcome_range(self) -> tuple[float, float]:
        return self.outcome_type.range

    @property
    def sign(self) -> int:
        return self.outcome_type.sign

    @property
    def judged(self) -> np.ndarray:
        """(n, k) bool: the action is supported and, if the models adjust for groups, the row's own group got it."""
        carrying = self.carrying
        return self.supported & carrying.given[:, carrying.columns] if carrying else self.supported

    @cached_property
    def expected(self) -> np.ndarray | float:
        """(n,) the outcome that is expected of the logged action: the model's, or else the mean."""
        return self.outcome_type.mean if self.predicted is None else self.sample.at_logged(self.predicted)

    @cached_property
    def outcome(self) -> np.ndarray:
        """(n,) as the estimators use it."""
        return self.outcome_type.corrected(self.sample.outcome, self.expected)

    @cached_property
    def residual(self) -> np.ndarray:
        return self.outcome - self.expected

    @cached_property
    def unobservable(self) -> np.ndarray | None:
        """(n,) bool: where even the logged action's outcome could practically not be seen. None if nowhere."""
        correction = self.outcome_type.correction
        if correction is None or correction.observable.all():
            return None
        return ~_picked(correction.observable, self.sample.action)

    @property
    def cluster(self) -> np.ndarray | None:
        return self.sample.group if self.clustered else None

    @property
    def scored_rows(self) -> int:
        """The number of rows that have an outcome and a positive weight."""
        return int(np.count_nonzero(self.sample.observed & (self.sample.weight > 0)))

    def excess(self, scored_rows: int) -> float:
        """The rows that are scored for each one that the propensities were estimated from; at least 1."""
        return max(scored_rows / self.propensity_rows, 1.0)

    @cached_property
    def scored(self) -> ScoredRows:
        """What inference needs of these rows."""
        return ScoredRows(
            outcome=self.outcome,
            residual=self.residual,
            weight=self.sample.weight,
            cluster=self.cluster,
            outcome_range=self.outcome_range,
            events=self._events() if self.sample.binary else None,
            with_gaps=self.sample.outcome if isinstance(self.outcome_type, MissingAtRandom) else None,
            unobservable=self.unobservable,
            nearby=self.nearby,
        )

    def intervals(self, tally: Tally, scored_rows: int | None = None, estimator: str = "dr") -> Intervals:
        """This evidence has some or all of the tally's rows. For a subgroup's tally, give all groups' `scored_rows`."""
        return Intervals(
            tally=tally,
            estimator=estimator,
            outcome_range=self.outcome_range,
            sign=self.sign,
            binary=self.sample.binary,
            knows_every_propensity=self.thin is not None,
            estimates_propensities=bool(np.isfinite(self.propensity_rows)),
            copies=self.copies,
            kind=self.interval,
            excess=self.excess(scored_rows or tally.rows.units),
        )

    def _events(self) -> Events:
        sample = self.sample
        if self.outcome is sample.outcome and is_broadcast(sample.weight):
            return Events(None, sample.outcome)
        correction = self.outcome_type.correction
        observed = sample.weight * sample.observed * (correction.weight if correction else 1.0)
        return Events(observed, observed * np.nan_to_num(sample.outcome))

    def with_cluster_levels(self, log: Log) -> Self:
        """For rows of that log, in whole clusters. A batch of a stream does not hold its clusters whole."""
        sample = self.sample
        has_labels = self.has_every_action and not sample.structure
        if self.predicted is None or not (has_labels and log.clustered and log.scope == "whole"):
            return self
        is_adjusted = [group.column for group in log.groups[:1]] == [log.unit_column]
        surprise = -1.0 * self.judged
        surprise[sample.logged] += self.judged[sample.logged] / self.propensity
        residual = ObservedOutcome.corrected(self.outcome_type, sample.outcome, self.expected) - self.expected
        predicted = self.predicted + cluster_levels(sample, residual, surprise, is_adjusted=is_adjusted)[:, None]
        return replace(self, predicted=predicted.clip(*self.outcome_range), unlevelled=self.predicted)

    def without_cluster_levels(self) -> Self:
        """For what is about cases with like features. A cluster's level would hide what else sways their outcomes."""
        return self if self.unlevelled is None else replace(self, predicted=self.unlevelled, unlevelled=None)

    def take(self, rows: np.ndarray) -> Self:
        arrays = ("propensity", "predicted", "supported", "every_propensity", "thin", "nearby", "unlevelled")
        taken = {name: values[rows] for name in arrays if (values := getattr(self, name)) is not None}
        taken["carrying"] = self.carrying and self.carrying.take(rows)
        taken["others"] = {name: one.take(rows) for name, one in self.others.items()}
        return replace(self, sample=self.sample.take(rows), outcome_type=self.outcome_type.take(rows), **taken)

    def of_other(self, name: str) -> Self:
        return self.about(self.others[name])

    def about(self, other: FurtherOutcome) -> Self:
        """The same rows and weights, with another outcome."""
        return replace(
            self,
            sample=replace(self.sample, outcome=other.values, binary=other.binary),
            predicted=other.predicted,
            outcome_type=other.outcome_type,
            nearby=other.nearby,
            unlevelled=None,
            others={},
        )

    def on_its_own(self) -> Self:
        """For a subgroup: contrasts are carried to groups that lack an action from these rows alone."""
        if self.carrying is None:
            return self
        carrying = self.carrying.calibrated(self.sample.weight)
        return replace(self, carrying=carrying, supported=self.supported & carrying.reached)

    def weighted_by(self, factors: np.ndarray) -> Self:
        return replace(self, sample=replace(self.sample, weight=self.sample.weight * factors))

    def for_interval(self, interval: IntervalKind, time: np.ndarray | None) -> Self:
        weights = interval.row_weights(time)
        return replace(self if weights is None else self.weighted_by(weights), interval=interval)

    def weighted_by_response(self) -> Self:
        """Rows with an outcome are weighted by 1 / their chance of having one, and the other rows get no weight."""
        kind = self.outcome_type
        if not isinstance(kind, MissingAtRandom):
            return self
        sample = self.sample
        weight = sample.weight * sample.observed / kind.response
        return replace(
            self,
            sample=replace(sample, outcome=np.nan_to_num(sample.outcome), weight=weight),
            outcome_type=ObservedOutcome(range=kind.range, mean=kind.mean, sign=kind.sign, correction=kind.correction),
        )

    def complete_cases(self) -> Self:
        """`weighted_by_response`, and likewise for the rows that show their outcome only in part."""
        evidence = self.weighted_by_response()
        if (correction := evidence.outcome_type.correction) is None:
            return evidence
        uncorrected = replace(evidence.outcome_type, correction=None)
        return replace(evidence.weighted_by(correction.weight), outcome_type=uncorrected)

    def terms(
        self,
        target: Target,
        elsewhere: np.ndarray | None = None,
        deferred: np.ndarray | None = None,
        of_logged: np.ndarray | None = None,
    ) -> PolicyTerms:
        """`target` is a policy or, for a linear estimator, a difference of two policies' probabilities.

        `elsewhere` is its probability on actions that the log does not know, whose guess is the mean outcome.
        `of_logged` is its probability of a logged action that lies between the columns of `target`.
        """
        outcome = self.outcome
        if deferred is not None and self.unobservable is not None:
            elsewhere = deferred * self.unobservable + (0.0 if elsewhere is None else elsewhere)
            deferred = deferred * ~self.unobservable
        if np.ndim(target) == 2:
            logged, direct, uncovered = self._of_probabilities(np.asarray(target))
        else:
            logged, direct, uncovered = self._of_choices(target)
        if of_logged is not None:
            logged = of_logged * _picked(self.supported, self.sample.action)
        weight = logged / self.propensity
        if (correction := self.outcome_type.correction) and correction.augmentation is not None:
            direct = direct + _dot(
                as_probabilities(target, self.supported.shape), correction.augmentation * self.supported
            )
        if carrying := self.carrying:
            seen = as_probabilities(target, self.sample.available.shape) * self.supported
            weight = weight * carrying.raised + _dot(seen, carrying.coefficients)
            if self.sample.binary:
                uncovered = uncovered._replace(by_odds=_dot(seen, self._by_odds))
        if elsewhere is not None:
            mass, guess = (0.0 if values is None else values for values in (uncovered.mass, uncovered.guess))
            uncovered = uncovered._replace(mass=mass + elsewhere, guess=guess + elsewhere * self.outcome_type.mean)
        if deferred is not None:
            uncovered = uncovered._replace(deferred=deferred, deferred_outcome=deferred * outcome)
        if self.thin is not None and not is_broadcast(self.thin):
            thin = self.thin & self.supported
            uncovered = uncovered._replace(thin=_dot(as_probabilities(target, thin.shape), thin))
        covered = 1.0 - sum(values for values in (uncovered.mass, uncovered.deferred) if values is not None)
        worst, best = self.outcome_range[:: self.sign]
        residual = outcome if self.predicted is None else self.residual
        return PolicyTerms(EstimatorInputs(weight, outcome, direct, residual, covered, worst, best), uncovered)

    def marginal(self) -> "Evidence":
        """The evidence with marginal weights, of groups of similar actions, if the action space has such groups."""
        return self

    def of_logged(self, target: np.ndarray) -> np.ndarray:
        """(n,) a policy's probability of whatever `propensity` is the probability of."""
        return _picked(target, self.sample.action)

    @cached_property
    def _by_odds(self) -> np.ndarray:
        assert self.carrying is not None
        return self.carrying.by_odds(self.outcome, self.sample.weight)

    @cached_property
    def _all_supported(self) -> bool:
        return bool((self.supported[:1] if is_broadcast(self.supported) else self.supported).all())

    def _of_choices(self, chosen: Target) -> tuple[np.ndarray, np.ndarray | float, Uncovered]:
        """The logged action's probability if supported, the predicted value of supported actions, and the rest."""
        followed = self.sample.action == chosen
        expected = None if self.predicted is None else _picked(self.predicted, chosen)
        if self._all_supported:
            return followed, 0.0 if expected is None else expected, Uncovered()
        seen = _picked(self.supported, chosen)
        guess = ~seen * (self.outcome_type.mean if expected is None else expected)
        return followed & seen, 0.0 if expected is None else seen * expected, Uncovered(1.0 * ~seen, guess=guess)

    def _of_probabilities(self, target: np.ndarray) -> tuple[np.ndarray, np.ndarray | float, Uncovered]:
        uncovered = Uncovered()
        predicted = self.predicted
        if not self._all_supported:
            target, unseen = target * self.supported, target * ~self.supported
            guess = unseen.sum(axis=1) * self.outcome_type.mean if predicted is None else _dot(unseen, predicted)
            uncovered = Uncovered(unseen.clip(min=0).sum(axis=1), -unseen.clip(max=0).sum(axis=1), guess)
        return self.of_logged(target), 0.0 if predicted is None else _dot(target, predicted), uncovered


def as_probabilities(target: Target, shape: tuple[int, int]) -> np.ndarray:
    """Any form of a policy as an array of that (n, k) shape."""
    return np.asarray(target) if np.ndim(target) == 2 else np.eye(shape[1])[np.broadcast_to(target, shape[0])]


def _picked(matrix: np.ndarray, actions: Target) -> np.ndarray:
    return matrix[:, actions] if np.ndim(actions) == 0 else matrix[np.arange(len(matrix)), actions]


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second)
