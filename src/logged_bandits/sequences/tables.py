"""The tables of a result of sequences, for the summary and the page alike."""

import numpy as np

from logged_bandits.base.estimate import LEVEL
from logged_bandits.base.stored import Content
from logged_bandits.report.tables import Cell, Table, change_cell, value_cell
from logged_bandits.report.words import decimals_for, number, percent

_MOST_STEPS_PRINTED = 12
_MOST_REGIMES_PRINTED = 4


def effect_table(result: Content) -> Table:
    decimals = decimals_for(result["current_practice"])
    keys = {"average_effects": f"Effect {how_taken(result)}", "lasting_effects": "Lasting effect of one step"}
    if has_immediate(result):
        keys["immediate_effects"] = "Immediate effect"
    rows: list[list[str | Cell]] = [[result["action"], f"Value {how_taken(result)} ({LEVEL} CI)", *keys.values()]]
    for label, value in result["action_values"].items():
        changes = (result[key].get(label) for key in keys)
        rows.append(
            [
                label,
                value_cell(value, decimals),
                *(change_cell(one, decimals_for(one)) if one else "" for one in changes),
            ]
        )
    return rows


def how_taken(result: Content) -> str:
    return "throughout" if result["follow"] == 1 else "in part"


def has_immediate(result: Content) -> bool:
    return any(one["value"] is not None for one in result["immediate_effects"].values())


def support_table(result: Content, *, in_full: bool = False) -> Table:
    """Each regime's effective units, step by step."""
    steps = result["support_by_step"]
    most = None if in_full else _MOST_REGIMES_PRINTED + 1
    if not in_full and len(steps) > _MOST_STEPS_PRINTED:
        steps = [
            steps[at] for at in np.unique(np.geomspace(1, len(steps), _MOST_STEPS_PRINTED).round().astype(int)) - 1
        ]

    def cell(one: Content) -> str:
        lacking = f" ({percent(one['unsupported_share'])} unsupported)" * (one["unsupported_share"] >= 0.005)
        return number(one["effective_units"], 0) + lacking

    heading = ["Step", "Units", *(f"Effective: {one['name']}" for one in steps[0]["regimes"][:most])]
    return [heading, *([str(one["step"]), f"{one['units']:,}", *map(cell, one["regimes"][:most])] for one in steps)]


def effect_curve(result: Content, key: str, label: str) -> tuple[list[float], ...]:
    """The steps, values, and lower and upper limits."""
    known = [
        (one["step"], one[key][label]) for one in result["effects_by_step"] if one[key][label]["value"] is not None
    ]
    return [step for step, _ in known], *([one[end] for _, one in known] for end in ("value", "low", "high"))
