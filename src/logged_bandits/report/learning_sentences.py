"""What a result of `learn` says."""

from logged_bandits.base.stored import Content
from logged_bandits.base.wording import counted, printable
from logged_bandits.report.adjustments import is_clustered, sensitivity
from logged_bandits.report.other_outcomes import broken_by_baseline, limit_statements, limits_in_headline, limits_on
from logged_bandits.report.words import (
    Statement,
    baseline,
    before_costs,
    decimals_for,
    in_sentence,
    leading,
    listed,
    number,
    outcome,
    percent,
    shares,
    sign_shown,
    signed_interval,
    the_action,
    with_interval,
)


def leading_verdict(result: Content) -> str | None:
    """The verdict on the net gain if the outcome was given a worth, and otherwise the verdict on the gain."""
    return result["verdict"] if result["net_gain"] is None or result["verdict"] is None else result["net_verdict"]


def learning_headline(result: Content) -> str:
    return _verdict(result) + limits_in_headline(result)


def _verdict(result: Content) -> str:
    verdict = leading_verdict(result)
    against = baseline(result)
    net = ", net of costs" * bool(result["net_gain"])
    excess = _broken_limit(result)
    # Against a baseline that breaks the limits, the fairer comparison is with not targeting.
    targeting_helps = excess and not net and sign_shown(result["gain_over_best_action"]) > 0
    targeting = "Within the limits, targeting is shown to help." if targeting_helps else ""
    if verdict == "better":
        return f"Better than {against}{net}.{excess} {targeting}".rstrip()
    if verdict == "unsupported":
        return _cannot_tell(result) + excess
    if targeting:
        judged = "does worse than" if sign_shown(result["gain"]) < 0 else "is not shown to improve on"
        return f"{targeting} The policy {judged} {against}.{excess}"
    if sign_shown(result["net_gain"] or result["gain"]) < 0:
        return f"No improvement shown: this policy did worse than {against}{net}.{excess or ' Do not use it.'}"
    if excess:
        return f"No improvement on {against} is shown{net}.{excess}"
    return f"No improvement on {against} is shown{net}. This log gives no reason to switch to the learned policy."


def learning_statements(result: Content) -> list[Statement]:
    decimals = decimals_for(result["gain"])
    others = f"and {number(result['current_practice']['value'], decimals)} under current practice"
    if result["baseline"]:
        others = f"{number(result['baseline']['value']['value'], decimals)} under {baseline(result)}, {others}"
    gain = f"{in_sentence(result['gain'], signed=True)} over {baseline(result)}{before_costs(result)}."
    falls = " A gain above 0 is a fall in the outcome." * result["minimize"]
    return [
        ("Policy", _what_to_do(result)),
        *result["space_words"].policy_statements(),
        *_drivers(result),
        *_stability(result),
        ("Value", f"{outcome(result)}: {in_sentence(result['value'], decimals)} under the policy, {others}."),
        ("Gain", f"{gain} {_against_best_action(result, decimals)}{falls}"),
        *_spending(result),
        *limit_statements(result),
        *sensitivity(result, {"the gain": result["sensitivity"]}),
        ("Validation", _validation(result)),
        *_training(result["settings"]),
    ]


def is_limited(result: Content) -> bool:
    spending = result["spending"]
    return bool(limits_on(result) or (spending and (spending["budget"] is not None or spending["capacities"])))


def _cannot_tell(result: Content) -> str:
    of_baseline = (result["baseline"] or {}).get("unsupported_share", 0)
    share = max(result["unsupported_share"], of_baseline)
    subject = baseline(result) if of_baseline > result["unsupported_share"] else "the policy"
    return (
        f"This log cannot tell: for {percent(share)} of cases, {subject} takes an action that similar cases "
        f"practically never got{result['outcome_words'].or_never_observed} (no overlap). Test it on a few cases "
        "before relying on it."
    )


def _broken_limit(result: Content) -> str:
    """A sentence, if what the policy is compared with does not keep to the policy's limits."""
    broken = [*_overspending(result), *broken_by_baseline(result)]
    code = "policy_breaks_allowed" if result["baseline"] else "log_breaks_allowed"
    if sign_shown(result["gain"]) <= 0 and any(one["code"] == code for one in result["warnings"]):
        broken.append("gives actions that are not allowed")
    return f" Note that {baseline(result)} breaks the limits: it {broken[0]}." if broken else ""


def _overspending(result: Content) -> list[str]:
    spending = result["spending"]
    if spending is None:
        return []
    spent = (spending.get("baseline") or spending["current_practice"])["value"]
    used = result["baseline"]["action_shares"] if result["baseline"] else result["logged_shares"]
    broken = [
        f"gives {the_action(result, label)} to {used[label]:.1%}, over the capacity of {limit:.1%}"
        for label, limit in spending["capacities"].items()
        if round(used[label], 3) > round(limit, 3)
    ]
    if spending["budget"] is not None and spent is not None and float(f"{spent:.4g}") > spending["budget"]:
        broken.insert(0, f"spends {spent:,.4g} per case, over the budget of {spending['budget']:g}")
    return broken


def _what_to_do(result: Content) -> str:
    text = result["space_words"].choice() or _choice(result)
    if result["decide_on"] is not None:
        text += f" It reads only {listed(result['decide_on'])}."
    if result["allowed_prefix"] is not None:
        text += f" It never gives an action that the {printable(result['allowed_prefix'])}* columns rule out."
    if result["mixes_actions"]:
        text += " To meet the limits, it chooses at random among cases that tie."
    return text


