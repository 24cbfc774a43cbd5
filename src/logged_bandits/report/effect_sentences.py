"""What a result of `effects` says."""

from logged_bandits.base.estimate import LEVEL
from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable
from logged_bandits.inference.intervals import MOST_UNSUPPORTED_SHARE
from logged_bandits.report.adjustments import sensitivity
from logged_bandits.report.groups import groups_differ
from logged_bandits.report.words import (
    Statement,
    difference,
    leading,
    listed,
    outcome,
    percent,
    sign_shown,
    the_action,
    the_outcome,
    with_interval,
)

MOST_ACTIONS_IN_WORDS = 3
POPULATIONS = {
    "effects_on_treated": "On the treated (ATT)",
    "effects_on_untreated": "On the untreated (ATU)",
    "effects_on_overlap": "Overlap-weighted (ATO)",
}


def effect_headline(result: Content) -> str:
    averages = result["average_effects"]
    compared = f"compared with {the_action(result, result['reference'])}"
    on_overlap = led_by_overlap(result)
    unknown = listed((the_action(result, label) for label in on_overlap), MOST_ACTIONS_IN_WORDS)
    useless = f"Overlap is too poor for a useful average treatment effect of {unknown}."
    if len(averages) > MOST_ACTIONS_IN_WORDS:
        known = [one["value"] for label, one in averages.items() if label not in on_overlap and sign_shown(one)]
        raising = sum(value > 0 for value in known if value is not None)
        text = (
            f"Of {len(averages):,} actions {compared}, the number shown to raise {the_outcome(result)} is "
            f"{raising:,}, and the number shown to lower it is {len(known) - raising:,}. By chance alone, one in "
            "twenty would seem to have an effect."
        )
        return f"{text} {useless} Read their effects in the overlap population (ATO)." if on_overlap else text
    sentences = []
    if usual := [label for label in averages if label not in on_overlap]:
        sentences.append(f"On average, {compared}, {changes_in_words(result, averages, usual)}.")
        if any(_lacks_overlap(result, label) and not sign_shown(averages[label]) for label in usual):
            sentences.append("Poor overlap keeps this log from telling more.")
    for label in on_overlap:
        share = percent(result["overlap_populations"][label]["share"])
        change = change_in_words(result, the_action(result, label), result["effects_on_overlap"][label])
        sentences.append(f"Among the cases that could have got either action (about {share}), {compared}, {change}.")
    return " ".join([*sentences, *([useless] if on_overlap else [])])


def effect_statements(result: Content) -> list[Statement]:
    thin = [the_action(result, label) for label in result["unsupported_shares"] if _lacks_overlap(result, label)]
    cannot_tell = (
        f"For {listed(thin)}, this log cannot tell the effect on all cases. Too many of them have no similar cases "
        f"with one of the two actions{result['outcome_words'].or_unobservable} (a positivity violation)."
    )
    meaning = (
        f"{outcome(result)} if everyone got that action. The average treatment effect (ATE) is that value minus the "
        f"value of {the_action(result, result['reference'])}."
    )
    meaning += result["outcome_words"].of_other_scale()
    bounds = {f"the effect of {the_action(result, label)}": one for label, one in result["sensitivity"].items()}
    return [
        ("Value", meaning),
        *([("Unsupported", cannot_tell)] if thin else []),
        *_populations(result),
        *_numbers_needed(result),
        ("Heterogeneity", _heterogeneity(result)),
        *sensitivity(result, bounds),
        ("Method", _method(result)),
    ]


def _lacks_overlap(result: Content, label: str) -> bool:
    return bool(result["unsupported_shares"][label] > MOST_UNSUPPORTED_SHARE)


def populations_differ(result: Content) -> bool:
    """In a trial, the other populations only repeat the average, unless the allocation differed between strata."""
    return (
        not result["randomised"]
        or bool(led_by_overlap(result))
        or any(
            abs((result[key][label]["value"] or 0) - (average["value"] or 0)) > (average["std_error"] or 0)
            for key in POPULATIONS
            if key in result
            for label, average in result["average_effects"].items()
        )
    )


def led_by_overlap(result: Content) -> list[str]:
    return [label for label, estimand in result["leading_estimands"].items() if estimand == "overlap"]


