"""Features of items that are rates or counts of the log's own outcome.

A lifetime rate includes the rows that would test the policy, which then only has to pick the items that were lucky.
However small their part of it, no log can tell such a rate from one of an earlier period.
"""

import re
from collections.abc import Sequence

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.estimate import CRITICAL_Z
from logged_bandits.base.wording import words_of
from logged_bandits.catalogues.catalogue import Catalogue
from logged_bandits.screening.chance import CLEAR, FEW_VALUES, critical_z

_RATE_WORDS = {"ctr", "cvr", "rate", "clicks", "conversions", "purchases", "sales", "orders", "likes", "popularity"}


def rates_of_outcome(
    catalogue: Catalogue, names: Sequence[str], item: np.ndarray, outcome: np.ndarray, outcome_name: str
) -> list[Notice]:
    """One for each such feature among the `names`. `item` and `outcome` are those of some rows of the log."""
    stem = re.sub(r"(ed|s)$", "", outcome_name.casefold())
    found = []
    for name in names:
        columns = catalogue.encoder.columns_of([name])
        values = catalogue.x[item, columns[0]].astype(float)
        seen = ~np.isnan(values)
        if len(columns) > 1 or not np.any(seen) or not np.ptp(values[seen]) or not np.ptp(outcome[seen]):
            continue
        is_named = not _RATE_WORDS.isdisjoint(words_of(name)) or (len(stem) > 2 and stem in name.casefold())
        if _is_rate(values[seen], outcome[seen], is_named=is_named):
            message = (
                f"Left out {name!r}: it looks like a rate or count of the outcome, and if it includes this log's rows, "
                "the policy sees its own test. If it is from an earlier period, name it in --features."
            )
            found.append(Notice("item_feature_leak", message, name))
    return found


def _is_rate(values: np.ndarray, outcome: np.ndarray, *, is_named: bool) -> bool:
    """It goes with the outcome; and it is named like a rate, or it foretells the outcome at its face value."""
    correlation = np.corrcoef(values, outcome)[0, 1]
    z = correlation * np.sqrt(len(values))
    if is_named:
        return bool(z > 0)
    slope = correlation * outcome.std() / values.std()
    for scale in (1, 100):  # A share, or a percentage.
        is_level = abs(values.mean() / scale - outcome.mean()) < abs(outcome.mean()) / 2
        if is_level and slope * scale * (1 + CRITICAL_Z / max(z, 1e-9)) > 0.5 and len(np.unique(values)) > FEW_VALUES:
            return bool(z > critical_z(CLEAR))
    return False