def _choice(result: Content) -> str:
    if result["deferred_share"]:
        left = f"Leave {percent(result['deferred_share'])} of cases to current practice: "
        left += "the log has too few similar cases, or the gain is too small."
        return left if result["deferred_share"] == 1 else f"{left} Choose {shares(result['action_shares'])}."
    if result["method"] != "constant":
        given = shares(result["action_shares"])
        return f"Choose {printable(result['action'])} case by case (method: {result['method']}): {given}."
    best = the_action(result, result["best_action"])
    if result["action_shares"][result["best_action"]] < 1 - 1e-9:
        where = "available" if result["allowed_prefix"] is None else "allowed"
        return f"Choose {best} wherever it is {where}, else the next best: {shares(result['action_shares'])}."
    return f"Choose {best} for every case."


def _drivers(result: Content) -> list[Statement]:
    """A tree's rule already shows them."""
    if not result["drivers"] or result["rules"]:
        return []
    return [("Drivers", f"The choices depend mostly on {listed(leading(result['drivers']))}.")]


def _stability(result: Content) -> list[Statement]:
    if not (stability := result["stability"]):
        return []
    text = (
        f"Trees from {stability['resamples']} resamples of the training rows agree with this one on "
        f"{percent(stability['agreement'])} of cases."
    )
    if splits := [f"{one['condition']} in {percent(one['share'])}" for one in stability["splits"]]:
        text += f" How often each split recurs: {'; '.join(splits)}."
    return [("Stability", text)]


def _against_best_action(result: Content, decimals: int) -> str:
    if result["method"] == "constant":
        return "No personalised policy beat this one action on the training rows."
    gain = result["gain_over_best_action"]
    judgements = {1: "", 0: ", so personalising is not shown to help", -1: ", so personalising is shown to be worse"}
    # A policy that saves money may rightly give up some of the outcome.
    judgement = before_costs(result) or judgements[sign_shown(gain)]
    other = result["space_words"].untailored()
    if is_limited(result):
        by_cost = any(isinstance(cost, str) for cost in (result["spending"] or {}).get("costs", {}).values())
        how = "other than by each case's cost" if by_cost else "the best mix of actions, given out at random"
        other = f"meeting the same limits without targeting ({how})"
    return f"{with_interval(gain, decimals, signed=True)} over {other}{judgement}."


def _spending(result: Content) -> list[Statement]:
    spending = result["spending"]
    lines: list[Statement] = []
    if spending is None:
        return lines
    if net := result["net_gain"]:
        shown = "a net gain" if sign_shown(net) > 0 else "no net gain shown"
        text = f"{signed_interval(net)} per case after costs, "
        text += f"with a unit of outcome worth {spending['outcome_worth']:g}: {shown}."
        lines.append(("Net gain", text))
    parts = []
    if spending["costs"]:
        decimals = decimals_for(spending["current_practice"])
        budget = "" if spending["budget"] is None else f" (the budget is {spending['budget']:g})"
        now = number(spending["current_practice"]["value"], decimals)
        parts.append(
            f"{number(spending['per_case']['value'], decimals)} per case{budget}, compared with {now} under current "
            "practice"
        )
    parts += [
        f"{printable(label)} for {spending['shares'][label]['value']:.1%} (at most {limit:.1%})"
        for label, limit in spending["capacities"].items()
    ]
    return [*lines, ("Spending", f"On the held-out rows: {'; '.join(parts)}.")]


def _validation(result: Content) -> str:
    agreement = result["space_words"].agreement()
    if result["test"] == "forward":
        order = "in random order" if result["time"] is None else f"in order of {printable(result['time'])}"
        order += ", with clusters kept whole" * is_clustered(result)
        typical = f" It was a close call, so {result['orders']} orders were tried, and this is a typical one."
        return (
            f"Out of sample, on {result['holdout_rows']:,} rows. The rows were put {order}, and each of "
            f"{counted(len(result['blocks']), 'block')} tested a policy learned from the rows before it. The figures "
            "pool those tests. The saved policy was then learned from all rows. Its decisions agree with the last "
            f"tested policy's for {agreement}.{typical * (result['orders'] > 1)}"
        )
    text = f"Learned on {result['training_rows']:,} rows, and tested once on {result['holdout_rows']:,} others. "
    if not result["refit"]:
        return text + "The saved policy is the tested one."
    return (
        text
        + f"The saved policy was then refitted on all rows. Its decisions agree with the tested one's for {agreement}."
    )


def _training(settings: Content) -> list[Statement]:
    loosened = settings.get("objective") != "paper" and settings.get("tie", 1) < 1
    if "objective" not in settings or not ("lambda" in settings or loosened):
        return []
    text = f"Objective: {settings['objective']}"
    text += f"; lambda {settings['lambda']:.3g}" if "lambda" in settings else ""
    text += (
        ". The adversary was switched off, since the policy did better without it on validation rows."
        if settings.get("adversary_switched_off")
        else "."
    )
    if loosened:
        text += (
            " The policy was allowed further from the outcome model's policy, since that did clearly better on "
            "validation rows."
        )
    if "divergence_before" in settings:
        before = settings["divergence_before"]
        after = settings["divergence_after"]
        text += (
            f" H-divergence from a randomised trial: {before:.2f} in the features, {after:.2f} in the representation."
        )
    return [("Training", text)]
