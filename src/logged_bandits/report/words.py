"""Numbers and users' text, made fit to print."""

import math
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from logged_bandits.base.estimate import LEVEL
from logged_bandits.base.wording import printable

Statement = tuple[str, str]  # A label and its sentences.

WIDTH = 100
INDENT = " " * 15  # Room for a statement's label.
MOST_ACTIONS_NAMED = 6
_MOST_ACTIONS_LISTED = 1000  # In a result.
_MOST_NAMES_IN_FULL = 40
_MOST_EXTRA_DECIMALS = 3


def decimals_for(estimate: Mapping[str, Any]) -> int:
    """Enough decimals for two digits of the margin of error."""
    scale = 2 * (estimate["std_error"] or 0) or abs(estimate["value"] or 1) / 10
    return min(max(1 - math.floor(math.log10(scale)), 0), 12)


def number(value: float | None, decimals: int, *, signed: bool = False) -> str:
    return _fixed(value, decimals if signed else _decimals_of_rate(value, decimals), signed)


def with_interval(
    estimate: Mapping[str, Any], decimals: int, *, signed: bool = False, neutral: float = 0.0, unit: str | None = None
) -> str:
    """Rounding never moves a limit onto `neutral`, the value of no effect.

    For a sentence, give a `unit`, even an empty one. The interval then says what it is, as a table's heading would.
    """
    value, low, high = (estimate[key] for key in ("value", "low", "high"))
    if not signed and (low is None or low >= 0):
        decimals = _decimals_of_rate(value, decimals)
    distances = [abs(limit - neutral) for limit in (low, high) if limit not in (None, neutral)]
    if distances and min(distances) <= 10.0**-decimals / 2:
        decimals = min(-math.floor(math.log10(min(distances))), decimals + _MOST_EXTRA_DECIMALS)

    def limit(end: float) -> str:
        if end == neutral or round(end - neutral, decimals):
            return _fixed(end, decimals, signed)
        return f"just {'over' if end > neutral else 'under'} {neutral:g}"

    estimated = _fixed(value, decimals, signed) + (unit or "")
    if low is None:
        return estimated
    level = "" if unit is None else f"{LEVEL} CI "
    return f"{estimated} ({level}{limit(low)} {'or more' if high is None else f'to {limit(high)}'})"


def in_sentence(estimate: Mapping[str, Any], decimals: int | None = None, *, signed: bool = False) -> str:
    return with_interval(estimate, decimals_for(estimate) if decimals is None else decimals, signed=signed, unit="")


def difference(result: Mapping[str, Any], estimate: Mapping[str, Any], *, signed: bool = False) -> str:
    """A change in the outcome. That of a risk or a rate is in points, so that it cannot be read as a relative one."""
    if not result["outcome_words"].is_proportion():
        return in_sentence(estimate, signed=signed)
    points = {key: None if value is None else 100 * value for key, value in estimate.items()}
    return with_interval(points, decimals_for(points), signed=signed, unit=" percentage points")


def signed_interval(estimate: Mapping[str, Any]) -> str:
    return with_interval(estimate, decimals_for(estimate), signed=True)


def sign_shown(estimate: Mapping[str, Any]) -> int:
    """1 or -1 if the interval lies on that side of 0, and otherwise 0."""
    return int((estimate["low"] or 0) > 0) - int((estimate["high"] or 0) < 0)


def p_value(value: float) -> str:
    """Rounded down, so that one under 0.05 never reads as 0.05."""
    return "p < 0.001" if value < 0.001 else f"p = {math.floor(1000 * value + 1e-9) / 1000:.3f}"


def _fixed(value: float | None, decimals: int, signed: bool) -> str:
    return "unknown" if value is None else f"{value:{'+' if signed else ''}z,.{decimals}f}"


def _decimals_of_rate(value: float | None, decimals: int) -> int:
    """A small rate keeps two digits, however uncertain it is."""
    if value is None or not decimals or not 0 < value < 0.1:
        return decimals
    return int(min(max(decimals, 1 - math.floor(math.log10(value))), decimals + _MOST_EXTRA_DECIMALS))


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.005 else "over 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def fine_percent(share: float) -> str:
    """Among many actions each has a small share, so those keep two digits."""
    if not 0 < share < 0.01:
        return percent(share)
    return "under 0.001%" if share < 1e-5 else f"{100 * share:#.2g}%"


