"""Balance: do the cases that got each action look alike, before and after weighting?"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.wording import quoted
from logged_bandits.diagnostics.check import ALARM, FEWEST_ROWS, MOST_ACTIONS_SHOWN, CheckInputs, CheckResult
from logged_bandits.options.refusals import refusal

_LARGE_DIFFERENCE = 0.25
_MOST_TABLE_ROWS = 300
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


def _compared_columns(inputs: CheckInputs) -> Iterator[Compared]:
    """Each column that varies, with its means by action before and after weighting."""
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


def check_balance(inputs: CheckInputs) -> CheckResult:
    """Per feature, the largest standardised mean difference between two actions: in a level, or in being missing."""
    sample = inputs.log.sample
    judged = np.flatnonzero(inputs.has_enough_rows)
    if len(judged) < 2:
        return CheckResult({}, [])
    population = (inputs.logging.judged[:, judged] * sample.weight[:, None]).T
    population /= population.sum(axis=1, keepdims=True)
    totals = inputs.by_action(inputs.weights)[judged]
    chance = ALARM * np.sqrt(inputs.rows_per_choice / inputs.effective_rows[judged])

    def stays_unbalanced(values: np.ndarray) -> bool:
        """Do the weighted means differ beyond chance, and by more than the cases open to each action do?"""
        # Clipped, so that one wild value or a rare level does not look like imbalance.
        z = np.nan_to_num((values - np.nanmean(values)) / np.nanstd(values)).clip(-3, 3)
        gaps = inputs.by_action(inputs.weights * z)[judged] / totals - population @ z
        return bool(np.ptp(gaps) > _LARGE_DIFFERENCE and np.max(gaps - chance) > np.min(gaps + chance))

    facts = {name: {"before": 0.0, "after": 0.0} for name in inputs.log.features}
    unbalanced = []
    for compared in _compared_columns(inputs):
        name = compared.column.feature
        if _is_rare(compared.column):
            continue
        for when, means in (("before", compared.before), ("after", compared.after)):
            facts[name][when] = max(facts[name][when], compared.difference(means, judged))
        if stays_unbalanced(compared.column.values):
            unbalanced.append(name)
    cure = "Check the recorded propensities."
    if inputs.log.propensity is None:
        takes_own = not refusal("diagnose", inputs.log.space.options | {"propensity_model": True})
        cure = "Try --effort thorough" + ", or your own propensity model" * takes_own + "."
    message = (
        "After inverse propensity weighting, the actions are still imbalanced in "
        f"{quoted(dict.fromkeys(unbalanced))}, so the answers depend more on the outcome model. {cure}"
    )
    return CheckResult(facts, [Notice("imbalance", message)] if unbalanced else [])


def tabulate_features(inputs: CheckInputs) -> CheckResult:
    """A paper's first table. Of a wide log it keeps the least balanced rows, in the order of the features."""
    if len(inputs.log.actions) > MOST_ACTIONS_SHOWN:
        return CheckResult(None, [])
    judged = np.flatnonzero(inputs.has_enough_rows)
    rows = [
        _table_row(compared, judged, inputs)
        for compared in _compared_columns(inputs)
        if (compared.column.feature, compared.column.level) not in inputs.log.rare_levels
    ]
    positions = {name: position for position, name in enumerate(inputs.log.features)}
    rows.sort(key=lambda row: positions[row["feature"]])
    differences = [max(row[when]["difference"] or 0 for when in ("before", "after")) for row in rows]
    kept = np.argsort(-np.array(differences), kind="stable")[:_MOST_TABLE_ROWS]
    return CheckResult({"rows": [rows[row] for row in sorted(kept)], "omitted": len(rows) - len(kept)}, [])


def _table_row(compared: Compared, judged: np.ndarray, inputs: CheckInputs) -> dict[str, Any]:
    labels = inputs.log.actions
    is_shown = inputs.has_many(~np.isnan(compared.column.values))

    def cells(when: ActionMeans) -> dict[str, Any]:
        return {
            "means": dict(zip(labels, np.where(is_shown, when.means, np.nan), strict=True)),
            "standard_deviations": dict(zip(labels, np.where(is_shown, np.sqrt(when.variances), np.nan), strict=True)),
            "difference": compared.difference(when, judged) if len(judged) > 1 else None,
        }

    feature, measure, level, _ = compared.column
    described = {"feature": feature, "measure": measure, "level": level}
    return described | {"before": cells(compared.before), "after": cells(compared.after)}


def _is_rare(column: FeatureColumn) -> bool:
    """A handful of rows would set the difference of such a level by chance."""
    counts = np.sum(column.values == 0), np.sum(column.values == 1)
    return column.measure in ("share", "missing") and min(counts) < FEWEST_ROWS
