"""What a result says, as labelled sentences. They read result.json's content alone, so saved results print too."""

from collections.abc import Mapping

from logged_bandits.base.formats import Content
from logged_bandits.base.wording import printable
from logged_bandits.report.adjustments import adjustments, conditions, missing_outcomes
from logged_bandits.report.words import (
    Statement,
    decimals_for,
    in_families,
    listed,
    number,
    outcome,
    percent,
    shares,
    with_interval,
)

VERDICTS = {
    "better": "better",
    "worse": "worse",
    "not_shown": "no gain shown",
    "unsupported": "log cannot tell",
    None: "none",
}
_BLOCKING = {"no_overlap", "determines_action", "propensity_mismatch", "constant_outcome"}


def headline(result: Content) -> Statement:
    heads = {
        "learn": _learning_verdict,
        "evaluate": _evaluation_verdict,
        "effects": _heterogeneity,
        "diagnose": _fitness,
    }
    if reason := _common_obstacle(result):
        doubt = " Do not rely on the figures below." if result["command"] != "diagnose" else ""
        return "Verdict", f"No verdict: {printable(reason)}.{doubt}"
    return "Differences" if result["command"] == "effects" else "Verdict", heads[result["command"]](
        result
    ) + conditions(result)


def statements(result: Content) -> list[Statement]:
    """What follows the headline, down to the features."""
    bodies = {"learn": _learning, "evaluate": _evaluation, "effects": _effects, "diagnose": _diagnosis}
    features = (
        f"Assumed to be known before the action: {listed(in_families(result['features']))}."
        if result["features"]
        else "None."
    )
    body = bodies[result["command"]](result)
    return [*body, *missing_outcomes(result), *adjustments(result), *_size(result), ("Features", features)]


def _common_obstacle(result: Content) -> str | None:
    """Why the result as a whole has no verdict. Results of the first release have a reason only for each policy."""
    if result["command"] != "evaluate":
        return result.get("no_verdict_reason")
    reasons = [policy["no_verdict_reason"] for policy in result["policies"]]
    return reasons[0] if all(reasons) else None


def is_limited(result: Content) -> bool:
    spending = result["spending"]
    return bool(spending and (spending["budget"] is not None or spending["capacities"]))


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
    elif result["command"] != "diagnose":
        text += " Every row was then streamed, and scored by models that were not fitted on it."
    return [("Size", text)]


def _learning(result: Content) -> list[Statement]:
    decimals = decimals_for(result["gain"])
    practice = number(result["current_practice"]["value"], decimals)
    gain = with_interval(result["gain"], decimals, signed=True)
    return [
        ("Policy", _what_to_do(result)),
        ("Worth", f"{outcome(result)}: {with_interval(result['value'], decimals)}, against {practice} now."),
        ("Gain", f"{gain} over current practice. {_against_best_action(result, decimals)}"),
        *_spending(result),
        *_hidden_bias(result, {"the gain": result["sensitivity"]}),
        ("Evidence", _learning_evidence(result)),
        *_training(result["settings"]),
    ]


def _evaluation_verdict(result: Content) -> str:
    verdicts = [policy["verdict"] for policy in result["policies"]]
    better = [policy["name"] for policy in result["policies"] if policy["verdict"] == "better"]
    if better:
        return (
            f"Better than current practice: {listed(better[:4])}{f' and {len(better) - 4} more' * (len(better) > 4)}."
        )
    plain = {"unsupported": "This log cannot tell.", "worse": "Worse than current practice."}
    return plain.get(verdicts[0] if len(set(verdicts)) == 1 else "", "No improvement on current practice is shown.")


def _evaluation(result: Content) -> list[Statement]:
    policies = result["policies"]
    together = " The gains' intervals hold for all the policies at once." if len(policies) > 1 else ""
    said = _common_obstacle(result)
    reasons = dict.fromkeys(policy["no_verdict_reason"] for policy in policies if policy["no_verdict_reason"])
    return [
        ("Value", f"{outcome(result)}, by the {result['estimator']} estimator on {result['rows']:,} rows.{together}"),
        *(("No verdict", f"{reason[0].upper()}{reason[1:]}.") for reason in reasons if reason != said),
        *_hidden_bias(result, {f"the gain of {printable(one['name'])}": one["sensitivity"] for one in policies}),
    ]


