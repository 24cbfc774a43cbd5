"""What a result of `plan` says."""

from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable
from logged_bandits.report.adjustments import is_clustered
from logged_bandits.report.words import (
    Statement,
    baseline,
    decimals_for,
    fine_percent,
    number,
    signed_interval,
    the_outcome,
    with_interval,
)

_SOURCES = {
    "all rows": "",
    "new rows": " That is on the rows that it was not learned from.",
    "relearned": " It was learned from these rows, so that is the gain of learning it again in a forward test.",
}


def plan_headline(result: Content) -> str:
    if reason := result["no_verdict_reason"]:
        cure = "" if reason.startswith(("the policy does", "the outcome never")) else " Name a gain with --detect."
        return f"None: {printable(reason)}.{cure}"
    gain = result["gain"]
    size = f"{result['detect']:g}" if result["detect"] else number(gain["value"], decimals_for(gain))
    text = f"For an 80% chance of showing a gain of {size} over {baseline(result)}: {_rows(result, 'rows_needed')}."
    if not result["detect"] and not gain["low"] > 0:
        text += " The true gain may be 0, and then no log would show it."
    return text


def plan_statements(result: Content) -> list[Statement]:
    lines = []
    if result["gain"]["value"] is not None and result["gain"]["low"] is not None:
        text = (
            f"In this log, {printable(result['policy'])} gains {signed_interval(result['gain'])} in "
            f"{the_outcome(result)}.{_SOURCES[result['gain_source']]}"
        )
        if result["rows_needed_at_limit"]["ab_test"]:
            text += f" Its lower limit would need {_rows(result, 'rows_needed_at_limit')}."
        lines.append(("Gain", text))
    if not result["no_verdict_reason"]:
        clusters = " Whole clusters, as large as this log's, go to one side." * is_clustered(result)
        lines.append(("A/B test", f"Half of the rows follow the policy, and half {baseline(result)}.{clusters}"))
    return [*lines, ("Exploring", _exploring(result))]


def _rows(result: Content, key: str) -> str:
    rows = result[key]
    exploring = "" if rows["exploring"] is None else f", or {rows['exploring']:,} by exploring"
    return f"{rows['ab_test']:,} rows in an A/B test{exploring}"


def _exploring(result: Content) -> str:
    cost = result["exploration_cost"]
    sentences = [f"It cannot show the gain: {reason}."] if (reason := result["no_exploring_reason"]) else []
    if cost["value"] is not None and cost["low"] is not None:
        sentences.append(
            f"To leave the policy for {fine_percent(result['explore'])} of cases has a cost of "
            f"{with_interval(cost, decimals_for(cost))} in {the_outcome(result)}."
        )
    if not reason and result["against"] is None:
        sentences.append("To compare in that log, you must be able to give current practice as --against.")
    return " ".join(sentences) or "This log cannot tell what it would cost."
