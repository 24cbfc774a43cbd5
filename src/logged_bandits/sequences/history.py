"""What is known at each step: the row's features, and the unit's earlier features, actions and outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.stored import ensure, stored
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.feature import FEW_LEVELS, Feature
from logged_bandits.sequences.design import MOST_STEPS

FEW_STEPS = 4  # Up to so many, each step has its own models, which read every earlier row in full.
_FADING = 0.7  # What is left, after one more step, of a row's weight in a recent sum.


class Stage(NamedTuple):
    """Some steps that share their models."""

    first: int
    end: int  # The position after the last.
    width: int  # They read so many of the history's first columns.

    @property
    def is_pooled(self) -> bool:
        return self.end - self.first > 1

    def holds(self, position: np.ndarray) -> np.ndarray:
        return (self.first <= position) & (position < self.end)


class RowFacts(NamedTuple):
    """Of rows in order of unit and step. No row's history holds its own action or outcome."""

    x: np.ndarray
    available: np.ndarray
    position: np.ndarray
    elapsed: np.ndarray
    action: np.ndarray
    outcome: np.ndarray


def rows_by_position(position: np.ndarray) -> list[np.ndarray]:
    return np.split(np.argsort(position, kind="stable"), np.bincount(position).cumsum()[:-1])


@stored("history")
@dataclass(frozen=True, kw_only=True)
class History:
    """Its columns are the present, then each lag, then summaries. So an early step reads only the first of them."""

    steps: int
    width: int  # Of the encoded features,
    varying: tuple[int, ...]  # and those that change within units.
    gated: tuple[int, ...]  # The actions that are not always available,
    counted: tuple[int, ...]  # and those that are remembered. The rest count as one.
    reads_elapsed: bool
    reads_outcomes: bool

    @classmethod
    def of(cls, facts: RowFacts, *, steps: int, reads_elapsed: bool, reads_outcomes: bool) -> Self:
        x, later = facts.x, facts.position[1:] > 0
        changes = (x[1:] != x[:-1]) & ~(np.isnan(x[1:]) & np.isnan(x[:-1]))
        commonest = np.argsort(-np.bincount(facts.action, minlength=facts.available.shape[1]), kind="stable")
        return cls(
            steps=steps,
            width=x.shape[1],
            varying=tuple(np.flatnonzero(changes[later].any(axis=0)).tolist()),
            gated=tuple(np.flatnonzero(~facts.available.all(axis=0)).tolist()),
            counted=tuple(sorted(commonest[1:FEW_LEVELS].tolist())),
            reads_elapsed=reads_elapsed,
            reads_outcomes=reads_outcomes,
        )

    def check(self) -> None:
        places = (*self.varying, *self.gated, *self.counted)
        ensure(0 < self.steps <= MOST_STEPS and min(places, default=0) >= 0, "the history")

    @property
    def is_long(self) -> bool:
        return self.steps > FEW_STEPS

    @property
    def lags(self) -> int:
        return 1 if self.is_long else self.steps - 1

    @property
    def step_column(self) -> int:
        return self.width + len(self.gated)

    @property
    def present_width(self) -> int:
        return self.step_column + 1 + self.reads_elapsed

    @property
    def stages(self) -> list[Stage]:
        events = len(self.counted) + self.reads_outcomes
        lag = len(self.varying) + events
        if self.is_long:
            return [Stage(0, self.steps, self.present_width + 2 * lag + events)]
        return [Stage(step, step + 1, self.present_width + step * lag) for step in range(self.steps)]

    def matrix(self, facts: RowFacts) -> np.ndarray:
        """(n, columns). Before a unit's first row, its features count as unchanged, and nothing as done or earned."""
        position = facts.position
        levels = facts.x[:, self.varying]
        events = np.column_stack(
            [facts.action[:, None] == np.array(self.counted, int), *[facts.outcome] * self.reads_outcomes]
        ).astype(float)
        blocks = [facts.x, facts.available[:, self.gated], position + 1.0, *[facts.elapsed] * self.reads_elapsed]
        for lag in range(1, self.lags + 1):
            earlier = np.arange(len(position)) - np.minimum(position, lag)
            blocks += [levels[earlier], np.where(position[:, None] >= lag, events[earlier], 0)]
        if self.is_long:
            blocks += _summaries(levels, np.nan_to_num(events), position)
        return np.column_stack(blocks)

    def named(self, encoder: Encoder, actions: Sequence[str], action: str, outcome: str) -> Encoder:
        """A feature for each of the matrix's columns, by which a tree can be put in words."""

        def own(place: int, wording: str, *, is_amount: bool = False) -> Feature:
            feature, level = encoder.columns[place]
            name = wording.format(feature.name)
            if feature.kind != "category":
                return replace(feature, name=name)
            level = level or "missing"
            return Feature(f"{name} = {level}", "number") if is_amount else Feature(name, "category", (level,))

        def amounts(of_actions: str, of_outcomes: str) -> list[Feature]:
            names = [of_actions.format(actions[one]) for one in self.counted]
            return [Feature(name, "number") for name in names + [of_outcomes.format(outcome)] * self.reads_outcomes]

        features = [*encoder.features, *(Feature(actions[one], "category", ("available",)) for one in self.gated)]
        features += [
            Feature(name, "number") for name in ["step number"] + ["time since the last step"] * self.reads_elapsed
        ]
        for lag in range(1, self.lags + 1):
            wording = "previous {}" if lag == 1 else f"{{}} {lag} steps back"
            features += [own(place, wording) for place in self.varying]
            features += [Feature(wording.format(action), "category", (actions[one],)) for one in self.counted]
            features += [Feature(wording.format(outcome), "number")] * self.reads_outcomes
        if self.is_long:
            features += [own(place, "mean earlier {}", is_amount=True) for place in self.varying]
            features += amounts("earlier steps with {}", "total earlier {}")
            features += amounts("recent steps with {}", "recent {}")
        return Encoder(tuple(features))


def _summaries(levels: np.ndarray, events: np.ndarray, position: np.ndarray) -> list[np.ndarray]:
    """Over each row's earlier ones: the mean of the levels, and the sum and the recent sum of the events."""
    means, sums, recent = levels.copy(), np.zeros(events.shape), np.zeros(events.shape)
    for step, rows in enumerate(rows_by_position(position)[1:], 1):
        mean, last = means[rows - 1], levels[rows - 1]
        means[rows] = np.where(np.isnan(mean), last, mean + np.nan_to_num(last - mean) / step)
        sums[rows] = sums[rows - 1] + events[rows - 1]
        recent[rows] = _FADING * recent[rows - 1] + events[rows - 1]
    return [means, sums, recent]
