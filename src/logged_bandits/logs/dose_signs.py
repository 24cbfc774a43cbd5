"""Signs that a log's actions are amounts which are not being read as such."""

import re
from collections.abc import Sequence

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.logs.roles import Roles
from logged_bandits.tables.table import Table

_AMOUNT_NAME = re.compile(r"dos(e|age|ing)|discount|amount|price|percent|pct|(^|[\W_])(mg|mcg|ml|units)($|[\W_])", re.I)
_MOST_CODES = 20  # More consecutive whole numbers than this are as likely to be amounts as codes.


def amount_notices(actions: Sequence[str], roles: Roles) -> list[Notice]:
    if len(actions) < 3 or roles.dose or roles.items or roles.known_actions:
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
