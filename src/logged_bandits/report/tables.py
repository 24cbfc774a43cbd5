"""The tables that answer a question, for the summary and the page alike."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from logged_bandits.base.estimate import LEVEL
from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable
from logged_bandits.report.charts import common_decimals
from logged_bandits.report.effect_sentences import POPULATIONS, number_needed, populations_differ
from logged_bandits.report.words import (
    baseline,
    before_costs,
    decimals_for,
    fine_percent,
    number,
    percent,
    shares,
    the_action,
    with_interval,
)

VERDICTS = {
    "better": "better",
    "worse": "worse",
    "not_shown": "no gain shown",
    "unsupported": "log cannot tell",
    None: "no verdict",
}


class Cell(NamedTuple):
    """More than text: a saved table has the `estimate` in full, and the page draws a `bar` of that share."""

    text: str
    estimate: Content | None = None
    bar: float | None = None


Table = Sequence[Sequence[str | Cell]]  # The first row holds the headings.


def text_of(cell: str | Cell) -> str:
    return printable(cell if isinstance(cell, str) else cell.text)


def policies(result: Content, heading: str = "Policy") -> Table:
    decimals = decimals_for(result["current_practice"])
    rows: list[list[str | Cell]] = [[heading, f"Value ({LEVEL} CI)", f"Gain over {baseline(result)}", "Verdict"]]
    rows.append(["current practice", value_cell(result["current_practice"], decimals), "", ""])
    if result["baseline"]:
        rows.append([baseline(result), value_cell(result["baseline"]["value"], decimals), "", ""])
    for one in result["policies"]:
        rows.append(
            [
                one["name"],
                value_cell(one["value"], decimals),
                change_cell(one["gain"], decimals),
                VERDICTS[one["verdict"]],
            ]
        )
        others = [(name, value) for name, value in one.get("estimators", {}).items() if name != result["estimator"]]
        rows += [[f"  by {name}", value_cell(value, decimals), "", ""] for name, value in others]
    return rows


def policy_support(result: Content) -> Table:
    rows = [
        [
            one["name"],
            VERDICTS[one["verdict"]],
            number(one["effective_rows"], 0),
            percent(one["unsupported_share"]),
            _gives(result, one["action_shares"]),
        ]
        for one in result["policies"]
    ]
    return [["Policy", "Verdict", "Effective rows", "Unsupported", "Gives"], *rows]


def group_gains(result: Content, policy: Content) -> Table:
    """`policy` is one of `evaluate`'s, or the result of `learn`. A group may have had no row to score."""
    decimals = common_decimals(list(policy["gains_by"].items()))
    heading = f"Gain of {policy.get('name', 'the policy')}{before_costs(result)}"
    rows: list[list[str | Cell]] = [[result["by"], "Rows", heading, "Gives"]]
    for group, given in policy["action_shares_by"].items():
        gain = change_cell(policy["gains_by"][group], decimals) if group in policy["gains_by"] else "unknown"
        rows.append([group, f"{policy['rows_by'].get(group, 0):,}", gain, _gives(result, given)])
    return rows


def action_effects(result: Content) -> Table:
    """Each action's value, and its average effect on each scale that the result has."""
    decimals = common_decimals(list(result["average_effects"].items()))
    columns: dict[str, tuple[str, Callable[[Content], Cell]]] = {
        "action_values": ("Value", lambda one: value_cell(one, decimals)),
        "average_effects": (f"ATE ({LEVEL} CI)", lambda one: change_cell(one, decimals)),
        "ratios": (result["outcome_words"].ratio_name(), ratio_cell),
        "odds_ratios": (result["outcome_words"].odds_ratio_name(), ratio_cell),
    }
    return _by_action(result, columns, result["actions"] if result["action_values"] else result["average_effects"])


def population_effects(result: Content) -> Table:
    decimals = common_decimals(list(result["effects_on_treated"].items()))
    columns = {key: (name, lambda one: change_cell(one, decimals)) for key, name in POPULATIONS.items()}
    return _by_action(result, columns, result["average_effects"])


def population_rows(result: Content, label: str) -> list[tuple[str, Content]]:
    others = [(name, result[key][label]) for key, name in POPULATIONS.items() if key in result]
    others *= populations_differ(result)
    return [("On all cases (ATE)", result["average_effects"][label]), *others]


def numbers_needed(result: Content) -> Table:
    found = result["numbers_needed_to_treat"]
    return [
        [result["action"], "Number needed to treat"],
        *([label, number_needed(result, label)] for label in found),
    ]


