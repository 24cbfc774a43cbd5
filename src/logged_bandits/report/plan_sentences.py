"""What a result of `plan` says."""

from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable
from logged_bandits.report.adjustments import is_clustered
from logged_bandits.report.words import (
    Statement,
    baseline,
    decimals_for,
    fine_percent,
    in_sentence,
    number,
    the_outcome,
)

_SOURCES = {
    "all rows": "",
    "new rows": " That estimate uses only the rows that the policy was not learned from.",
    "relearned": " The policy was learned from these rows, so the estimate comes from learning it again and testing "
    "it out of sample.",
}


def plan_headline(result: Content) -> str:
    if reason := result["no_verdict_reason"]:
        cure = "" if reason.startswith(("the policy does", "the outcome never")) else " Name a gain with --detect."
        return f"No plan: {printable(reason)}.{cure}"
    gain = result["gain"]
    size = f"{result['detect']:g}" if result["detect"] else number(gain["value"], decimals_for(gain))
    text = f"For 80% power to show a gain of {size} over {baseline(result)}, you need {_rows(result, 'rows_needed')}."
    if not result["detect"] and not gain["low"] > 0:
        text += " The true gain may be 0, and then no log would show it."
    return text


def plan_statements(result: Content) -> list[Statement]:
    lines = []
    if result["gain"]["value"] is not None and result["gain"]["low"] is not None:
        text = (
            f"In this log, the gain of {printable(result['policy'])} in {the_outcome(result)} is "
            f"{in_sentence(result['gain'], signed=True)}.{_SOURCES[result['gain_source']]}"
        )
        if result["rows_needed_at_limit"]["ab_test"]:
            text += f" If the true gain is at that lower limit, you need {_rows(result, 'rows_needed_at_limit')}."
        lines.append(("Gain", text))
    if not result["no_verdict_reason"]:
        clusters = " Whole clusters are randomised, and are taken to be as large as this log's." * is_clustered(result)
        lines.append(
            (
                "A/B test",
                f"Half of the rows follow the policy, and half follow the baseline ({baseline(result)}).{clusters}",
            )
        )
    return [*lines, ("Exploring", _exploring(result))]


def _rows(result: Content, key: str) -> str:
    rows = result[key]
    exploring = (
        "" if rows["exploring"] is None else f", or {rows['exploring']:,} rows if the policy runs with exploration"
    )
    return f"{rows['ab_test']:,} rows in an A/B test{exploring}"


def _exploring(result: Content) -> str:
    cost = result["exploration_cost"]
    sentences = [f"Exploring cannot show the gain: {reason}."] if (reason := result["no_exploring_reason"]) else []
    if cost["value"] is not None and cost["low"] is not None:
        sentences.append(
            f"Exploring for {fine_percent(result['explore'])} of cases costs {in_sentence(cost)} in "
            f"{the_outcome(result)}."
        )
    if not reason and result["against"] is None:
        sentences.append(
            "To compare with current practice in that log, you will need its decisions as a column or a model, for "
            "--against."
        )
    return " ".join(sentences) or "This log cannot tell what exploring would cost."
