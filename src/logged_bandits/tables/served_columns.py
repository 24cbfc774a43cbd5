"""The columns that `predict` adds to a table, which say nothing of a case but what a model made of it."""

import re
from collections.abc import Sequence

from logged_bandits.tables.labels import key_of

RECOMMENDED_ACTION, CHOSEN_ACTION, CHOSEN_PROBABILITY = "recommended_action", "chosen_action", "chosen_probability"
USUAL_LOW, USUAL_HIGH = "usual_low", "usual_high"  # The amounts that a policy of doses chose among.

_SERVED = re.compile(
    r"(previous )*(recommended_(action|item|\d+)|chosen_(action|probability)|expected_outcome|usual_(low|high)"
    r"|(expected|probability|effect|effect_low|effect_high):.*)"
)


_OF_MODEL = re.compile(r"(previous )*(expected|effect|effect_low|effect_high):.+")


def may_hold_own_outcomes(column: str, names: Sequence[str], action: str) -> bool:
    """Whether a model made the column, perhaps from these very rows. One that chose their actions came before them."""
    return key_of(action) != CHOSEN_ACTION and column in served_columns(names)


def served_columns(names: Sequence[str]) -> list[str]:
    """None, unless the table shows that it was served. Elsewhere, `expected_outcome` may be a user's own."""
    keys = list(map(key_of, names))
    if RECOMMENDED_ACTION not in keys and CHOSEN_PROBABILITY not in keys and not any(map(_OF_MODEL.fullmatch, keys)):
        return []
    return [name for name, key in zip(names, keys, strict=True) if _SERVED.fullmatch(key)]
