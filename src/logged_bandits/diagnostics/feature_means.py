"""Each feature's mean and spread in the cases that got each action, before and after weighting."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, Self

import numpy as np

from logged_bandits.diagnostics.check import CheckInputs

Measure = Literal["mean", "date", "share", "missing"]


class FeatureColumn(NamedTuple):
    feature: str
    measure: Measure
    level: str | None  # Whose share it is.
    values: np.ndarray  # (n,) NaN where missing.


class ActionMeans(NamedTuple):
    """(k,) each, and NaN for an action without a value."""

    means: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weight: np.ndarray, inputs: CheckInputs) -> Self:
        seen = ~np.isnan(values)
        centre = values[seen][0]  # So that a large mean does not drown a small spread.
        centred = np.where(seen, values - centre, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            total = inputs.by_action(weight * seen)
            means = inputs.by_action(weight * centred) / total
            return cls(means + centre, (inputs.by_action(weight * centred**2) / total - means**2).clip(min=0))


class Compared(NamedTuple):
    column: FeatureColumn
    before: ActionMeans
    after: ActionMeans

    def difference(self, when: ActionMeans, actions: np.ndarray) -> float:
        """The standardised mean difference of the two actions that lie furthest apart.

        Its unit is their pooled standard deviation before weighting, so that only the means can move it.
        """
        actions = actions[~np.isnan(when.means[actions])]
        if len(actions) < 2:
            return 0.0
        pair = actions[[when.means[actions].argmin(), when.means[actions].argmax()]]
        gap = np.ptp(when.means[pair])
        unit = np.sqrt(self.before.variances[pair].mean())
        # A feature that is constant within each of the two has only its spread between them.
        return float(gap / (unit if unit > 1e-6 * gap else np.nanstd(self.column.values))) if gap else 0.0


def compared_columns(inputs: CheckInputs) -> Iterator[Compared]:
    """Those that vary."""
    for column in _columns(inputs):
        seen = column.values[~np.isnan(column.values)]
        if len(seen) and np.ptp(seen):
            weights = inputs.log.sample.weight, inputs.weights
            yield Compared(column, *(ActionMeans.of(column.values, weight, inputs) for weight in weights))


def _columns(inputs: CheckInputs) -> Iterator[FeatureColumn]:
    log = inputs.log
    for (feature, level), column in zip(log.encoder.columns, log.sample.x.T, strict=True):
        values = column.astype(float)
        if feature.kind == "category":
            yield FeatureColumn(feature.name, "missing" if level is None else "share", level, values)
            continue
        missing = np.isnan(values)
        if np.all(missing | (values == 0) | (values == 1)):
            yield FeatureColumn(feature.name, "share", "1", values)
        else:
            yield FeatureColumn(feature.name, "date" if feature.kind == "date" else "mean", None, values)
        yield FeatureColumn(feature.name, "missing", None, 1.0 * missing)
