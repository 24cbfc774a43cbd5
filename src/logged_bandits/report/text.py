"""A result in a few plain lines, for a terminal."""

import textwrap
from collections.abc import Sequence

from logged_bandits.base.formats import RESULT_FORMAT, Content
from logged_bandits.base.wording import printable
from logged_bandits.report.adjustments import assumption
from logged_bandits.report.sentences import VERDICTS, headline, statements
from logged_bandits.report.words import columns, decimals_for, number, paragraph, percent, shares, with_interval


def summary(result: Content) -> str:
    """`result` is result.json's content, from this or an earlier release."""
    result = RESULT_FORMAT.upgraded(result)
    *body, features = (paragraph(*statement) for statement in statements(result))
    if result["command"] != "learn":
        tables = {"evaluate": _policies, "effects": _effects, "diagnose": _actions}[result["command"]](result)
        body = ["", *(f"{columns(rows)}\n" for rows in tables), *body]
    elif result["rules"]:
        body.insert(1, textwrap.indent(result["rules"], " " * 13))
    return "\n".join([paragraph(*headline(result)), *body, paragraph("Assumes", assumption(result)), features])


def predict_summary(done: Content) -> str:
    written = f"Wrote {done['rows']:,} decisions to {printable(done['out'])}"
    given = shares(done["action_shares"] | {"current practice": done["deferred_share"]})
    return f"{written}: {given}." if given else f"{written}."


def rules_text(leaves: Sequence[Content]) -> str:
    """One rule a leaf, with its share of the held-out cases and its gain on them."""
    return "\n".join(
        f"If {leaf['condition']}: {printable(leaf['action'])}\n"
        f"    {percent(leaf['share'])} of cases; "
        f"held-out gain {with_interval(leaf['gain'], decimals_for(leaf['gain']), signed=True)}"
        for leaf in leaves
    )


def _policies(result: Content) -> list[list[list[str]]]:
    decimals = decimals_for(result["current_practice"])
    rows = [["Policy", "Value (95% interval)", "Gain over current practice", "Verdict"]]
    rows.append(["current practice", with_interval(result["current_practice"], decimals), "", ""])
    for policy in result["policies"]:
        value = with_interval(policy["value"], decimals)
        gain = with_interval(policy["gain"], decimals, signed=True)
        rows.append([printable(policy["name"]), value, gain, VERDICTS[policy["verdict"]]])
        others = [(name, value) for name, value in policy["estimators"].items() if name != result["estimator"]]
        rows += [[f"  by {name}", with_interval(value, decimals), "", ""] for name, value in others]
    return [rows]


def _effects(result: Content) -> list[list[list[str]]]:
    decimals = decimals_for(next(iter(result["average_effects"].values())))
    averages = [["Action", "Average effect (95% interval)", "On those who got it"]]
    for label, effect in result["average_effects"].items():
        both = effect, result["effects_on_treated"][label]
        averages.append([printable(label), *(with_interval(one, decimals, signed=True) for one in both)])
    groups = [[printable(result["by"]), "Rows", *map(printable, result["average_effects"])]]
    for group in result["effects_by"]:
        effects = (with_interval(one, decimals, signed=True) for one in group["effects"].values())
        groups.append([printable(group["group"]), f"{group['rows']:,}", *effects])
    return [averages] if result["by"] is None else [averages, groups]


def _actions(result: Content) -> list[list[list[str]]]:
    checks = result["diagnostics"]
    decimals = decimals_for(result["current_practice"])
    rows = [["Action", "Rows", "Effective", "Unsupported", "Plain average", "Adjusted"]]
    for label, one in checks["overlap"]["actions"].items():
        means = (number(mean, decimals) for mean in checks["action_means"][label].values())
        rows.append(
            [
                printable(label),
                f"{one['rows']:,}",
                number(one["effective_rows"], 0),
                percent(one["unsupported_share"]),
                *means,
            ]
        )
    return [rows]
