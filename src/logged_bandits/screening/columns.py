"""The columns that may be features, and what the user said of them."""

import itertools
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.logs.roles import Roles
from logged_bandits.screening.chance import NEARLY_ALL
from logged_bandits.tables.lists import holds_lists
from logged_bandits.tables.served_columns import served_columns
from logged_bandits.tables.table import Table

MOST_ENCODED_FEATURES = 5000


def named_columns(table: Table, roles: Roles) -> set[str]:
    """The columns that --features names without a pattern. Naming one says that it was known before the action."""
    return set(filter(None, map(table.find, roles.features or ())))


def ignored_columns(table: Table, roles: Roles) -> set[str]:
    return set(table.matching(roles.ignore, "--ignore"))


def feature_columns(table: Table, roles: Roles) -> list[str]:
    """The columns that the user asked for, or else all that have no other role."""
    named = named_columns(table, roles)
    if clash := named & {roles.action, *roles.outcome_columns}:
        raise InputError(f"--features names {clash.pop()!r}, which is the action or the outcome. Leave it out.")
    wanted = table.names if roles.features is None else table.matching(roles.features, "--features")
    ignored = ignored_columns(table, roles)
    # A contraindication sways the action, and is likely to sway the outcome.
    allowed = roles.allowed_columns(table)
    wanted = list(dict.fromkeys([*wanted, *allowed]))
    taken = {*roles.columns(table), *table.asides, *served_columns(table.names)} - set(allowed)
    ignored |= set(roles.space.columns.values())  # The action space always reads these, unscreened.
    return [name for name in wanted if name not in ignored and (name not in taken or name in named)]


def readable_columns(table: Table, names: Iterable[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Each name with its values. Unreadable columns are skipped, since only features have to be readable."""
    for name in names:
        try:
            yield name, table.comparable(name, table.kind(name))
        except InputError:
            continue


def is_list_feature(table: Table, name: str, roles: Roles) -> bool:
    return (
        not roles.space.compares_labels and name not in (*roles.categorical, *table.unread) and holds_lists(table, name)
    )


def check_width(table: Table, names: list[str], known_to_vary: Collection[str] = ()) -> None:
    """Refuse far too many features before each is examined, which takes long. A few may yet be left out."""
    most = MOST_ENCODED_FEATURES / NEARLY_ALL
    plain = (name for name in names if name not in table.unread and not table.is_nested(name))
    varying = (name for name in plain if name in known_to_vary or len(table.column(name).unique()) > 1)
    if len(names) > most and next(itertools.islice(varying, int(most), None), None) is not None:
        raise InputError(
            f"The table has {len(names):,} columns that could be features; the limit is {MOST_ENCODED_FEATURES:,}. "
            "Choose fewer with --features or --ignore."
        )


def is_long_text(table: Table, name: str, roles: Roles) -> bool:
    """Such a column is left out unless it is named, and a streamed log does not hold it."""
    if not table.is_text(name) or name in roles.categorical:
        return False
    return table.style_shown(name).long_text and name not in named_columns(table, roles)