def number_needed(result: Content, label: str) -> str:
    """Where the effect may be 0, the number has no upper limit (Altman)."""
    found = result["numbers_needed_to_treat"][label]
    if found["value"] is None:
        return "unknown"
    value, low, high = (one and f"{one:,.{1 if one < 10 else 0}f}" for one in map(found.get, ("value", "low", "high")))
    limits = "" if low is None else f" ({low} to {high})" if high else f" ({low} or more, or no such effect)"
    change = "more" if result["average_effects"][label]["value"] > 0 else "fewer"
    harm = " (the number needed to harm)" * found["harm"]
    return f"{value}{limits} for one {change} {result['outcome_words'].counted_case()}{harm}"


def changes_in_words(result: Content, effects: Content, labels: list[str]) -> str:
    """A clause for each of those actions."""
    return "; ".join(
        change_in_words(result, the_action(result, label), effects[label], is_first=label == labels[0])
        for label in labels
    )


def change_in_words(result: Content, action: str, effect: Content, *, is_first: bool = True) -> str:
    """A clause. After the first of a sentence, the outcome is "it"."""
    what = the_outcome(result) if is_first else "it"
    if effect["value"] is None:
        return f"this log cannot tell how {action} changes {what}"
    if not (sign := sign_shown(effect)):
        return f"{action} is not shown to change {what}: the difference is {difference(result, effect, signed=True)}"
    if sign < 0:
        low, high = (effect[end] and -effect[end] for end in ("high", "low"))
        effect = {**effect, "value": -effect["value"], "low": low, "high": high}
    return f"{action} {'raises' if sign > 0 else 'lowers'} {what} by {difference(result, effect)}"


def _populations(result: Content) -> list[Statement]:
    if not (result["overlap_populations"] and populations_differ(result)):
        return []
    sentences = [
        "The ATT is the effect among the cases that got the action, and the ATU among those that got the reference. "
        "The ATO gives most weight to the cases that could have got either."
    ]
    for label in led_by_overlap(result)[:MOST_ACTIONS_IN_WORDS]:
        if traits := result["overlap_populations"][label]["traits"]:
            sentences.append(f"For {the_action(result, label)}, the ATO describes cases where {'; '.join(traits)}.")
    return [("Populations", " ".join(sentences))]


def _numbers_needed(result: Content) -> list[Statement]:
    numbers = result["numbers_needed_to_treat"]
    shown = [label for label in numbers if sign_shown(result["average_effects"][label])]
    competing = any(one["code"] == "competing_events_changed" for one in result["warnings"])
    if not shown or len(numbers) > MOST_ACTIONS_IN_WORDS or competing:
        return []
    parts = "; ".join(f"with {the_action(result, label)}, {number_needed(result, label)}" for label in shown)
    return [("NNT", f"Number needed to treat: {parts}.")]


def _heterogeneity(result: Content) -> str:
    if result["calibration"]["heterogeneity_shown"]:
        return f"The effect is shown to differ between cases, mostly with {listed(leading(result['drivers']))}."
    if result["no_verdict_reason"]:
        return "Differences between cases are not tested."
    if groups_differ(result):
        return (
            f"The effect differs between the groups of {printable(result['by'])}. Rely on the groups' effects, since "
            "the model of each case's effect did not pass its own test."
        )
    return "The effect is not shown to differ between cases, so rely on the average effect."


def _method(result: Content) -> str:
    text = (
        f"Average effects are doubly robust (AIPW) and use all {result['rows']:,} rows. Ranges are {LEVEL} confidence "
        f"intervals. The model of each case's effect (CATE, method {result['method']}) was fitted on "
        f"{result['training_rows']:,} rows, tested on {result['holdout_rows']:,} others, and "
        f"{'then refitted on all rows' if result['refit'] else 'saved as tested'}."
    )
    if result["effort"] == "quick":
        text = f"Effort was quick, so the estimates vary more with the seed: use the default to publish. {text}"
    if result["calibration"]["heterogeneity_shown"]:
        slope = with_interval(result["calibration"]["slope"], 2)
        text += f" Its calibration slope is {slope}, where 0 is noise and 1 is well calibrated."
    return text
