"""A result in a few plain lines, for a terminal."""

import textwrap
from collections.abc import Sequence

from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable
from logged_bandits.report import tables
from logged_bandits.report.adjustments import assumption
from logged_bandits.report.other_outcomes import other_outcome_table
from logged_bandits.report.questions import headline, notes, statements
from logged_bandits.report.words import INDENT, columns, fallback_rule, paragraph, percent, signed_interval


def summary(result: Content) -> str:
    """The summary of a result that has been through `described`."""
    *body, features = (paragraph(*statement) for statement in statements(result))
    if result.get("rules"):
        body.insert(1, textwrap.indent(result["rules"], INDENT))
    shown = filter(
        None, [*result["question"].tables(result), *result["outcome_words"].tables(), other_outcome_table(result)]
    )
    if printed := [columns([list(map(tables.text_of, row)) for row in table]) for table in shown]:
        body = ["", *(f"{table}\n" for table in printed), *body]
    closing = [paragraph("Assumes", assumption(result)), features, *(paragraph(*note) for note in notes(result))]
    return "\n".join([paragraph(*headline(result)), *body, *closing])


def warning_lines(result: Content) -> list[str]:
    return [f"warning: {printable(one['message'])}" for one in result["warnings"] if one.get("level") != "note"]


def rules_text(leaves: Sequence[Content], fallback_order: Sequence[str] | None, allowed_prefix: str | None) -> str:
    """One rule a leaf, with its share of the held-out cases and its gain on them."""
    rules = [
        f"If {leaf['condition']}: {printable(leaf['action'])}\n"
        f"    {percent(leaf['share'])} of cases; held-out gain over the baseline {signed_interval(leaf['gain'])}"
        for leaf in leaves
    ]
    if fallback_order:
        rules.append(fallback_rule(fallback_order, allowed_prefix))
    return "\n".join(rules)
