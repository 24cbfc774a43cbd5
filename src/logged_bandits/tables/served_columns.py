"""The columns that `predict` adds to a table, which hold a model's output and are not features of the case."""

import re
from collections.abc import Sequence

from logged_bandits.tables.labels import key_of

RECOMMENDED_ACTION, CHOSEN_ACTION, CHOSEN_PROBABILITY = "recommended_action", "chosen_action", "chosen_probability"
RUNNER_UP, MARGIN = "runner_up", "margin"
_LONG_MARGIN = "margin_over_runner_up"
USUAL_LOW, USUAL_HIGH = "usual_low", "usual_high"  # The range of amounts that the policy chose from.

_SERVED = re.compile(
    r"(previous )*(recommended_(action|item|\d+)|chosen_(action|probability|(probability_)?\d+)|expected_outcome"
    r"|usual_(low|high)|(expected|probability|effect|effect_low|effect_high):.*)"
)

_OF_REASONS = re.compile(r"(previous )*(runner_up|margin_over_runner_up|(reason|contribution)_\d+)")
_SHORT_MARGIN = re.compile(r"(previous )*margin")
_OF_MODEL = re.compile(r"(previous )*(expected|effect|effect_low|effect_high):.+")


def chosen_probability_in(slot: int) -> str:
    """The column for a slot of a list, counted from 0."""
    return f"{CHOSEN_PROBABILITY}_{slot + 1}" if slot else CHOSEN_PROBABILITY


def may_hold_own_outcomes(column: str, names: Sequence[str], action: str) -> bool:
    """Whether a model made the column, and may have trained on these rows: not if it chose their actions."""
    return key_of(action) != CHOSEN_ACTION and column in served_columns(names)


def served_columns(names: Sequence[str]) -> list[str]:
    """Empty unless the table is clearly an output of `predict`: elsewhere `expected_outcome` may be the user's."""
    keys = list(map(key_of, names))
    if RECOMMENDED_ACTION not in keys and CHOSEN_PROBABILITY not in keys and not any(map(_OF_MODEL.fullmatch, keys)):
        return []
    forms = [_SERVED, _OF_REASONS] if any(key.endswith(RUNNER_UP) for key in keys) else [_SERVED]
    forms += [_SHORT_MARGIN] * (len(forms) > 1 and not any(key.endswith(_LONG_MARGIN) for key in keys))
    return [name for name, key in zip(names, keys, strict=True) if any(form.fullmatch(key) for form in forms)]


def margin_column(names: Sequence[str]) -> str:
    """A table's own `margin` keeps its name, since a model may read it."""
    return _LONG_MARGIN if MARGIN in map(key_of, set(names) - set(served_columns(names))) else MARGIN
