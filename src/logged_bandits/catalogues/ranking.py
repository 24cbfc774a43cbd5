"""What the recommenders of items share."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.stored import ensure
from logged_bandits.catalogues.catalogue import distinct_ids
from logged_bandits.catalogues.item_rule import MOST_TOP, ItemRule, Ranking
from logged_bandits.catalogues.offers import NO_ITEM, Offers
from logged_bandits.logs.log import Log
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.recommender import Recommendations, Recommender


@dataclass(frozen=True, eq=False, kw_only=True)
class ItemRecommender(Recommender):
    uses_threads = True

    rule: ItemRule
    top: int | None  # None: the one item for the row's own slot.

    def __post_init__(self) -> None:
        if self.top is not None and not (isinstance(self.top, int | np.integer) and 1 <= self.top <= MOST_TOP):
            raise InputError(f"--top {self.top} cannot be used. Give a whole number from 1 to {MOST_TOP:,}.")

    def typed_labels(self, found: Recommendations) -> np.ndarray:
        return typed_labels(found.labels, self.policy)

    def closing_notices(self, counts: Mapping[str, int]) -> list[Notice]:
        message = (
            "Some cases get an item that the policy never learned from. It is judged by its features alone, or as an "
            "average item, and the log's evidence does not cover it."
        )
        return [Notice.counting("new_items", message, None, counts["new"])] if counts["new"] else []

    def summary(self, shares: dict[Any, float], counts: Mapping[str, int], rows: int) -> dict[str, Any]:
        shortlist = self.rule.shortlist if counts["shortlisted"] else None
        found = {"new_item_share": counts["new"] / max(rows, 1), "shortlist": shortlist}
        return super().summary(shares, counts, rows) | found

    def on_log(self, log: Log) -> Self:
        if log.space.reads_amounts:
            raise InputError("A model of items does not combine with --dose. Give the policy's amounts in a column.")
        return self

    def check_rule(self, item_x: np.ndarray) -> None:
        with np.errstate(all="ignore"):
            items = self.rule.scorer.of_items(item_x, np.arange(len(item_x)))
            x = np.zeros((3, len(self.policy.encoder.columns)))
            ranking = self.rule.ranked(x, items, Offers.of_all(3, len(item_x)), top=1)
        ensure(np.isfinite(ranking.scores).all(), "the scores")


def typed_labels(labels: pa.Array, policy: Policy) -> np.ndarray:
    """Of the type that the log's actions had, if these labels allow it."""
    if policy.label_type in ("integer", "float"):
        with suppress(pa.ArrowInvalid):
            numbers = labels.cast(pa.int64() if policy.label_type == "integer" else pa.float64())
            labels = numbers if distinct_ids(pa.chunked_array([numbers]))[0] == labels.to_pylist() else labels
    return labels.to_numpy(zero_copy_only=False)


def short_list_notices(ranking: Ranking) -> list[Notice]:
    rows = int(np.sum(ranking.items[:, -1] == NO_ITEM))
    message = "Some cases have fewer candidates than there are places to fill. Those places are left empty."
    return [Notice.counting("too_few_candidates", message, None, rows)] if rows else []