def _effects(result: Content) -> list[Statement]:
    thin = [label for label, share in result["unsupported_shares"].items() if share > 0.05]
    evidence = (
        f"Averages use all {result['rows']:,} rows. The model of each case ({result['method']}) was fitted on "
        f"{result['training_rows']:,}, tested on {result['holdout_rows']:,} others, and "
        f"{'then refitted on all rows' if result['refit'] else 'saved as tested'}."
    )
    if (slope := result["calibration"]["slope"])["value"] is not None:
        evidence += f" Its calibration slope is {with_interval(slope, 2)}, where 0 is noise and 1 is calibrated."
    cannot_tell = f"This log cannot tell for {listed(thin)}: too many cases lack one of the two actions."
    return [
        ("Effect", f"{outcome(result)} under the action, minus that under {printable(result['reference'])}."),
        *([("Unsupported", cannot_tell)] if thin else []),
        *_hidden_bias(
            result, {f"the effect of {printable(label)}": one for label, one in result["sensitivity"].items()}
        ),
        ("Evidence", evidence),
    ]


def _heterogeneity(result: Content) -> str:
    if not result["calibration"]["heterogeneity_shown"]:
        return "No heterogeneity shown: rely on the average effects, not on differences between cases."
    leading = [name for name, share in result["drivers"].items() if share >= 0.1][:3] or list(result["drivers"])[:1]
    return f"Effects differ between cases, mostly with {listed(leading)}."


def _fitness(result: Content) -> str:
    if any(warning["code"] in _BLOCKING for warning in result["warnings"]):
        return "This log can answer only some questions, if any. Read the warnings."
    return "This log can compare its actions" + (
        ", with the cautions in the warnings." if result["warnings"] else ". No check raised an alarm."
    )


def _diagnosis(result: Content) -> list[Statement]:
    checks = result["diagnostics"]
    lines = [
        (
            "Overlap",
            f"{percent(checks['overlap']['comparable_share'])} of cases have support for every action open to them.",
        )
    ]
    if checks["balance"]:
        name, worst = max(checks["balance"].items(), key=lambda pair: pair[1]["before"])
        after = max(one["after"] for one in checks["balance"].values())
        text = f"The actions' cases differ by up to {worst['before']:.2f} standard deviations, in {printable(name)}"
        lines.append(("Balance", f"{text}; after weighting, by up to {after:.2f} in any feature."))
    if (gain := checks["detectable_gain"]) is not None:
        text = f"A gain of about {gain:.2g} in {printable(result['outcome'])} would be detected four times in five"
        lines.append(("Power", f"{text}, or {gain / 0.3**0.5:.2g} on the 30% of rows that `learn` holds out."))
    return lines


def _learning_verdict(result: Content) -> str:
    if result["verdict"] == "better":
        return "Better than current practice."
    if result["verdict"] == "unsupported":
        return (
            f"This log cannot tell: for {percent(result['unsupported_share'])} of cases the policy takes an action "
            "that such cases practically never got. Try it on a few before relying on it."
        )
    if result["gain"]["high"] is not None and result["gain"]["high"] < 0:
        return "No improvement shown: this policy did worse than current practice. Do not use it."
    return "No improvement shown. This log gives no reason to leave current practice for this policy."


def _what_to_do(result: Content) -> str:
    text = _choice(result)
    if result["decide_on"] is not None:
        text += f" It reads only {listed(result['decide_on'])}."
    if result["mixes_actions"]:
        text += " To meet the limits, a seeded draw decides between cases that tie."
    return text


