"""Numbers and users' text, made fit to print."""

import math
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from logged_bandits.base.wording import printable

Statement = tuple[str, str]  # A label and its sentences.

WIDTH = 100
_MOST_ACTIONS_NAMED = 6
_MOST_NAMES_IN_FULL = 40


def decimals_for(estimate: Mapping[str, Any]) -> int:
    """Enough decimals for two digits of the margin of error."""
    scale = 2 * (estimate["std_error"] or 0) or abs(estimate["value"] or 1) / 10
    return min(max(1 - math.floor(math.log10(scale)), 0), 12)


def number(value: float | None, decimals: int, *, signed: bool = False) -> str:
    return "unknown" if value is None else f"{value:{'+' if signed else ''}z,.{decimals}f}"


def with_interval(estimate: Mapping[str, Any], decimals: int, *, signed: bool = False) -> str:
    limits = [abs(estimate[key]) for key in ("low", "high") if estimate[key]]
    if signed and limits and min(limits) < 10.0**-decimals / 2:  # Rounding must not move a limit onto 0.
        decimals = min(-math.floor(math.log10(min(limits))), decimals + 3)
    value, low, high = (number(estimate[key], decimals, signed=signed) for key in ("value", "low", "high"))
    return value if estimate["low"] is None else f"{value} ({low} to {high})"


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.005 else "over 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def listed(names: Iterable[object]) -> str:
    return ", ".join(map(printable, names))


def paragraph(label: str, text: str) -> str:
    return textwrap.fill(
        text,
        WIDTH,
        initial_indent=f"{label:<13}",
        subsequent_indent=" " * 13,
        break_long_words=False,
        break_on_hyphens=False,
    )


def columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def outcome(result: Mapping[str, Any]) -> str:
    name = printable(result["outcome"])
    what = f"Mean {name}" if result["success"] is None else f"Share with {name} = {printable(result['success'])}"
    return f"{what} (lower is better)" if result["minimize"] else what


def shares(by_action: Mapping[str, float]) -> str:
    used = sorted(((label, share) for label, share in by_action.items() if share), key=lambda pair: -pair[1])
    named = ", ".join(f"{printable(label)} for {percent(share)}" for label, share in used[:_MOST_ACTIONS_NAMED])
    rest = len(used) - _MOST_ACTIONS_NAMED
    return f"{named}, and {rest} other actions for the rest" if rest > 0 else named


def in_families(names: Sequence[str]) -> list[str]:
    """In a long list, many names that differ only in a closing number become one entry."""
    stems = [name.rstrip("0123456789") for name in names]
    sizes = Counter(stems if len(names) > _MOST_NAMES_IN_FULL else ())
    entries = (
        f"{stem}* ({sizes[stem]} columns)" if sizes[stem] >= 10 else name
        for name, stem in zip(names, stems, strict=True)
    )
    return list(dict.fromkeys(entries))
