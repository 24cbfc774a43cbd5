"""The catalogue of a log: from the table of `--items`, or else from the IDs that the log names."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.estimate import CRITICAL_Z
from logged_bandits.base.merging import total
from logged_bandits.base.wording import quoted, words_of
from logged_bandits.catalogues.catalogue import Catalogue, about_items, candidate_lists, distinct_ids, read_items
from logged_bandits.catalogues.space import CatalogueSpace
from logged_bandits.io.partitions import MOST_ROWS_IN_MEMORY, LargeTable, Partition, batch_rows
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.feature import of_own_log
from logged_bandits.logs.role_columns import read_outcome
from logged_bandits.logs.roles import Roles
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.screening.chance import CLEAR, FEW_VALUES, critical_z
from logged_bandits.screening.features import choose_item_features
from logged_bandits.sources.passes import settle_styles
from logged_bandits.tables.labels import MISSING_LABELS, commonest_spellings, key_of
from logged_bandits.tables.served_columns import CHOSEN_ACTION
from logged_bandits.tables.table import Table

_RATE_WORDS = {"ctr", "cvr", "rate", "clicks", "conversions", "purchases", "sales", "orders", "likes", "popularity"}


def with_catalogue(
    roles: Roles, log: Table | LargeTable, items: Any, encoding: str, *, candidates: str | None, slot: str | None
) -> Roles:
    """`items` is a path or a table, or True for a catalogue by ID. Names of features may be of either table."""
    head = log if isinstance(log, Table) else log.head
    space = CatalogueSpace(Catalogue.by_id(roles.action, ()), candidates, slot)  # Empty, until the roles are checked.
    roles = replace(roles, space=space)
    if items is True:
        return replace(roles, space=_by_id(roles.checked(head), log))
    with about_items():
        table = read_items(items, encoding, partial(_least_width, roles))
    names = {option: getattr(roles, option) or () for option in ("features", "ignore", "categorical")}
    own = {option: tuple(one for one in given if _matches(table, one)) for option, given in names.items()}
    of_log = {
        option: tuple(one for one in given if _matches(head, one) or one not in own[option])
        for option, given in names.items()
    }
    roles = replace(
        roles,
        features=None if roles.features is None else of_log["features"],
        ignore=of_log["ignore"],
        categorical=of_log["categorical"],
    )
    checked = roles.checked(head)
    with about_items():
        column = _id_column(table, head, checked.action)
        features, notices = choose_item_features(table, column, **own)
        catalogue, unread = Catalogue.of_table(table, column, Encoder.of(features))
    named = set(map(table.find, own["features"]))
    numbers = [one.name for one in features if one.kind == "number" and one.name not in named]
    if rates := _rates_of_outcome(catalogue, numbers, checked, log):
        encoder = catalogue.encoder.without([str(one.column) for one in rates])
        catalogue, unread = Catalogue.of_table(table, column, encoder)
    unread = [of_own_log(one, len(table)) for one in unread]  # Whatever its level, an item has an effect of its own.
    found = (one.about("In --items") for one in (*table.notices, *notices, *rates, *unread))
    return replace(roles, space=replace(space, catalogue=catalogue, table=table, notices=tuple(found)))


def _least_width(roles: Roles, head: Table) -> int:
    """The encoded width of the numbers and lists in the items' first rows. That of a category needs all rows."""

    def matching(patterns: Iterable[str]) -> list[str]:
        return head.matching([one for one in patterns if _matches(head, one)], "")

    left_out = {head.find(roles.action), *matching([*roles.ignore, *roles.categorical])}
    names = [name for name in matching(roles.features or ()) or head.names if name not in left_out]
    wanted = replace(head, cells=head.cells.select(names))
    features, _ = choose_item_features(wanted, "", features=(), ignore=(), categorical=())
    return sum(one.width for one in features if one.kind != "category")