def _effect_of(result: Content, label: str) -> str:
    return f"Effect of {the_action(result, label)}"


def group_effects(result: Content, heading: Callable[[Content, str], str] = _effect_of) -> Table:
    groups = result["effects_by"]
    decimals = common_decimals([pair for group in groups for pair in group["effects"].items()])
    rows: list[list[str | Cell]] = [[result["by"], "Rows"]]
    rows[0] += [heading(result, label) for label in groups[0]["effects"]]
    for group in groups:
        effects = (change_cell(one, decimals) for one in group["effects"].values())
        rows.append([group["group"], f"{group['rows']:,}", *effects])
    return rows


def action_shares(result: Content) -> Table:
    columns = {"Current practice": result["logged_shares"]}
    if result["baseline"]:
        columns[f"Under {baseline(result)}"] = result["baseline"]["action_shares"]
    columns["Under the learned policy"] = result["action_shares"]
    labels = sorted(result["action_shares"], key=lambda label: -result["action_shares"][label])
    rows: list[list[str | Cell]] = []
    for label in labels[: result["space_words"].most_listed]:
        # Of very many actions, a result names only the leading ones.
        given = [one.get(label) for one in columns.values()]
        rows.append([label, *("under 0.1%" if one is None else Cell(fine_percent(one), bar=one) for one in given)])
    if result["deferred_share"]:
        rows.append(["Left to current practice", *[""] * (len(columns) - 1), share_bar(result["deferred_share"])])
    return [[result["action"], *columns], *rows]


def leaves(result: Content) -> Table:
    decimals = decimals_for(result["gain"])
    rows: list[list[str | Cell]] = [["If", "Choose", "Cases", f"Held-out gain{before_costs(result)}"]]
    for leaf in result["leaves"]:
        rows.append([leaf["condition"], leaf["action"], percent(leaf["share"]), change_cell(leaf["gain"], decimals)])
    return rows


def methods_compared(result: Content) -> Table:
    decimals = decimals_for(result["gain"])
    rows: list[list[str | Cell]] = [["Method", "Validation value", "Lead over “outcome”"]]
    for one in result["candidates"]:
        name = one["method"] + " (chosen)" * (one["method"] == result["method"])
        lead = change_cell(one["lead"], decimals) if one["lead"] else ""
        rows.append([name, one["note"] or number(one["validation_value"], decimals), lead])
    return rows


def models_combined(result: Content) -> Table:
    rows: list[list[str | Cell]] = [["Method", "Weight", "Loss saved, compared with a constant effect"]]
    for one in result["settings"]["candidates"]:
        saved = f"{number(one['score'], 4, signed=True)} ± {number(one['std_error'], 4, signed=True).lstrip('+')}"
        rows.append([one["method"], share_bar(one["weight"]), saved])
    return rows


def drivers(found: Mapping[str, float], heading: str = "Feature", of: str = "the model's differences") -> Table:
    rows: list[list[str | Cell]] = [[name, share_bar(share)] for name, share in found.items()]
    return [[heading, f"Share of {of}"], *rows[:8]]


def of_estimates(heading: str, rows: Sequence[tuple[str, Content]]) -> Table:
    cells: list[list[str | Cell]] = [[label, Cell("", estimate)] for label, estimate in rows]
    return [["Row", heading], *cells]


def share_bar(share: float) -> Cell:
    return Cell(percent(share), bar=share)


def _by_action(
    result: Content, columns: Mapping[str, tuple[str, Callable[[Content], Cell]]], labels: Sequence[str]
) -> Table:
    present = [(heading, cell, result[key]) for key, (heading, cell) in columns.items() if result.get(key)]
    rows: list[list[str | Cell]] = [[result["action"], *(heading for heading, _, _ in present)]]
    for label in labels:
        rows.append([label, *(cell(found[label]) if label in found else "" for _, cell, found in present)])
    return rows


def _gives(result: Content, given: Mapping[str, float]) -> str:
    return shares(given, result["space_words"].most_named)


def value_cell(estimate: Content, decimals: int) -> Cell:
    return Cell(with_interval(estimate, decimals), estimate)


def change_cell(estimate: Content, decimals: int) -> Cell:
    return Cell(with_interval(estimate, decimals, signed=True), estimate)


def ratio_cell(estimate: Content) -> Cell:
    sized = estimate if estimate["value"] != 0 else {**estimate, "value": estimate["high"]}
    return Cell(with_interval(estimate, decimals_for(sized), neutral=1), estimate)
