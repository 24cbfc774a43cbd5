"""What the rows of a log say of a catalogue: which item was shown, among which, and in which slot."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self, cast

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.catalogues.catalogue import NO_ID, Catalogue
from logged_bandits.catalogues.offers import NO_ITEM, Offers
from logged_bandits.logs.log import Log
from logged_bandits.logs.role_columns import refuse_rows
from logged_bandits.tables.labels import MOST_ACTIONS, Labels
from logged_bandits.tables.table import Table

# To all that counts or models a few labelled actions, a catalogue's rows have this one.
ANY_ITEM = "all items"
MOST_SLOTS = 50


if TYPE_CHECKING:
    from logged_bandits.catalogues.space import CatalogueSpace


def catalogue_of(log: Log) -> Catalogue:
    return cast("CatalogueSpace", log.space).catalogue


def candidates_of(log: Log) -> str | None:
    """Their column."""
    return log.space.columns.get("candidates")


@dataclass(frozen=True, eq=False)
class LoggedItems:
    logged: np.ndarray  # (n,) positions in the catalogue.
    offers: Offers

    @classmethod
    def of(cls, table: Table, catalogue: Catalogue, action: str, candidates: str | None, logged: np.ndarray) -> Self:
        offers = catalogue.offers(table, candidates)
        complaint = f"was shown, though it is not among the row's {candidates!r}. Correct one of them."
        refuse_rows(table, action, ~offers.include(logged[:, None])[:, 0], complaint)
        return cls(logged, offers)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.logged[rows], self.offers.take(rows))


class ItemCounts(NamedTuple):
    """(m,) each. Those of several batches merge."""

    rows: np.ndarray
    observed_rows: np.ndarray  # That have an outcome.
    weight: np.ndarray
    slots: dict[str, int]  # The rows of each spelling.

    @classmethod
    def of(
        cls, logged: np.ndarray, observed: np.ndarray, weight: np.ndarray | None, size: int, slots: dict[str, int]
    ) -> Self:
        rows = np.bincount(logged, minlength=size)
        return cls(rows, np.bincount(logged[observed], minlength=size), np.bincount(logged, weight, size), slots)


def read_logged(table: Table, catalogue: Catalogue, action: str) -> np.ndarray:
    """(n,) positions, or NO_ID."""
    logged = catalogue.places_in(table, action)
    refuse_rows(table, action, logged == NO_ITEM, "is not in --items. Give that a row for every item of the log.")
    return logged


def as_one_action(logged: np.ndarray) -> Labels:
    codes = pa.array(np.zeros(len(logged), np.int8), mask=logged == NO_ID)
    return Labels.of(pa.chunked_array([pa.array([ANY_ITEM]).take(codes)]))


def read_slots(table: Table, column: str) -> Labels:
    slots = table.labels(column)
    refuse_rows(table, column, slots.codes < 0, "names no slot. Give every row the one that its item was shown in.")
    check_slots(len(slots.names), column)
    return slots


def check_slots(count: int, column: str) -> None:
    if count > MOST_SLOTS:
        raise InputError(f"--slot {column!r} has over {MOST_SLOTS} values, the limit. Keep the rows of the top slots.")


def leading_items(amounts: np.ndarray) -> np.ndarray:
    """The positions of the items that a result names: all of a small catalogue, or else the largest above 0."""
    if len(amounts) <= MOST_ACTIONS:
        return np.arange(len(amounts))
    order = np.argsort(-amounts, kind="stable")[:MOST_ACTIONS]
    return np.sort(order[amounts[order] > 0])
