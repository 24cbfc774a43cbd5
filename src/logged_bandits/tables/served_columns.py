"""The columns that `predict` adds to a table, which hold a model's output and are not features of the case."""

import re
from collections.abc import Sequence

from logged_bandits.tables.labels import key_of

RECOMMENDED_ACTION, CHOSEN_ACTION, CHOSEN_PROBABILITY = "recommended_action", "chosen_action", "chosen_probability"
USUAL_LOW, USUAL_HIGH = "usual_low", "usual_high"  # The range of amounts that the policy chose from.

_SERVED = re.compile(
    r"(previous )*(recommended_(action|item|\d+)|chosen_(action|probability)|expected_outcome|usual_(low|high)"
    r"|(expected|probability|effect|effect_low|effect_high):.*)"
)


_OF_MODEL = re.compile(r"(previous )*(expected|effect|effect_low|effect_high):.+")


def may_hold_own_outcomes(column: str, names: Sequence[str], action: str) -> bool:
    """Whether a model made the column, and may have trained on these rows: not if it chose their actions."""
    return key_of(action) != CHOSEN_ACTION and column in served_columns(names)


def served_columns(names: Sequence[str]) -> list[str]:
    """Empty unless the table is clearly an output of `predict`: elsewhere `expected_outcome` may be the user's."""
    keys = list(map(key_of, names))
    if RECOMMENDED_ACTION not in keys and CHOSEN_PROBABILITY not in keys and not any(map(_OF_MODEL.fullmatch, keys)):
        return []
    return [name for name, key in zip(names, keys, strict=True) if _SERVED.fullmatch(key)]
