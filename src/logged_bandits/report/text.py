"""A result in a few plain lines. It reads result.json's content alone, so saved results print too."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from logged_bandits.report.words import (
    columns,
    decimals_for,
    listed,
    number,
    paragraph,
    percent,
    printable,
    with_interval,
)

Content = Mapping[str, Any]

_VERDICTS = {
    "better": "better",
    "worse": "worse",
    "not_shown": "no gain shown",
    "unsupported": "log cannot tell",
    None: "none",
}
_MOST_ACTIONS_NAMED = 6


def summary(result: Content) -> str:
    return {"learn": _learning, "evaluate": _evaluation, "effects": _effects, "predict": _prediction}[
        result["command"]
    ](result)


def _learning(result: Content) -> str:
    decimals = decimals_for(result["gain"])
    practice = number(result["current_practice"]["value"], decimals)
    gain = with_interval(result["gain"], decimals, signed=True)
    lines = [
        paragraph("Verdict", _learning_verdict(result)),
        paragraph("Policy", _what_to_do(result)),
        *([textwrap.indent(result["rules"], " " * 13)] if result["rules"] else []),
        paragraph("Worth", f"{_outcome(result)}: {with_interval(result['value'], decimals)}, against {practice} now."),
        paragraph("Gain", f"{gain} over current practice. {_against_best_action(result, decimals)}"),
        *_means(result),
        *_hidden_bias(result, {"the gain": result["sensitivity"]}),
        paragraph("Evidence", _learning_evidence(result)),
        *_training(result["settings"]),
        *_assumptions(result),
    ]
    return "\n".join(lines)


def _learning_verdict(result: Content) -> str:
    if result["verdict"] == "better":
        return "Better than current practice."
    if result["verdict"] == "unsupported":
        return (
            f"This log cannot tell: for {percent(result['unsupported_share'])} of cases the policy takes an action "
            "that such cases practically never got. Try it on a few before relying on it."
        )
    if result["gain"]["high"] is not None and result["gain"]["high"] < 0:
        return "No improvement shown: the policy below did worse than current practice. Do not use it."
    return "No improvement shown. This log gives no reason to leave current practice for the policy below."


def _what_to_do(result: Content) -> str:
    text = _choice(result)
    if result["decide_on"] is not None:
        text += f" It reads only {listed(result['decide_on'])}."
    if result["mixes_actions"]:
        text += " To meet the limits, a seeded draw decides between cases that tie."
    return text


def rules_text(leaves: Sequence[Content]) -> str:
    """One rule a leaf, with its share of the held-out cases and its gain on them."""
    return "\n".join(
        f"If {leaf['condition']}: {printable(leaf['action'])}\n"
        f"    {percent(leaf['share'])} of cases; "
        f"held-out gain {with_interval(leaf['gain'], decimals_for(leaf['gain']), signed=True)}"
        for leaf in leaves
    )


def _means(result: Content) -> list[str]:
    spending = result["spending"]
    lines: list[str] = []
    if spending is None:
        return lines
    if net := result["net_gain"]:
        shown = "a net gain" if net["low"] is not None and net["low"] > 0 else "no net gain shown"
        text = f"{with_interval(net, decimals_for(net), signed=True)} a case after costs, "
        text += f"with a unit of outcome worth {spending['outcome_worth']:g}: {shown}."
        lines.append(paragraph("Net gain", text))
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
    return [*lines, paragraph("Spending", f"On the held-out rows: {'; '.join(parts)}.")]


def _hidden_bias(result: Content, findings: Mapping[str, Content | None]) -> list[str]:
    """One sentence for each finding that there is something to lose of."""
    shown = [(name, one) for name, one in findings.items() if one and one["breakdown_gamma_of_limit"] > 1]
    sentences = [
        f"To erase {name}, something unrecorded would have to change the odds of an action "
        f"{_times(one['breakdown_gamma'])}; {_times(one['breakdown_gamma_of_limit'])} to bring its interval to zero."
        for name, one in shown[:3]
    ]
    if sentences and result["yardstick"]:
        strongest = result["yardstick"][0]
        name = printable(strongest["feature"])
        sentences.append(f"The strongest feature, {name}, changes them about {strongest['gamma']:.1f}-fold.")
    return [paragraph("Hidden bias", " ".join(sentences))] if sentences else []


def _times(gamma: float) -> str:
    return "over 20-fold" if gamma >= 20 else f"{gamma:.2f}-fold"


def _choice(result: Content) -> str:
    if result["deferred_share"]:
        left = f"Leave {percent(result['deferred_share'])} of cases to current practice: "
        left += "the log is too thin there, or the gain too small."
        return left if result["deferred_share"] == 1 else f"{left} Choose {_shares(result['action_shares'])}."
    if result["method"] != "constant":
        return f"Choose case by case (method: {result['method']}): {_shares(result['action_shares'])}."
    best = printable(result["best_action"])
    if result["action_shares"][result["best_action"]] < 1 - 1e-9:
        return f"Choose {best} wherever it is available, else the next best: {_shares(result['action_shares'])}."
    return f"Choose {best} for every case."


def _against_best_action(result: Content, decimals: int) -> str:
    if result["method"] == "constant":
        return "No case-by-case rule beat this one action on the training rows."
    gain = result["gain_over_best_action"]
    doubt = "" if gain["low"] is not None and gain["low"] > 0 else ", so tailoring is not shown to pay"
    best, spending = printable(result["best_action"]), result["spending"]
    if spending and (spending["budget"] is not None or spending["capacities"]):
        return f"{with_interval(gain, decimals, signed=True)} over spending the same limits without targeting{doubt}."
    return f"{with_interval(gain, decimals, signed=True)} over {best} for all, the best single action{doubt}."


def _learning_evidence(result: Content) -> str:
    text = (
        f"Learned on {result['training_rows']:,} rows and tested once on {result['holdout_rows']:,} others; "
        "ranges are 95% intervals. "
    )
    if not result["refit"]:
        return text + "The saved policy is the tested one."
    agreement = percent(result["refit_agreement"])
    return text + f"The saved policy was then refitted on all rows, and agrees with the tested one on {agreement}."


def _training(settings: Content) -> list[str]:
    if "lambda" not in settings:
        return []
    text = f"Objective: {settings['objective']}; lambda {settings['lambda']:.3g}"
    text += ": validation switched the adversary off." if settings.get("adversary_switched_off") else "."
    if "divergence_before" in settings:
        before, after = settings["divergence_before"], settings["divergence_after"]
        text += f" Divergence from a trial: {before:.2f} in the features, {after:.2f} in the representation."
    return [paragraph("Training", text)]


def _evaluation(result: Content) -> str:
    policies, practice = result["policies"], result["current_practice"]
    decimals = decimals_for(practice)
    rows = [["Policy", "Value (95% interval)", "Gain over current practice", "Verdict"]]
    rows.append(["current practice", with_interval(practice, decimals), "", ""])
    for policy in policies:
        gain = with_interval(policy["gain"], decimals, signed=True)
        rows.append(
            [printable(policy["name"]), with_interval(policy["value"], decimals), gain, _VERDICTS[policy["verdict"]]]
        )
        others = [(name, value) for name, value in policy["estimators"].items() if name != result["estimator"]]
        rows += [[f"  by {name}", with_interval(value, decimals), "", ""] for name, value in others]
    together = " The gains' intervals hold for all the policies at once." if len(policies) > 1 else ""
    lines = [
        columns(rows),
        "",
        paragraph(
            "Value", f"{_outcome(result)}, by the {result['estimator']} estimator on {result['rows']:,} rows.{together}"
        ),
    ]
    reasons = dict.fromkeys(policy["no_verdict_reason"] for policy in policies if policy["no_verdict_reason"])
    lines += [paragraph("No verdict", f"{reason[0].upper()}{reason[1:]}.") for reason in reasons]
    lines += _hidden_bias(result, {f"the gain of {printable(one['name'])}": one["sensitivity"] for one in policies})
    return "\n".join([*lines, *_assumptions(result)])


def _effects(result: Content) -> str:
    decimals = decimals_for(next(iter(result["average_effects"].values())))
    rows = [["Action", "Average effect (95% interval)", "On those who got it"]]
    for label, effect in result["average_effects"].items():
        both = effect, result["effects_on_treated"][label]
        rows.append([printable(label), *(with_interval(one, decimals, signed=True) for one in both)])
    lines = [paragraph("Differences", _heterogeneity(result)), "", columns(rows), ""]
    if result["by"] is not None:
        rows = [[printable(result["by"]), "Rows", *map(printable, result["average_effects"])]]
        for group in result["effects_by"]:
            effects = (with_interval(one, decimals, signed=True) for one in group["effects"].values())
            rows.append([printable(group["group"]), f"{group['rows']:,}", *effects])
        lines += [columns(rows), ""]
    lines.append(
        paragraph("Effect", f"{_outcome(result)} under the action, minus that under {printable(result['reference'])}.")
    )
    if thin := [label for label, share in result["unsupported_shares"].items() if share > 0.05]:
        lines.append(
            paragraph(
                "Unsupported", f"This log cannot tell for {listed(thin)}: too many cases lack one of the two actions."
            )
        )
    lines += _hidden_bias(
        result, {f"the effect of {printable(label)}": one for label, one in result["sensitivity"].items()}
    )
    saved = "then refitted on all rows" if result["refit"] else "saved as tested"
    evidence = (
        f"Averages use all {result['rows']:,} rows. The model of each case ({result['method']}) was fitted on "
        f"{result['training_rows']:,}, tested on {result['holdout_rows']:,} others, and {saved}."
    )
    return "\n".join([*lines, paragraph("Evidence", evidence), *_assumptions(result)])


def _heterogeneity(result: Content) -> str:
    slope = result["calibration"]["slope"]
    if slope["value"] is None:
        return "No heterogeneity shown: the model predicts one effect for every case that could be checked."
    measured = f"calibration slope {with_interval(slope, 2)}, where 0 is noise and 1 is calibrated"
    if not result["calibration"]["heterogeneity_shown"]:
        return f"No heterogeneity shown: do not rely on differences between cases ({measured})."
    leading = [name for name, share in result["drivers"].items() if share >= 0.1][:3] or list(result["drivers"])[:1]
    return f"Effects differ between cases ({measured}), mostly with {listed(leading)}."


def _prediction(result: Content) -> str:
    shares = (
        f": {_shares(result['action_shares'] | {'current practice': result['deferred_share']})}"
        if result["rows"]
        else ""
    )
    return f"Wrote {result['rows']:,} decisions to {printable(result['out'])}{shares}."


def _outcome(result: Content) -> str:
    name = printable(result["outcome"])
    what = f"Mean {name}" if result["success"] is None else f"Share with {name} = {printable(result['success'])}"
    return f"{what} (lower is better)" if result["minimize"] else what


def _shares(shares: Mapping[str, float]) -> str:
    used = sorted(((label, share) for label, share in shares.items() if share), key=lambda pair: -pair[1])
    named = ", ".join(f"{printable(label)} for {percent(share)}" for label, share in used[:_MOST_ACTIONS_NAMED])
    rest = len(used) - _MOST_ACTIONS_NAMED
    return f"{named}, and {rest} other actions for the rest" if rest > 0 else named


def _assumptions(result: Content) -> list[str]:
    if result["randomised"]:
        assumption = "The actions were randomised, as declared, so nothing hidden swayed them."
    elif result["propensities"] == "recorded":
        assumption = "The recorded propensities are the true chances with which the actions were chosen."
    elif result["features"]:
        assumption = (
            "Nothing outside the features swayed both the choice of action and the outcome. The log cannot confirm "
            "this. Propensities were estimated from the features."
        )
    else:
        assumption = "The actions were chosen at random: with no features, nothing was adjusted for."
    features = (
        f"Assumed to be known before the action: {listed(result['features'])}." if result["features"] else "None."
    )
    return [paragraph("Assumes", assumption), paragraph("Features", features)]
