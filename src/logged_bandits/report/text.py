"""A result in a few plain lines, for a terminal."""

import shlex
import textwrap
from collections.abc import Sequence

from logged_bandits.base.formats import RESULT_FORMAT, Content
from logged_bandits.base.wording import printable
from logged_bandits.report import doses, items, log_tables, tables
from logged_bandits.report.adjustments import assumption
from logged_bandits.report.other_outcomes import other_outcome_table
from logged_bandits.report.sentences import headline, statements
from logged_bandits.report.words import (
    columns,
    fallback_rule,
    fine_percent,
    mean_amount,
    paragraph,
    percent,
    shares,
    signed_interval,
)


def summary(result: Content) -> str:
    """`result` is result.json's content, from this or an earlier release."""
    result = RESULT_FORMAT.upgraded(result)
    *body, features = (paragraph(*statement) for statement in statements(result))
    if result.get("rules"):
        body.insert(1, textwrap.indent(result["rules"], " " * 13))
    shown = filter(None, [*_tables(result), other_outcome_table(result)])
    if printed := [columns([list(map(tables.text_of, row)) for row in table]) for table in shown]:
        body = ["", *(f"{table}\n" for table in printed), *body]
    return "\n".join([paragraph(*headline(result)), *body, paragraph("Assumes", assumption(result)), features])


def predict_summary(done: Content) -> str:
    written = f"Wrote {done['rows']:,} decisions to {printable(done['out'])}"
    given = shares(
        done["action_shares"] | {"current practice": done["deferred_share"]}, count=done["recommended_items"]
    )
    text = f"{written}: {given}." if given else f"{written}."
    if done["mean_dose"] is not None:
        text += f" The mean amount is {mean_amount(done['mean_dose'])}."
    if done["prices_raised"]:
        text += " The policy's prices were raised, so that its limits hold on these cases."
    if done["unit"] is not None:
        command = shlex.join(map(printable, ["logged-bandits", "learn", done["out"], *done["log_options"]]))
        text += (
            f"\nAct on chosen_action, which explores for {fine_percent(done['explored_share'])} of cases. "
            "With the outcomes added, the file is the next log:"
            f"\n  {command}"
        )
    if done["new_item_share"] is not None:
        share = percent(done["new_item_share"])
        text += f"\nNew items, which the policy never learned from, come first for {share} of cases."
    return text + (f"\n{items.shortlisting(done['shortlist'])}" if done["shortlist"] else "")


def rules_text(leaves: Sequence[Content], fallback_order: Sequence[str] | None, allowed_prefix: str | None) -> str:
    """One rule a leaf, with its share of the held-out cases and its gain on them."""
    rules = [
        f"If {leaf['condition']}: {printable(leaf['action'])}\n"
        f"    {percent(leaf['share'])} of cases; held-out gain {signed_interval(leaf['gain'])}"
        for leaf in leaves
    ]
    if fallback_order:
        rules.append(fallback_rule(fallback_order, allowed_prefix))
    return "\n".join(rules)


def _tables(result: Content) -> list[tables.Table]:
    grouped = result.get("by") is not None
    if result["command"] == "plan":
        return []
    if result["command"] == "diagnose":
        return [log_tables.leading_items(result) if result.get("catalogue") else log_tables.actions(result)]
    if "dose_curve" in result:
        return doses.summary_tables(result)
    if result["command"] == "effects":
        averages = [tables.action_effects(result), tables.population_effects(result)]
        return [*averages, tables.group_effects(result)] if grouped else averages
    by_group = [tables.group_gains(result, one) for one in result.get("policies", [result]) if grouped]
    return by_group if result["command"] == "learn" else [tables.policies(result), *by_group]
