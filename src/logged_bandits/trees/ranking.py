"""Features as ranks or bins, and cuts of those back as thresholds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from logged_bandits.base.disclosure import cut_between
from logged_bandits.predictors.decision_tree import ANY_NUMBER

_ROWS_FOR_QUANTILES = 100_000


@dataclass(frozen=True, eq=False)
class Ranked:
    """A feature with gaps enters twice: with the missing values ranked first, and last."""

    ranks: np.ndarray  # (entries, n)
    sizes: np.ndarray  # (entries,) the number of ranks.
    columns: np.ndarray  # (entries,) each one's column of x.
    exact: bool  # Whether no two different values share a bin.

    @classmethod
    def of(cls, x: np.ndarray, bins: int | None) -> Self:
        entries, columns, exact = [], [], True
        for column, values in enumerate(x.T):
            missing = np.isnan(values)
            seen = values[~missing]
            edges = np.unique(seen)
            if bins is not None and len(edges) > bins:
                some = seen[:: max(len(seen) // _ROWS_FOR_QUANTILES, 1)]
                edges = np.unique(np.r_[np.quantile(some, np.arange(1, bins) / bins, method="lower"), edges[-1]])
                exact = False
            ranks = np.searchsorted(edges, values).astype(np.int32)  # NaN sorts last.
            versions = [ranks, np.where(missing, 0, ranks + 1)] if missing.any() else [ranks]
            if len(edges) + missing.any() > 1:
                entries += versions
                columns += [column] * len(versions)
        ranks = np.array(entries, np.int32).reshape(len(entries), len(x))
        return cls(ranks, ranks.max(axis=1, initial=0) + 1, np.array(columns, int), exact)


def threshold_between(values: np.ndarray, goes_left: np.ndarray) -> tuple[float, bool]:
    """The threshold that makes this split, and whether missing values go left: by default, with the larger side."""
    missing = np.isnan(values)
    missing_goes_left = bool(goes_left[missing][0] if missing.any() else goes_left.mean() >= 0.5)
    below, above = values[goes_left & ~missing], values[~goes_left & ~missing]
    if not (len(below) and len(above)):
        return ANY_NUMBER if len(below) else -ANY_NUMBER, missing_goes_left
    return cut_between(float(below.max()), float(above.min())), missing_goes_left
