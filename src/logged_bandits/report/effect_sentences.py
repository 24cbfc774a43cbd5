"""What a result of `effects` says."""

from logged_bandits.base.estimate import LEVEL
from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable
from logged_bandits.report.adjustments import hidden_bias
from logged_bandits.report.groups import groups_differ
from logged_bandits.report.words import (
    Statement,
    decimals_for,
    listed,
    outcome,
    percent,
    sign_shown,
    signed_interval,
    the_outcome,
    with_interval,
)

_MOST_ACTIONS_IN_WORDS = 3


def effect_headline(result: Content) -> str:
    averages = result["average_effects"]
    reference = printable(result["reference"])
    on_overlap = led_by_overlap(result)
    useless = f"Overlap is too poor for a useful average effect of {listed(on_overlap, _MOST_ACTIONS_IN_WORDS)}."
    if len(averages) > _MOST_ACTIONS_IN_WORDS:
        text = (
            f"Against {reference}, the table gives the average effect of each of {len(averages):,} other actions on "
            f"{the_outcome(result)}"
        )
        known = [one["value"] for label, one in averages.items() if label not in on_overlap and sign_shown(one)]
        raising = sum(value > 0 for value in known if value is not None)
        text += (
            f": {raising:,} intervals lie above 0 and {len(known) - raising:,} below. By chance alone, one in twenty "
            "would miss 0."
        )
        return f"{text} {useless} Read their effects on the overlap." if on_overlap else text
    sentences = []
    if usual := [label for label in averages if label not in on_overlap]:
        first, *others = usual
        changes = [change_in_words(first, averages[first], the_outcome(result))]
        changes += [change_in_words(label, averages[label], "it") for label in others]
        sentences.append(f"On average, against {reference}, {'; '.join(changes)}.")
    for label in on_overlap:
        share = percent(result["overlap_populations"][label]["share"])
        change = change_in_words(label, result["effects_on_overlap"][label], the_outcome(result))
        sentences.append(f"Against {reference}, in the cases that could have got either ({share}), {change}.")
    return " ".join([*sentences, *([useless] if on_overlap else [])])


def effect_statements(result: Content) -> list[Statement]:
    thin = [label for label, share in result["unsupported_shares"].items() if share > 0.05]
    cannot_tell = f"This log cannot tell for all cases: for {listed(thin)}, too many lack one of the two actions"
    cannot_tell += f"{result['outcome_words'].or_unobservable}."
    return [
        ("Effect", f"{outcome(result)} under the action, minus that under {printable(result['reference'])}."),
        *([("Unsupported", cannot_tell)] if thin else []),
        *_overlap(result),
        *_numbers_needed(result),
        ("Differences", _heterogeneity(result)),
        *hidden_bias(
            result, {f"the effect of {printable(label)}": one for label, one in result["sensitivity"].items()}
        ),
        ("Evidence", _evidence(result)),
    ]


def led_by_overlap(result: Content) -> list[str]:
    return [label for label, estimand in result["leading_estimands"].items() if estimand == "overlap"]


def number_needed(found: Content) -> str:
    """In Altman's terms. Where the effect may be 0, the number has no upper limit."""
    if found["value"] is None:
        return "unknown"
    value, low, high = (one and f"{one:,.{1 if one < 10 else 0}f}" for one in map(found.get, ("value", "low", "high")))
    limits = "" if low is None else f" ({low} to {high})" if high else f" ({low} or more, or no such effect)"
    return f"{value}{limits} to {'harm' if found['harm'] else 'benefit'} one"


def change_in_words(label: str, effect: Content, what: str) -> str:
    name = printable(label)
    if effect["value"] is None:
        return f"this log cannot tell what {name} does to {what}"
    if not (sign := sign_shown(effect)):
        return f"{name} is not shown to change {what}: {signed_interval(effect)}"
    if sign < 0:
        low, high = (effect[end] and -effect[end] for end in ("high", "low"))
        effect = {**effect, "value": -effect["value"], "low": low, "high": high}
    return f"{name} {'raises' if sign > 0 else 'lowers'} {what} by {with_interval(effect, decimals_for(effect))}"


def _overlap(result: Content) -> list[Statement]:
    if not result["overlap_populations"]:
        return []
    sentences = ["The effect on the overlap weights each case by how open the choice between the two actions was."]
    for label in led_by_overlap(result)[:_MOST_ACTIONS_IN_WORDS]:
        if traits := result["overlap_populations"][label]["traits"]:
            sentences.append(f"For {printable(label)}, it describes cases where {'; '.join(traits)}.")
    return [("Overlap", " ".join(sentences))]


def _numbers_needed(result: Content) -> list[Statement]:
    numbers = result["numbers_needed_to_treat"]
    shown = [label for label in numbers if sign_shown(result["average_effects"][label])]
    competing = any(one["code"] == "competing_events_changed" for one in result["warnings"])
    if not shown or len(numbers) > _MOST_ACTIONS_IN_WORDS or competing:
        return []
    parts = "; ".join(f"{number_needed(numbers[label])} with {printable(label)}" for label in shown)
    return [("Needed", f"The number needed to treat is {parts}.")]


def _heterogeneity(result: Content) -> str:
    if result["calibration"]["heterogeneity_shown"]:
        drivers = result["drivers"]
        leading = [name for name, share in drivers.items() if share >= 0.1][:3] or list(drivers)[:1]
        return f"Effects differ between cases, mostly with {listed(leading)}."
    if result["no_verdict_reason"]:
        return "Differences between cases are not tested."
    if groups_differ(result):
        return (
            f"The groups of {printable(result['by'])} differ. Rely on their effects: the model of each case did not "
            "pass its own test."
        )
    return "No heterogeneity shown: rely on the average effects, not on differences between cases."


def _evidence(result: Content) -> str:
    text = (
        f"Averages use all {result['rows']:,} rows; ranges are {LEVEL} intervals. The model of each case "
        f"({result['method']}) was fitted on {result['training_rows']:,}, tested on {result['holdout_rows']:,} others, "
        f"and {'then refitted on all rows' if result['refit'] else 'saved as tested'}."
    )
    if (slope := result["calibration"]["slope"])["value"] is not None:
        text += f" Its calibration slope is {with_interval(slope, 2)}, where 0 is noise and 1 is calibrated."
    return text
