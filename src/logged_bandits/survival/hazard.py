"""The chance that something happens to a case in each step of time, given that it has not yet.

    hazard(step, x, a) = 1 - exp(-baseline(step, a) exp(score(x, a, period)))

A period is a run of steps, so hazards need not be proportional. The score is a penalised additive model plus boosted
trees. The log sets the penalties and the number of trees.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from logged_bandits.base.hashing import some_rows
from logged_bandits.logs.sample import Sample
from logged_bandits.predictors.boosted_trees import Trees
from logged_bandits.predictors.scaler import Scaler
from logged_bandits.regression.boosting import action_codes, boost
from logged_bandits.regression.members import FEWEST_ROWS, Fitting

_MOST_ROWS = 30_000
_MOST_PERIODS = 4
_EVENTS_OF_PERIOD = 50
_MOST_COLUMNS = 40
_MOST_CROSSED_TERMS = 120  # Of features with actions.
_NEWTON_STEPS = 8
_LONGEST_STEP = 3.0  # In a row's score. Newton's method overshoots where a few rows have all the events.
_LARGEST_SCORE = 20.0
_FEWEST_EVENTS = 10


class Histories(NamedTuple):
    survived: np.ndarray  # (n,) the number of steps that the row passed.
    happened: np.ndarray  # (n,) bool: in the next step. Otherwise the row was no longer at risk in it.
    first: np.ndarray | int = 0  # (n,) the step in which it came to be at risk.

    def at_risk_from_first(self) -> "Histories":
        """With nothing counted of a row that left before its first step."""
        first = np.broadcast_to(self.first, len(self.survived))
        return Histories(np.maximum(self.survived, first), self.happened & (self.survived >= first), first)


@dataclass(frozen=True, eq=False)
class _Terms:
    """The additive model's terms, in blocks that each have one penalty."""

    scaler: Scaler
    columns: np.ndarray  # Scaled ones, the strongest first.
    curved: np.ndarray  # Positions among them of those with many values.
    crossed: int  # How many of them may act differently under each action.
    n_actions: int

    def blocks(self, x: np.ndarray, action: np.ndarray, lateness: np.ndarray) -> list[np.ndarray]:
        """`lateness` runs from -1, in the first period, to 1 in the last."""
        z = self.scaler.transform(x)[:, self.columns]
        late = lateness[:, None]
        taken = (action[:, None] == np.arange(self.n_actions if self.crossed else 0)) - 1 / self.n_actions
        bends = np.abs(z[:, self.curved, None] - np.array([-0.7, 0.0, 0.7])).reshape(len(z), -1) - 1
        by_action = (taken[:, :, None] * z[:, None, : self.crossed]).reshape(len(z), -1)
        return [z, bends, z * late, taken, taken * late, by_action]


@dataclass(frozen=True, eq=False)
class HazardModel:
    baseline: np.ndarray  # (steps, k)
    period: np.ndarray  # (steps,)
    terms: _Terms | None = None
    slopes: np.ndarray | None = None
    trees: Trees | None = None

    def rates(self, x: np.ndarray, action: np.ndarray) -> np.ndarray:
        """(steps, n) -log(1 - hazard)."""
        return self.baseline[:, action] * self._factors(x, action)[self.period]

    def _factors(self, x: np.ndarray, action: np.ndarray) -> np.ndarray:
        """(periods, n) exp(score)."""
        periods = self.period.max(initial=0) + 1
        scores = np.zeros((periods, len(x)))
        if self.terms is not None and self.slopes is not None:
            middle, last = (np.hstack(self.terms.blocks(x, action, np.full(len(x), at))) @ self.slopes for at in (0, 1))
            scores += middle + np.outer(_lateness(np.arange(periods), periods), last - middle)
        if self.trees:
            for period in range(periods):
                by_action = self.trees.predict(np.column_stack([x, np.full(len(x), period)]))
                scores[period] += by_action[np.arange(len(x)), action]
        return np.exp(scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE))