def _rates_of_outcome(catalogue: Catalogue, names: list[str], roles: Roles, log: Table | LargeTable) -> list[Notice]:
    """Find the item features that are rates or counts of the log's own outcome.

    A lifetime rate includes the rows that would test the policy, which then only has to pick the items that were lucky.
    However small those rows' share, no log can tell such a rate from that of an earlier period. Reading a streamed log
    needs the catalogue, so only its first batch can be examined here.
    """
    if not names:
        return []
    if isinstance(log, LargeTable):
        settle_styles(log, [roles.outcome] if roles.success is None else [])
        batches = (
            one for part in log.partitions for one in part.batches([roles.action, roles.outcome], MOST_ROWS_IN_MEMORY)
        )
        log = next(filter(len, batches), log.head)
    item = catalogue.places_in(log, roles.action)
    outcome = read_outcome(log, roles.outcome, roles.success, roles.outcome_range).values
    usable = (item >= 0) & ~np.isnan(outcome)
    item, outcome = item[usable], outcome[usable]
    stem = re.sub(r"(ed|s)$", "", roles.outcome.casefold())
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
                f"Left out {name!r}: it looks like a rate or count of the outcome, and if it includes this log's "
                "rows, it leaks the outcomes that test the policy. If it is from an earlier period, name it in "
                "--features."
            )
            found.append(Notice("item_feature_leak", message, name))
    return found


def _is_rate(values: np.ndarray, outcome: np.ndarray, *, is_named: bool) -> bool:
    """Whether a feature rises with the outcome, and is either named like a rate or calibrated to the outcome."""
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


def _id_column(items: Table, log: Table, action: str) -> str:
    """The column named like the action. If `predict` renamed the action, the only one that lists the chosen items."""
    if items.find(action) is None and key_of(action) == CHOSEN_ACTION:
        chosen = set(map(key_of, log.labels(action).names))
        names = [name for name in items.names if not items.is_nested(name)]
        fitting = [name for name in names if _lists_once(items, name, chosen)]
        if len(fitting) == 1:
            return fitting[0]
    return items.require(action, "the items' IDs, named as --action is")


def _lists_once(items: Table, column: str, keys: set[str]) -> bool:
    ids = distinct_ids(items.column(column))[0]
    return len(ids) == len(items) and keys <= set(map(key_of, ids))


def _matches(table: Table, pattern: str) -> bool:
    try:
        return bool(table.matching([pattern], ""))
    except InputError:
        return False


def _by_id(roles: Roles, log: Table | LargeTable) -> CatalogueSpace:
    def in_partition(partition: Partition) -> dict[str, int]:
        columns = [roles.action, *roles.uncounted_columns]
        return total(_ids_in(roles, batch) for batch in partition.batches(columns, batch_rows(len(columns)))) or {}

    if isinstance(log, Table):
        uses = _ids_in(roles, log)
    else:
        with log.unchanged():
            uses = total(distributed_map(in_partition, list(log.partitions), label="Finding the items")) or {}
    names = commonest_spellings({one: count for one, count in uses.items() if one not in MISSING_LABELS})
    catalogue = Catalogue.by_id(roles.action, {*names.values(), *roles.known_actions})
    merged = [one for one, name in names.items() if one != name]
    message = (
        f"IDs that differ only in spelling were merged, such as {quoted(merged, 3)}. If they are different items, list "
        "them in --items."
    )
    notices = (Notice("labels_merged", message),) * bool(merged)
    return replace(cast(CatalogueSpace, roles.space), catalogue=catalogue, notices=notices)


def _ids_in(roles: Roles, table: Table) -> dict[str, int]:
    """How often each spelling is used."""
    table = table.as_written(roles.action)
    cells = [table.plain_column(roles.action)]
    if candidates := roles.space.columns.get("candidates"):
        whole = None
        if table.is_text(candidates):  # A lone candidate is the item that was shown, whatever its ID holds.
            shown, offered = (distinct_ids(table.column(name)) for name in (roles.action, candidates))
            whole = np.array(shown[0], object)[shown[1]] == np.array(offered[0], object)[offered[1]]
        cells.append(candidate_lists(table, candidates, whole).entries)
    uses: Counter[str] = Counter()
    for spellings, code in map(distinct_ids, cells):
        for spelling, count in zip(spellings, np.bincount(code).tolist(), strict=True):
            uses[spelling] += count
    return dict(uses)
