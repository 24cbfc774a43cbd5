"""The action that effects are measured against."""

import re

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import quoted
from logged_bandits.logs.log import Log
from logged_bandits.tables.labels import key_of, position_of

_CONTROL = re.compile(r"(control|placebo|none|no|nothing|untreated|false|0|usual care|holdout)(?![\w.])")


def reference_action(log: Log, label: object) -> int:
    """The named action; by default, the first that is named like a control, or else the first."""
    if label is None:
        return next(
            (index for index, name in enumerate(log.actions) if _CONTROL.match(key_of(name).replace("_", " "))), 0
        )
    if (position := position_of(label, log.actions)) is None:
        raise InputError(f"--reference {str(label)!r} is not an action of this log. Name one of {quoted(log.actions)}.")
    return position
