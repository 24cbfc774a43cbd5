"""Signs that a log's actions are amounts which are not being read as such, or that a dose is no amount."""

import re

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.doses.grid import DoseGrid
from logged_bandits.logs.census import Census
from logged_bandits.tables.table import Table

_AMOUNT_NAME = re.compile(r"dos(e|age|ing)|discount|amount|price|percent|pct|(^|[\W_])(mg|mcg|ml|units)($|[\W_])", re.I)
_MOST_CODES = 20  # More consecutive whole numbers than this are as likely to be amounts as codes.
_FEWEST_FOR_ODD = 5
_FAR = 5  # Times the range of all the other doses.


def looks_like_dose(census: Census) -> list[Notice]:
    actions, roles = census.actions, census.roles
    if len(actions) < 3 or roles.known_actions:
        return []
    try:
        amounts = np.sort(Table.of({"actions": list(actions)}).numbers("actions").values)
    except InputError:
        return []
    are_codes = amounts[0] in (0, 1) and np.all(np.diff(amounts) == 1) and len(amounts) <= _MOST_CODES
    if np.isnan(amounts).any() or (are_codes and not _AMOUNT_NAME.search(roles.action)):
        return []
    message = (
        f"The {len(actions):,} actions in {roles.action!r} are numbers, and are taken for unrelated labels. If they "
        "are doses or other amounts, add --dose: neighbouring ones then share their evidence."
    )
    return [Notice("looks_like_dose", message)]


def odd_dose_notices(grid: DoseGrid, column: str) -> list[Notice]:
    """At either end: a dose far from all the others, or one such as -99 where no other is under 0."""
    given = grid.amounts[grid.rows > 0]
    if len(given) < _FEWEST_FOR_ODD:
        return []
    odd = [given[-1]] * bool(given[-1] - given[-2] > _FAR * (given[-2] - given[0]))
    odd += [given[0]] * bool(given[1] - given[0] > _FAR * (given[-1] - given[1]) or given[0] <= -9 < 0 <= given[1])
    return [
        Notice(
            "odd_dose",
            f"In {column!r}, {dose:g} lies far from all the other doses. If it is a mistake, or a code for a missing "
            "dose, correct or empty those cells.",
        )
        for dose in odd
    ]
