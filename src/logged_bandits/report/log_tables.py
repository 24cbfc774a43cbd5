"""The tables that describe a log: the flow of its rows, its actions, and its features by action."""

import math

import numpy as np

from logged_bandits.base.stored import Content
from logged_bandits.report.tables import Cell, Table
from logged_bandits.report.words import decimals_for, number, percent

MOST_FEATURES_PLOTTED = 25
_MOST_ACTIONS_LISTED = 12


def row_flow(result: Content) -> Table:
    steps = [("In the log", result["rows"] + result["dropped_rows"])]
    reasons = result["dropped_reasons"]
    steps += [(f"Not scored: {one['reason']}", one["rows"]) for one in reasons if one["rows"]]
    if result["adjusts_missing_outcomes"]:
        steps.append(("Of those, adjusted for as missing at random", sum(result["missing_outcomes"].values())))
    steps.append(("With an action and an outcome", result["rows"]))
    steps += result["outcome_words"].flow()
    if len(result["actions"]) <= _MOST_ACTIONS_LISTED:
        steps += [(f"Got {label}", rows) for label, rows in result["logged_rows"].items()]
    steps += result["space_words"].flow()
    if result["sample_rows"]:
        steps.append(("Sampled for the models and the checks", result["sample_rows"]))
    if left_out := (result["baseline"] or {}).get("left_out_rows"):
        steps.append(("Left out of the comparison, since the baseline was learned from them", left_out))
    if result["test"] == "forward":
        steps.append(("Used for learning only", result["rows"] - result["holdout_rows"]))
        steps.append(("Used for testing, and then for learning", result["holdout_rows"]))
    elif "holdout_rows" in result:
        subject = "policy" if result["command"] == "learn" else "model of each case's effect"
        steps.append((f"Trained the tested {subject}", result["training_rows"]))
        steps.append((f"Tested the {subject}", result["holdout_rows"]))
    return [["Step", "Rows"], *([step, f"{rows:,}"] for step, rows in steps)]


def actions(result: Content) -> Table:
    checks = result["diagnostics"]
    decimals = decimals_for(result["current_practice"])
    rows = [[result["action"], "Rows", "Effective rows", "Unsupported", "Unadjusted mean", "Adjusted mean"]]
    for label, one in checks["overlap"]["actions"].items():
        means = (number(mean, decimals) for mean in checks["action_means"][label].values())
        counts = f"{one['rows']:,}", number(one["effective_rows"], 0)
        rows.append([label, *counts, percent(one["unsupported_share"]), *means])
    return rows


def least_balanced(result: Content) -> list[tuple[str, Content]]:
    """The worst features after weighting, since those can still mislead, and then the worst before it."""
    balance = result["diagnostics"]["balance"]
    after, before = (sorted(balance, key=lambda name: -balance[name][when]) for when in ("after", "before"))
    chosen = list(dict.fromkeys([*after[: MOST_FEATURES_PLOTTED // 2], *before]))[:MOST_FEATURES_PLOTTED]
    return [(name, balance[name]) for name in after if name in chosen]


def balance(result: Content) -> Table:
    rows: list[list[str | Cell]] = [["Feature", "Before weighting", "After"]]
    for name, one in least_balanced(result):
        rows.append([name, *(Cell(f"{one[when]:.2f}", bar=one[when]) for when in ("before", "after"))])
    return rows


def features(result: Content) -> Table:
    """Means with standard deviations, or shares."""
    labels = result["actions"]
    table = [["Feature", *labels, "SMD", *(f"{label}, weighted" for label in labels), "SMD, weighted"]]
    counts = [result["diagnostics"]["overlap"]["actions"][label] for label in labels]
    effective = (f"{one['effective_rows']:,.0f} effective" for one in counts)
    table.append(["Rows", *(f"{one['rows']:,}" for one in counts), "", *effective, ""])
    for row in result["diagnostics"]["feature_table"]["rows"]:
        detail = {"share": f" = {row['level']}", "missing": " is missing"}.get(row["measure"], "")
        cells = [row["feature"] + detail]
        spread = max(one or 0 for one in row["before"]["standard_deviations"].values())
        for found in (row["before"], row["after"]):
            means, deviations = found["means"], found["standard_deviations"]
            cells += [_summary(row["measure"], means[label], deviations[label], spread) for label in labels]
            cells.append("" if found["difference"] is None else f"{found['difference']:.2f}")
        table.append(cells)
    return table


def _summary(measure: str, mean: float | None, deviation: float, spread: float) -> str:
    """`spread` is the row's largest, which sets its decimals."""
    if mean is None:
        return ""
    if measure in ("share", "missing"):
        return f"{mean:z.1%}"
    if measure == "date":
        return f"{np.datetime64(round(mean), 'D')} ({deviation:,.0f} days)"
    decimals = min(max(2 - math.floor(math.log10(spread or abs(mean) or 1)), 0), 12)
    return f"{mean:z,.{decimals}f} ({deviation:,.{decimals}f})"
