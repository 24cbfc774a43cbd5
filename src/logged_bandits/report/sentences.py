"""What the results of `evaluate` and `diagnose` say."""

from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable
from logged_bandits.report.adjustments import sensitivity
from logged_bandits.report.words import Statement, baseline, listed, outcome, the_outcome

_BLOCKING = {
    "no_overlap",
    "determines_action",
    "propensity_mismatch",
    "constant_outcome",
    "looks_censored",
}
_ESTIMATORS = {
    "dr": "doubly robust (AIPW)",
    "sndr": "self-normalised doubly robust",
    "ips": "inverse propensity (IPS)",
    "snips": "self-normalised inverse propensity (SNIPS)",
    "dm": "direct (outcome model)",
}


def common_obstacle(result: Content) -> str | None:
    """Why the result as a whole has no verdict."""
    if result["command"] != "evaluate":
        return result["no_verdict_reason"]
    reasons = [policy["no_verdict_reason"] for policy in result["policies"]]
    return reasons[0] if all(reasons) else None


def policy_obstacles(result: Content) -> list[Statement]:
    """Why single policies have no verdict, unless the headline says it."""
    reasons = dict.fromkeys(filter(None, (policy["no_verdict_reason"] for policy in result["policies"])))
    said = common_obstacle(result)
    return [("No verdict", f"{printable(one[0].upper() + one[1:])}.") for one in reasons if one != said]


def evaluation_headline(result: Content) -> str:
    verdicts = [policy["verdict"] for policy in result["policies"]]
    against = baseline(result)
    if better := [policy["name"] for policy in result["policies"] if policy["verdict"] == "better"]:
        return f"Better than {against}: {listed(better, 4)}."
    plain = {"unsupported": "This log cannot tell.", "worse": f"Worse than {against}."}
    return plain.get(verdicts[0] if len(set(verdicts)) == 1 else "", f"No improvement on {against} is shown.")


def evaluation_statements(result: Content) -> list[Statement]:
    policies = result["policies"]
    together = " The gains' intervals are simultaneous: they hold for all the policies at once." * (len(policies) > 1)
    rows = result["rows"] - (result["baseline"] or {}).get("left_out_rows", 0)
    estimator = _ESTIMATORS.get(result["estimator"], result["estimator"])
    better = f"A gain above 0 is {'a fall in the outcome' if result['minimize'] else 'an improvement'}."
    return [
        (
            "Value",
            f"{outcome(result)} under each policy, by the {estimator} estimator on {rows:,} rows. {better}{together}",
        ),
        *policy_obstacles(result),
        *result["space_words"].policy_statements(),
        *sensitivity(result, {f"the gain of {printable(one['name'])}": one["sensitivity"] for one in policies}),
    ]


def diagnosis_headline(result: Content) -> str:
    unobservable = max((result["diagnostics"].get("unfollowed_shares") or {}).values(), default=0)
    if unobservable > 0.05 or any(warning["code"] in _BLOCKING for warning in result["warnings"]):
        return "This log can answer only some questions, if any. Read the warnings."
    if any(warning["level"] == "warning" for warning in result["warnings"]):
        return "This log can compare its actions, with the cautions in the warnings."
    return "This log can compare its actions. No check raised a warning."


def diagnosis_statements(result: Content) -> list[Statement]:
    checks = result["diagnostics"]
    lines = [("Overlap", result["space_words"].overlap())]
    if balance := checks.get("balance"):
        before, after = (max(balance, key=lambda name: balance[name][when]) for when in ("before", "after"))
        text = (
            f"The largest standardised mean difference (SMD) between two actions is {balance[before]['before']:.2f}, "
            f"in {printable(before)}. After inverse propensity weighting it is {balance[after]['after']:.2f}, in "
            f"{printable(after)}."
        )
        lines.append(("Balance", text))
    if (gain := checks["detectable_gain"]) is not None:
        text = f"This log has 80% power to detect a gain of about {gain:.2g} in {the_outcome(result)}."
        lines.append(("Power", f"{text} `learn` tests on 80% of the rows, so it needs {gain / 0.8**0.5:.2g}."))
    return lines