@dataclass(frozen=True, eq=False)
class _Spells:
    """A row for each case in each period in which it was at risk."""

    row: np.ndarray
    period: np.ndarray
    weight: np.ndarray
    start: np.ndarray  # The first step, and the one after the last that it passed.
    end: np.ndarray
    happened: np.ndarray  # In that next step.
    steps: int

    @classmethod
    def of(cls, histories: Histories, weight: np.ndarray, period: np.ndarray) -> Self:
        survived, happened, first = histories
        bounds = np.searchsorted(period, np.arange(period.max() + 2))
        starts = np.maximum(bounds[:-1], np.broadcast_to(first, len(survived))[:, None])
        row, own = np.nonzero(np.minimum((survived + happened)[:, None], bounds[1:]) > starts)
        end = np.minimum(survived[row], bounds[own + 1])
        return cls(row, own, weight[row], starts[row, own], end, happened[row] & (end < bounds[own + 1]), len(period))

    def last_share(self, baseline: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """The expected part of its last step that a spell lasted. With that exposure, the likelihood is Poisson's."""
        rate = (baseline[self.end.clip(max=self.steps - 1)] * factor).clip(1e-4, 50)
        return self.happened * (1 / rate - 1 / np.expm1(rate))

    def exposure(self, baseline: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """The baseline's sum over each spell."""
        totals = np.r_[0, baseline.cumsum()]
        last = baseline[self.end.clip(max=self.steps - 1)] * self.last_share(baseline, factor)
        return totals[self.end] - totals[self.start] + last

    def counts(self, baseline: np.ndarray, factor: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        """(2, steps) of these spells: the events, and what is at risk of one."""

        def by_step(step: np.ndarray, values: np.ndarray) -> np.ndarray:
            return np.bincount(step[rows], (self.weight * values)[rows], self.steps + 1)

        passing = (by_step(self.start, factor) - by_step(self.end, factor)).cumsum().clip(min=0)
        at_risk = passing + by_step(self.end, factor * self.last_share(baseline, factor))
        return np.array([by_step(self.end, 1.0 * self.happened), at_risk])[:, :-1]

    def baseline(self, start: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """A step of the EM algorithm."""
        events, at_risk = self.counts(start, factor, slice(None))
        return events / at_risk.clip(min=1e-300)


def fit_hazard(sample: Sample, histories: Histories, steps: int, seed: int) -> HazardModel:
    """`sample` gives the rows' features, actions, weights and groups."""
    histories = histories.at_risk_from_first()
    if len(sample) > _MOST_ROWS:
        sample, histories = _fewer_rows(sample, histories)
    survived, happened, first = histories
    events = np.bincount(survived[happened], sample.weight[happened], steps)
    leaving, coming = (np.bincount(one, sample.weight, steps + 1) for one in (survived + happened, first))
    at_risk = (leaving - coming)[::-1].cumsum()[::-1][1:]
    baseline = -np.log1p(-(events / at_risk.clip(min=1e-300)).clip(max=1 - 1e-12))  # Kaplan and Meier's.
    if happened.sum() < _FEWEST_EVENTS:
        return HazardModel(np.tile(baseline[:, None], sample.n_actions), np.zeros(steps, int))

    period = _periods(events, int(np.clip(happened.sum() // _EVENTS_OF_PERIOD, 1, _MOST_PERIODS)))
    expected = np.r_[0, (1 - np.exp(-baseline)).cumsum()]
    surprise = happened - (expected[survived + happened] - expected[first])
    fitting = Fitting.of(replace(sample, is_for_evidence=True), surprise, folds=5, seed=seed, purpose="hazard")
    spells = _Spells.of(histories, fitting.sample.weight, period)
    action = sample.action[spells.row]
    terms = _terms(fitting, surprise)
    blocks = terms.blocks(sample.x[spells.row], action, _lateness(spells.period, period.max() + 1))
    slopes, baseline = _fit_additive(blocks, spells, baseline)
    score = np.hstack(blocks) @ slopes
    trees = None
    if fitting.learnable and len(sample) >= 5 * FEWEST_ROWS:
        trees, of_trees = _fit_trees(fitting, spells, spells.exposure(baseline, np.exp(score)), score)
        score = score + of_trees
    factor = np.exp(score.clip(-_LARGEST_SCORE, _LARGEST_SCORE))
    baseline = spells.baseline(spells.baseline(baseline, factor), factor)
    return HazardModel(_by_action(baseline, spells, factor, action, sample.n_actions), period, terms, slopes, trees)


def _fewer_rows(sample: Sample, histories: Histories) -> tuple[Sample, Histories]:
    """Subsample the rows with and without the event separately, since rare events hold most of the information."""
    weight = np.zeros(len(sample))
    for rows in map(np.flatnonzero, (histories.happened, ~histories.happened)):
        kept = rows[some_rows(len(rows), _MOST_ROWS // 2)]
        weight[kept] = sample.weight[kept] * len(rows) / max(len(kept), 1)
    kept = weight > 0
    return replace(sample, weight=weight).take(kept), Histories._make(np.asarray(one)[kept] for one in histories)


def _periods(events: np.ndarray, count: int) -> np.ndarray:
    """(steps,) with about as many events in each."""
    middle = (events.cumsum() - events / 2) / events.sum()
    return np.unique((middle * count).astype(int).clip(max=count - 1), return_inverse=True)[1]


def _lateness(period: np.ndarray, periods: int) -> np.ndarray:
    return (2 * period - (periods - 1)) / max(periods - 1, 1)


def _terms(fitting: Fitting, surprise: np.ndarray) -> _Terms:
    sample = fitting.sample
    z = fitting.scaler.transform(sample.x)
    varying = np.flatnonzero(fitting.varying)
    strength = np.abs((sample.weight * surprise) @ z)[varying]
    columns = varying[np.argsort(-strength, kind="stable")[:_MOST_COLUMNS]]
    curved = np.flatnonzero([len(np.unique(fitting.subsample[:, column])) > 3 for column in columns])
    crossed = _MOST_CROSSED_TERMS // sample.n_actions
    return _Terms(fitting.scaler, columns, curved[: _MOST_COLUMNS // 4], crossed, sample.n_actions)


def _fit_additive(blocks: list[np.ndarray], spells: _Spells, baseline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes and the baseline. Each block's penalty follows MacKay's rule, to maximise the marginal likelihood."""
    block = np.repeat(np.arange(len(blocks)), [one.shape[1] for one in blocks])
    design = np.hstack(blocks)
    slopes = np.zeros(len(block))
    penalties = np.full(len(blocks), 10.0)
    score = np.zeros(len(design))
    for _ in range(_NEWTON_STEPS if len(block) else 0):
        expected = spells.weight * spells.exposure(baseline, np.exp(score)) * np.exp(score)
        # The baseline takes up each period's mean, so the curvature is that about it.
        in_period = (spells.period == np.unique(spells.period)[:, None]) * expected
        sums = in_period @ design
        rooted = design * np.sqrt(expected)[:, None]
        curvature = rooted.T @ rooted - sums.T @ (sums / in_period.sum(axis=1, keepdims=True).clip(min=1e-300))
        target = design.T @ (spells.weight * spells.happened - expected) + curvature @ slopes
        for _ in range(3):
            inverse = scipy.linalg.inv(curvature + np.diag(penalties[block]), check_finite=False)
            solved = inverse @ target
            freedom = np.bincount(block, 1 - penalties[block] * np.diag(inverse), len(blocks))
            penalties = (freedom / np.bincount(block, solved**2, len(blocks)).clip(min=1e-12)).clip(0.1, 1e6)
        move = design @ (solved - slopes)
        slopes += (solved - slopes) * min(_LONGEST_STEP / max(np.abs(move).max(), 1e-12), 1)
        score = (design @ slopes).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        baseline = spells.baseline(spells.baseline(baseline, np.exp(score)), np.exp(score))
    return slopes, baseline


def _fit_trees(fitting: Fitting, spells: _Spells, exposure: np.ndarray, score: np.ndarray) -> tuple[Trees, np.ndarray]:
    """The trees, and what they add to each spell's score."""
    sample = fitting.sample
    codes = action_codes(sample)
    x = np.column_stack([sample.x[spells.row], spells.period])
    start = score + np.log(exposure.clip(min=1e-12))

    def table(rows: np.ndarray) -> dict[str, Any]:
        own = np.isin(spells.row, rows)
        return {
            "data": np.column_stack([x[own], codes[sample.action[spells.row[own]]]]),
            "label": 1.0 * spells.happened[own],
            "weight": spells.weight[own],
            "init_score": start[own],
            "categorical_feature": [x.shape[1]],
        }

    settings = {"objective": "poisson", "learning_rate": 0.3, "num_leaves": 8, "max_delta_step": 3.0}
    boosted = boost(fitting, 0, table, settings, rounds=100, patience=5, most_rows=_MOST_ROWS)
    trees = Trees(boosted.model, codes, reads_action=True)
    return trees, trees.predict(x)[np.arange(len(x)), sample.action[spells.row]]


def _by_action(baseline: np.ndarray, spells: _Spells, factor: np.ndarray, action: np.ndarray, k: int) -> np.ndarray:
    """(steps, k) each action's baseline, shrunk towards the common one by a gamma prior that is fitted by moments."""
    events, at_risk = np.transpose([spells.counts(baseline, factor, action == one) for one in range(k)], (1, 2, 0))
    expected = at_risk * baseline[:, None]
    # A step's events are shared out among the actions, which leaves them less variance than Poisson's.
    variance = expected * (1 - expected / expected.sum(axis=1, keepdims=True).clip(min=1e-300))
    spread = max(np.sum((events - expected) ** 2 - variance), 0) / max(np.sum(variance * expected), 1e-300)
    return baseline[:, None] * (1 + spread * events) / (1 + spread * expected)