def listed(names: Iterable[object], most: int | None = None) -> str:
    shown = list(map(printable, names))
    rest = len(shown) - len(shown[:most])
    return ", ".join(shown[:most]) + (f" and {rest:,} more" if rest else "")


def leading(drivers: Mapping[str, float]) -> list[str]:
    """The few that account for most, from shares that come largest first."""
    return [name for name, share in drivers.items() if share >= 0.1][:3] or list(drivers)[:1]


def paragraph(label: str, text: str) -> str:
    return textwrap.fill(
        text,
        WIDTH,
        initial_indent=label.ljust(len(INDENT)),
        subsequent_indent=INDENT,
        break_long_words=False,
        break_on_hyphens=False,
    )


def columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def outcome(result: Mapping[str, Any]) -> str:
    what = result["outcome_words"].name()
    return f"{what} (lower is better)" if result["minimize"] else what


def free_of_event(result: Mapping[str, Any], facts: Mapping[str, Any]) -> str:
    """The name of a time to an event. `facts` has its `event`, `measure` and `horizon`."""
    time, horizon, success = printable(result["outcome"]), f"{facts['horizon']:,.10g}", result["success"]
    event = "" if success is None else f" (event: {printable(facts['event'])} = {printable(success)})"
    if facts["measure"] == "time":
        return f"Restricted mean event-free time up to {time} = {horizon}{event}"
    return f"Event-free probability at {time} = {horizon}{event}"


def the_outcome(result: Mapping[str, Any]) -> str:
    """Its name within a sentence."""
    name = result["outcome_words"].name()
    return f"the {name[0].lower()}{name[1:]}"


def the_action(result: Mapping[str, Any], label: str) -> str:
    """With its column, since a label such as 1 or none cannot stand alone in a sentence."""
    return printable(f"{result['action']} = {label}")


def fallback_rule(order: Sequence[str], allowed_prefix: str | None) -> str:
    if allowed_prefix is None:
        return f"Where that action is not available: the first available of {listed(order)}"
    barred = f"not available, or its {printable(allowed_prefix)} column does not allow it"
    return f"Where that action is {barred}: the first available and allowed of {listed(order)}"


def before_costs(result: Mapping[str, Any]) -> str:
    """A qualifier for the gain, if a net gain is shown too."""
    return ", before costs" if result["net_gain"] else ""


def baseline(result: Mapping[str, Any]) -> str:
    """What gains are measured against."""
    if result["against"] is None:
        return "current practice"
    if result["baseline"]["kind"] == "action":
        return f"{the_action(result, result['against'])} for everyone"
    return printable(result["against"])


def shares(
    by_action: Mapping[str, float], most: int = MOST_ACTIONS_NAMED, count: int | None = None, *, of: str = "cases"
) -> str:
    """`count` is the number of actions that are used, if these are only the leading ones."""
    used = sorted(((label, share) for label, share in by_action.items() if share), key=lambda pair: -pair[1])
    parts = [f"{printable(label)} for {fine_percent(share)}" for label, share in used[:most]]
    named = ", ".join([f"{part} of {of}" for part in parts[:1]] + parts[1:])
    rest = (count or len(used)) - most
    others = f"{rest:,}" if count or len(used) < _MOST_ACTIONS_LISTED else "many"
    return f"{named}, and {others} other {'choice' if rest == 1 else 'choices'} for the rest" if rest > 0 else named


def in_families(names: Sequence[str]) -> list[str]:
    """In a long list, many names that differ only in a closing number become one entry."""
    stems = [name.rstrip("0123456789") for name in names]
    sizes = Counter(stems if len(names) > _MOST_NAMES_IN_FULL else ())
    entries = (
        f"{stem}* ({sizes[stem]} columns)" if sizes[stem] >= 10 else name
        for name, stem in zip(names, stems, strict=True)
    )
    return list(dict.fromkeys(entries))
