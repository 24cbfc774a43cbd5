"""What a result says of its ratios of risks and of hazards, its median times, and its E-values."""

from logged_bandits.base.stored import Content
from logged_bandits.report.kind_words import Cite
from logged_bandits.report.tables import Cell, Table, ratio_cell, value_cell
from logged_bandits.report.words import Statement, decimals_for, number, the_action

_MOST_IN_WORDS = 3


def figure_table(result: Content) -> Table:
    medians = result["median_times"]
    has_medians = any(one["value"] is not None for one in medians.values())
    rows: list[list[str | Cell]] = [[result["action"], "Risk ratio of the event", "Hazard ratio"]]
    rows[0] += [f"Median {result['outcome']}"] * has_medians
    for label in result["actions"]:
        ratios = (result[key].get(label) for key in ("risk_ratios", "hazard_ratios"))
        rows.append([label, *("" if one is None else ratio_cell(one) for one in ratios)])
        rows[-1] += [_median(medians.get(label))] * has_medians
    return rows if has_medians else [row for row in rows if row[1]]


def _median(median: Content | None) -> str | Cell:
    if median is None or median["value"] is None:
        return "" if median is None else "not reached"
    if median["low"] is not None and median["high"] is None:
        decimals = decimals_for({**median, "std_error": (median["value"] - median["low"]) / 2})
        return f"{number(median['value'], decimals)} ({number(median['low'], decimals)} or more)"
    return value_cell(median, decimals_for(median))


def statements(result: Content) -> list[Statement]:
    if not result.get("risk_ratios"):
        return []
    found = [
        (
            "Hazard ratio",
            f"The {_hazard_ratio(result)} compares the adjusted survival curves. It averages over time up to the "
            "horizon, so it does not assume proportional hazards.",
        )
    ]
    shown = [
        label for label, one in result["e_values_of_limits"].items() if (one or 1) > 1 and result["e_values"][label]
    ]
    if shown and result["propensities"] == "estimated" and not result["randomised"]:
        values = "; ".join(
            f"{result['e_values'][label]:.2f} for {the_action(result, label)} "
            f"({result['e_values_of_limits'][label]:.2f} for the interval to reach 1)"
            for label in shown[:_MOST_IN_WORDS]
        )
        text = (
            f"{values}. To explain the effect away, an unmeasured confounder would need risk ratios that large with "
            "both the action and the event."
        )
        found.append(("E-value", text))
    return found


def _hazard_ratio(result: Content) -> str:
    return (
        "marginal subdistribution hazard ratio" if result["follow_up"]["competing_labels"] else "marginal hazard ratio"
    )


def methods(result: Content, cite: Cite) -> list[str]:
    if not result.get("risk_ratios"):
        return []
    return [
        f"The {_hazard_ratio(result)} is the Mantel-Haenszel ratio between the adjusted curves, and averages over time "
        f"up to the horizon. Median times are from the same curves, and E-values from the risk ratio{cite('e-value')}."
    ]
