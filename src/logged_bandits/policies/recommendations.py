"""What the policies over items share: their recommendations, and the notices and checks of those."""

import warnings
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.stored import ensure
from logged_bandits.logs.catalogue import distinct_ids
from logged_bandits.logs.log import Log
from logged_bandits.logs.offers import NO_ITEM, Offers
from logged_bandits.parallel.threads import using_threads
from logged_bandits.policies.item_rule import MOST_TOP, ItemRule, Ranking
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.unlike_cases import UnlikeCases
from logged_bandits.predictors.pair_scorer import PairModel


class Recommendations(NamedTuple):
    labels: pa.Array  # Of what could be recommended.
    ranked: np.ndarray  # (n, top) positions among them, or NO_ITEM.
    new: np.ndarray  # (n,) bool: is the first an item that the policy never learned from?
    details: dict[str, Any]  # The further columns that `predict` writes.
    shortlisted: bool
    notices: list[Notice]
    x: np.ndarray  # The encoded features.
    chosen: np.ndarray | None = None  # (n,) positions among the labels, if each unit had its draw.

    def column(self, position: int) -> pa.Array:
        places = self.ranked[:, position]
        return self.labels.take(pa.array(places, mask=places == NO_ITEM))


def recommend_and_warn(ranker: Any, table: Any) -> Recommendations:
    """`ranker` has a `policy`, `notices` and `recommend`."""
    encoder = ranker.policy.encoder
    with using_threads(None):
        found = ranker.recommend(encoder.table_of(table.complete_cases().table if isinstance(table, Log) else table))
    about_cases = UnlikeCases.of(found.x, encoder).notices(encoder)
    for notice in (*ranker.notices, *found.notices, *about_cases, *new_item_notices(found.new.sum())):
        warnings.warn(notice.message, stacklevel=3)
    return found


def typed_labels(labels: pa.Array, policy: Policy) -> np.ndarray:
    """Of the type that the log's actions had, if these labels allow it."""
    if policy.label_type in ("integer", "float"):
        with suppress(pa.ArrowInvalid):
            numbers = labels.cast(pa.int64() if policy.label_type == "integer" else pa.float64())
            labels = numbers if distinct_ids(pa.chunked_array([numbers]))[0] == labels.to_pylist() else labels
    return labels.to_numpy(zero_copy_only=False)


def typed_recommendations(found: Recommendations, policy: Policy, top: int | None) -> np.ndarray:
    """(n,), or (n, top)."""
    ranked = typed_labels(found.labels, policy)[found.ranked]
    if np.any(found.ranked == NO_ITEM):
        ranked = np.where(found.ranked == NO_ITEM, np.array(None), ranked)
    return ranked if top is not None else ranked[:, 0]


def expected_outcome(rule: ItemRule, ranking: Ranking) -> dict[str, pa.Array]:
    if not isinstance(rule.scorer, PairModel):
        return {}
    return {"expected_outcome": pa.array(rule.scorer.expected(ranking.scores[:, 0]), from_pandas=True)}


def new_item_notices(rows: int) -> list[Notice]:
    message = (
        "Some cases get an item that the policy never learned from. It is judged by its features alone, or as an "
        "average item, and the log's evidence does not cover it."
    )
    return [Notice.counting("new_items", message, None, rows)] if rows else []


def short_list_notices(ranking: Ranking) -> list[Notice]:
    rows = int(np.sum(ranking.items[:, -1] == NO_ITEM))
    message = "Some cases have fewer candidates than there are places to fill. Those places are left empty."
    return [Notice.counting("too_few_candidates", message, None, rows)] if rows else []


def check_top(top: int | None) -> None:
    if top is not None and not (isinstance(top, int | np.integer) and 1 <= top <= MOST_TOP):
        raise InputError(f"--top {top} cannot be used. Give a whole number from 1 to {MOST_TOP:,}.")


def check_rule(rule: ItemRule, width: int, item_x: np.ndarray) -> None:
    with np.errstate(all="ignore"):
        items = rule.scorer.of_items(item_x, np.arange(len(item_x)))
        ranking = rule.ranked(np.zeros((3, width)), items, Offers.of_all(3, len(item_x)), top=1)
    ensure(np.isfinite(ranking.scores).all(), "the scores")
