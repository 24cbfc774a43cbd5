"""Whom the overlap effect describes."""

from dataclasses import dataclass

import numpy as np

from logged_bandits.base.disclosure import blurred
from logged_bandits.base.hashing import some_rows
from logged_bandits.base.wording import printable
from logged_bandits.logs.feature import Feature
from logged_bandits.logs.log import Log

_MOST_ROWS = 20_000
_MOST_NAMED = 3
_NOTABLE = 0.1  # A change in a feature's mean or spread, in standard deviations.
_MIDDLE = (0.1, 0.9)


@dataclass(frozen=True, kw_only=True)
class OverlapPopulation:
    share: float  # Of the cases, as an effective sample size.
    traits: list[str]  # How they differ most from all cases, in words.


def overlap_population(log: Log, overlap: np.ndarray) -> OverlapPopulation:
    """`overlap` has each case's weight in the overlap population, the sampling weight included."""
    everyone = log.sample.weight
    if not overlap.any():
        return OverlapPopulation(share=0.0, traits=[])
    share = overlap.sum() ** 2 / np.sum(overlap**2 / everyone) / everyone.sum()
    rows = some_rows(log.cases, _MOST_ROWS)
    x = log.sample.x[rows]
    weights = np.array([overlap[rows], everyone[rows]])
    changes = _changes(x, weights) * ~log.marks_rare_level
    columns = log.encoder.columns
    traits: dict[str, str] = {}
    for column in np.argsort(-changes, kind="stable"):
        feature, level = columns[column]
        if changes[column] < _NOTABLE or len(traits) == _MOST_NAMED:
            break
        traits.setdefault(feature.name, _in_words(feature, level, x[:, column], weights, log.sample.group[rows]))
    return OverlapPopulation(share=float(share), traits=list(traits.values()))


def _changes(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(d,) the larger change, in a column's mean or its spread. Losing both tails moves only the latter."""
    seen = ~np.isnan(x)
    totals = weights @ seen
    is_indicator = np.isin(np.nan_to_num(x), (0, 1)).all(axis=0)  # Its spread only follows its mean.
    with np.errstate(divide="ignore", invalid="ignore"):
        centred = np.nan_to_num(x - weights[1] @ np.nan_to_num(x) / totals[1])
        means = weights @ centred / totals
        spreads = np.sqrt((weights @ centred**2 / totals - means**2).clip(min=0))
        changes = np.maximum(np.abs(means[0]), np.abs(spreads[0] - spreads[1]) * ~is_indicator)
        return np.nan_to_num(changes / spreads[1], posinf=0.0)


def _in_words(feature: Feature, level: str | None, values: np.ndarray, weights: np.ndarray, unit: np.ndarray) -> str:
    name = printable(feature.name)
    seen = ~np.isnan(values)
    values = values[seen]
    weights = weights[:, seen]
    if feature.kind == "category" or np.isin(values, (0, 1)).all():
        which = "1" if feature.kind != "category" else "missing" if level is None else printable(level)
        own, overall = weights @ values / weights.sum(axis=1)
        return f"{name} is {which} for {own:.0%} ({overall:.0%} of all cases)"
    own, overall = (
        " to ".join(
            str(np.datetime64(int(end), "D")) if feature.kind == "date" else f"{end:.4g}"
            for end in blurred(np.quantile(values, _MIDDLE, weights=weight, method="inverted_cdf"), values, unit[seen])
        )
        for weight in weights
    )
    return f"{name} is mostly {own} ({overall} in all cases)"
