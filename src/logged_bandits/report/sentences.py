"""What a result says, as labelled sentences. They read result.json's content alone, so saved results print too."""

from logged_bandits.base.formats import Content
from logged_bandits.base.wording import printable
from logged_bandits.report import doses, items
from logged_bandits.report.adjustments import adjustments, conditions, missing_outcomes
from logged_bandits.report.effect_sentences import effect_headline, effect_statements
from logged_bandits.report.follow_up import follow_up_statements
from logged_bandits.report.groups import group_statements, in_headline
from logged_bandits.report.hidden_bias import hidden_bias
from logged_bandits.report.learning_sentences import learning_headline, learning_statements
from logged_bandits.report.plan_sentences import plan_headline, plan_statements
from logged_bandits.report.words import Statement, baseline, in_families, listed, outcome, percent, the_outcome

_BLOCKING = {
    "no_overlap",
    "determines_action",
    "propensity_mismatch",
    "constant_outcome",
    "looks_censored",
}


def headline(result: Content) -> Statement:
    if result["command"] == "plan":
        return plan_headline(result)
    heads = {
        "learn": learning_headline,
        "evaluate": _evaluation_verdict,
        "effects": doses.curve_headline if result.get("doses") else effect_headline,
        "diagnose": _fitness,
    }
    if reason := _common_obstacle(result):
        doubt = " Do not rely on the figures below." if result["command"] != "diagnose" else ""
        return "Verdict", f"No verdict: {printable(reason)}.{doubt}"
    text = heads[result["command"]](result) + in_headline(result) + conditions(result)
    return "Finding" if result["command"] == "effects" else "Verdict", text


def statements(result: Content) -> list[Statement]:
    """What follows the headline, down to the features."""
    bodies = {
        "learn": learning_statements,
        "evaluate": _evaluation,
        "effects": doses.curve_statements if result.get("doses") else effect_statements,
        "diagnose": _diagnosis,
        "plan": plan_statements,
    }
    features = (
        f"Assumed to be known before the action: {listed(in_families(result['features']))}."
        if result["features"]
        else "None."
    )
    body = [*bodies[result["command"]](result), *group_statements(result), *items.catalogue_statements(result)]
    return [
        *body,
        *doses.dose_statements(result),
        *follow_up_statements(result),
        *missing_outcomes(result),
        *adjustments(result),
        *_size(result),
        ("Features", features),
    ]


def _common_obstacle(result: Content) -> str | None:
    """Why the result as a whole has no verdict. Results of the first release have a reason only for each policy."""
    if result["command"] != "evaluate":
        return result.get("no_verdict_reason")
    reasons = [policy["no_verdict_reason"] for policy in result["policies"]]
    return reasons[0] if all(reasons) else None


def _size(result: Content) -> list[Statement]:
    """How a streamed log's rows were used."""
    sample = result["sample_rows"]
    rows = f"{result['rows']:,} rows"
    if sample is None:
        return []
    if not sample:
        text = f"All {rows} were streamed. No model had to be fitted, so no feature was examined; `diagnose` does that."
        return [("Size", text)]
    text = f"Of {rows}, a random sample of {sample:,} was held in memory, for the models and the checks of the log."
    if result["command"] == "learn":
        unused = result["rows"] - result["training_rows"] - result["holdout_rows"]
        text += " The held-out rows were streamed."
        if unused:
            text += f" {unused:,} others could serve as no evidence, being too early or in a training cluster."
    elif result["command"] not in ("diagnose", "plan"):
        text += " Every row was then streamed, and scored by models that were not fitted on it."
    return [("Size", text)]


def _evaluation_verdict(result: Content) -> str:
    verdicts = [policy["verdict"] for policy in result["policies"]]
    against = baseline(result)
    if better := [policy["name"] for policy in result["policies"] if policy["verdict"] == "better"]:
        return f"Better than {against}: {listed(better, 4)}."
    plain = {"unsupported": "This log cannot tell.", "worse": f"Worse than {against}."}
    return plain.get(verdicts[0] if len(set(verdicts)) == 1 else "", f"No improvement on {against} is shown.")


def _evaluation(result: Content) -> list[Statement]:
    policies = result["policies"]
    together = " The gains' intervals hold for all the policies at once." if len(policies) > 1 else ""
    said = _common_obstacle(result)
    rows = result["rows"] - (result.get("baseline") or {}).get("left_out_rows", 0)
    reasons = dict.fromkeys(policy["no_verdict_reason"] for policy in policies if policy["no_verdict_reason"])
    return [
        ("Value", f"{outcome(result)}, by the {result['estimator']} estimator on {rows:,} rows.{together}"),
        *(("No verdict", f"{reason[0].upper()}{reason[1:]}.") for reason in reasons if reason != said),
        *items.new_item_statements(result),
        *hidden_bias(result, {f"the gain of {printable(one['name'])}": one["sensitivity"] for one in policies}),
    ]


def _fitness(result: Content) -> str:
    unfollowed = max((result["diagnostics"].get("unfollowed_shares") or {}).values(), default=0)
    if unfollowed > 0.05 or any(warning["code"] in _BLOCKING for warning in result["warnings"]):
        return "This log can answer only some questions, if any. Read the warnings."
    return "This log can compare its actions" + (
        ", with the cautions in the warnings." if result["warnings"] else ". No check raised an alarm."
    )


def _diagnosis(result: Content) -> list[Statement]:
    checks = result["diagnostics"]
    if result.get("catalogue"):
        overlap = items.overlap(result)
    else:
        every = "band of doses" if result.get("doses") else "action open to them"
        overlap = f"{percent(checks['overlap']['comparable_share'])} of cases have support for every {every}."
    lines = [("Overlap", overlap)]
    if balance := checks.get("balance"):
        before, after = (max(balance, key=lambda name: balance[name][when]) for when in ("before", "after"))
        text = (
            f"The largest standardised difference between two actions' cases is {balance[before]['before']:.2f}, in "
            f"{printable(before)}. After weighting, it is {balance[after]['after']:.2f}, in {printable(after)}."
        )
        lines.append(("Balance", text))
    if (gain := checks["detectable_gain"]) is not None:
        what = the_outcome(result) if result.get("follow_up") else printable(result["outcome"])
        text = f"A gain of about {gain:.2g} in {what} would be detected four times in five"
        lines.append(("Power", f"{text}, or {gain / 0.8**0.5:.2g} on the 80% of rows that `learn` tests forward on."))
    return lines