def _choice(result: Content) -> str:
    if result["deferred_share"]:
        left = f"Leave {percent(result['deferred_share'])} of cases to current practice: "
        left += "the log is too thin there, or the gain too small."
        return left if result["deferred_share"] == 1 else f"{left} Choose {shares(result['action_shares'])}."
    if result["method"] != "constant":
        return f"Choose case by case (method: {result['method']}): {shares(result['action_shares'])}."
    best = printable(result["best_action"])
    if result["action_shares"][result["best_action"]] < 1 - 1e-9:
        return f"Choose {best} wherever it is available, else the next best: {shares(result['action_shares'])}."
    return f"Choose {best} for every case."


def _against_best_action(result: Content, decimals: int) -> str:
    if result["method"] == "constant":
        return "No case-by-case rule beat this one action on the training rows."
    gain = result["gain_over_best_action"]
    doubt = "" if gain["low"] is not None and gain["low"] > 0 else ", so tailoring is not shown to pay"
    best = printable(result["best_action"])
    if is_limited(result):
        return f"{with_interval(gain, decimals, signed=True)} over spending the same limits without targeting{doubt}."
    return f"{with_interval(gain, decimals, signed=True)} over {best} for all, the best single action{doubt}."


def _spending(result: Content) -> list[Statement]:
    spending = result["spending"]
    lines: list[Statement] = []
    if spending is None:
        return lines
    if net := result["net_gain"]:
        shown = "a net gain" if net["low"] is not None and net["low"] > 0 else "no net gain shown"
        text = f"{with_interval(net, decimals_for(net), signed=True)} a case after costs, "
        text += f"with a unit of outcome worth {spending['outcome_worth']:g}: {shown}."
        lines.append(("Net gain", text))
    parts = []
    if spending["costs"]:
        decimals = decimals_for(spending["current_practice"])
        budget = "" if spending["budget"] is None else f" of a budget of {spending['budget']:g}"
        now = number(spending["current_practice"]["value"], decimals)
        parts.append(f"{number(spending['per_case']['value'], decimals)} a case{budget}, against {now} now")
    parts += [
        f"{printable(label)} for {spending['shares'][label]['value']:.1%} (at most {limit:.1%})"
        for label, limit in spending["capacities"].items()
    ]
    return [*lines, ("Spending", f"On the held-out rows: {'; '.join(parts)}.")]


def _hidden_bias(result: Content, findings: Mapping[str, Content | None]) -> list[Statement]:
    """One sentence for each finding that there is something to lose of."""
    shown = [(name, one) for name, one in findings.items() if one and one["breakdown_gamma_of_limit"] > 1]
    sentences = [
        f"To erase {name}, something unrecorded would have to change the odds of an action "
        f"{_times(one['breakdown_gamma'])}; {_times(one['breakdown_gamma_of_limit'])} to bring its interval to zero."
        for name, one in shown[:3]
    ]
    if sentences and result["yardstick"] and result["yardstick"][0]["gamma"] > 1:
        strongest = result["yardstick"][0]
        name = printable(strongest["feature"])
        sentences.append(f"The strongest feature, {name}, changes them about {strongest['gamma']:.1f}-fold.")
    return [("Hidden bias", " ".join(sentences))] if sentences else []


def _times(gamma: float) -> str:
    return "over 20-fold" if gamma >= 20 else f"{gamma:.2f}-fold"


def _learning_evidence(result: Content) -> str:
    text = (
        f"Learned on {result['training_rows']:,} rows and tested once on {result['holdout_rows']:,} others; "
        "ranges are 95% intervals. "
    )
    if not result["refit"]:
        return text + "The saved policy is the tested one."
    agreement = percent(result["refit_agreement"])
    return text + f"The saved policy was then refitted on all rows, and agrees with the tested one on {agreement}."


def _training(settings: Content) -> list[Statement]:
    if "objective" not in settings or "lambda" not in settings:
        return []
    text = f"Objective: {settings['objective']}; lambda {settings['lambda']:.3g}"
    text += ": validation switched the adversary off." if settings.get("adversary_switched_off") else "."
    if "divergence_before" in settings:
        before = settings["divergence_before"]
        after = settings["divergence_after"]
        text += f" Divergence from a trial: {before:.2f} in the features, {after:.2f} in the representation."
    return [("Training", text)]
