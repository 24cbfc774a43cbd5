"""Columns that name a row, a person or a thing, and measure nothing."""

import re

import numpy as np

from logged_bandits.base.errors import NoticeLevel
from logged_bandits.logs.feature import MOST_LEVELS
from logged_bandits.logs.roles import Roles
from logged_bandits.screening.chance import FEW_VALUES, FEWEST
from logged_bandits.screening.columns import ignored_columns
from logged_bandits.screening.suspicion import Suspicion
from logged_bandits.tables.style import Kind
from logged_bandits.tables.table import Table

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|uuid|guid|mrn)($|[\W_]))|[a-z](Id|ID)$"
    r"|(?i:^(user|patient|customer|subject|person|client|member|account|participant|visitor|unit|pt|pat|cust)"
    r"[\W_]?(id|no|num|number)?$)"
    r"|(?i:^(index|seqn|pid(num)?|u?subjid|row|e-?mail|unnamed: \d+|\.\.\.1|__index_level_\d+__)$)"
)


def id_columns(table: Table, roles: Roles) -> list[str]:
    """The columns named like an ID, features or not, unless the user gave them a role or set them aside."""
    settled = {*roles.columns(table), *ignored_columns(table, roles)}
    return [
        name for name in table.names if name not in settled and is_named_like_an_id(name) and not table.is_nested(name)
    ]


def is_named_like_an_id(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def is_id(name: str, kind: Kind, values: np.ndarray) -> bool:
    """Whether the column is named like an ID, and has many distinct whole values."""
    seen = values[~np.isnan(values)]
    if kind == "date" or len(seen) < FEWEST or not (is_named_like_an_id(name) and is_whole(seen)):
        return False
    return len(np.unique(seen)) > min(MOST_LEVELS, max(FEW_VALUES, len(seen) / 10))


def as_identifier(name: str, kind: Kind, values: np.ndarray) -> Suspicion | None:
    seen = values[~np.isnan(values)]
    if kind == "date" or len(seen) < FEWEST or not is_whole(seen):
        return None
    distinct = len(np.unique(seen))
    # Under another name it may be a rank or a clinical note, and so a confounder.
    level: NoticeLevel = "note" if is_named_like_an_id(name) else "warning"
    if kind == "category" and distinct > len(seen) / 2:
        if is_id(name, kind, values):
            cause, cure = "looks like an ID", "A model cannot learn from values that seldom repeat."
        else:
            cause, cure = "looks like an ID or free text", "If it is text, name it in --features to use its words."
        return Suspicion("id_column", cause, leaves_out=True, cure=cure, level=level)
    is_running_number = kind == "number" and distinct == len(seen) and np.ptp(seen) < 2 * len(seen)
    if is_running_number or is_id(name, kind, values):
        return Suspicion("id_column", "looks like an ID", leaves_out=True, level=level)
    return None


def names_a_thing(name: str, kind: Kind, values: np.ndarray) -> bool:
    """The number of a site or a product is a category."""
    if kind != "number" or not is_named_like_an_id(name):
        return False
    return len(np.unique(values)) <= MOST_LEVELS and is_whole(values)


def is_whole(values: np.ndarray) -> bool:
    return np.array_equal(values, np.round(values), equal_nan=True)
