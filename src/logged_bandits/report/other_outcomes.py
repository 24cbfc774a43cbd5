"""The outcomes beside the main one, such as harms, and the limits on them."""

from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable
from logged_bandits.report.tables import Cell, Table, change_cell, value_cell
from logged_bandits.report.words import Statement, baseline, decimals_for, listed, sign_shown


def limits_on(result: Content) -> list[tuple[str, str, int, float]]:
    """Each limit's column, its words, 1 if it is an upper one or else -1, and its bound."""
    return [
        (column, f"at {word} {bound:g}", sign, bound)
        for word, sign in (("most", 1), ("least", -1))
        for column, bound in result[f"at_{word}"].items()
    ]


def limits_in_headline(result: Content) -> str:
    if not (limits := limits_on(result)):
        return ""
    unshown = dict.fromkeys(column for column, *_ in limits if not result["other_outcomes"][column]["limit_shown"])
    if unshown:
        return f" The limit on {listed(unshown)} is not shown to hold."
    return f" The limit on {listed(dict.fromkeys(column for column, *_ in limits))} is shown to hold."


def broken_by_baseline(result: Content) -> list[str]:
    """Clauses about the limits that the baseline does not keep to, and on which the policy is shown to do better."""
    clauses = []
    for column, words, sign, bound in limits_on(result):
        found = result["other_outcomes"][column]
        value, change = found["value"]["value"], found["change"]["value"]
        if value is None or change is None or sign_shown(found["change"]) != -sign:
            continue
        if sign * float(f"{value - change:.3g}") > sign * bound:
            clauses.append(f"has a mean {printable(column)} of {value - change:.3g}, and the limit is {words}")
    return clauses


def limit_statements(result: Content) -> list[Statement]:
    found = [result["other_outcomes"][column] for column, *_ in limits_on(result)]
    if all(one["limit_shown"] or one["value"]["high"] is None for one in found):
        return []
    text = (
        "A limit is shown to hold only if the whole interval is within it. The policy aims at the limit itself, so "
        "ask for a tighter limit than the one that you need to show."
    )
    return [("Limits", text)]


def other_outcome_table(result: Content) -> Table | None:
    build = {"learn": _of_learning, "evaluate": _of_evaluation, "effects": _of_effects}.get(result["command"])
    table = build(result) if build else []
    return table if len(table) > 1 else None


def _of_learning(result: Content) -> Table:
    limits = limits_on(result)
    rows: list[list[str | Cell]] = [["Other outcome", "Under the policy", f"Change from {baseline(result)}", "Limit"]]
    for name, one in _of_policy(result, result).items():
        limit = " and ".join(words for column, words, *_ in limits if column == name)
        shown = limit and f"{limit}: {'shown' if one['limit_shown'] else 'not shown'}"
        rows.append([name, *_cells(one["value"], one["change"]), shown])
    return rows if limits else [row[:-1] for row in rows]


def _of_evaluation(result: Content) -> Table:
    rows: list[list[str | Cell]] = [["Other outcome", "Policy", "Value", f"Change from {baseline(result)}"]]
    found = {policy["name"]: _of_policy(result, policy) for policy in result["policies"]}
    for name in next(iter(found.values())):
        rows += [[name, policy, *_cells(one[name]["value"], one[name]["change"])] for policy, one in found.items()]
    return rows


def _of_effects(result: Content) -> Table:
    found = result["outcome_words"].derived_effects() | result["other_effects"]
    rows: list[list[str | Cell]] = [["Other outcome", result["action"], "Value", "ATE"]]
    for name, one in found.items():
        effects = one["average_effects"]
        decimals = decimals_for(next(iter(effects.values())))
        rows += [
            [name, label, *_cells(value, effects.get(label), decimals)] for label, value in one["action_values"].items()
        ]
    return rows


def _of_policy(result: Content, policy: Content) -> dict[str, Content]:
    return result["outcome_words"].derived_of_policy(policy) | policy["other_outcomes"]


def _cells(value: Content, change: Content | None, decimals: int | None = None) -> list[str | Cell]:
    decimals = decimals_for(value) if decimals is None else decimals
    return [value_cell(value, decimals), "" if change is None else change_cell(change, decimals)]
