"""What was adjusted for, what that assumes, and how much unmeasured confounding a finding would survive."""

from collections.abc import Mapping

from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable
from logged_bandits.report.words import Statement, decimals_for, listed, number, percent, the_action

_MOST_NAMED = 6
_CONDITIONS = {  # By the code of a warning.
    "looks_censored": "The values do not allow for censoring: see the warning about it.",
    "competing_events_changed": "Competing events, which count as event-free, change too: see the warning.",
}


def assumption(result: Content) -> str:
    sentences = [_about_actions(result), *result["space_words"].assumptions()]
    sentences += _about_repeats(result)
    if result["adjusts_missing_outcomes"]:
        sentences.append(
            "Outcomes are missing at random: given the features and the action, the missing ones were like the "
            "observed ones."
        )
    elif any(result["missing_outcomes"].values()):
        sentences.append("Outcomes are missing completely at random, since their rows were dropped.")
    return " ".join([*sentences, *result["outcome_words"].assumptions(), *_about_looks(result)])


def _about_looks(result: Content) -> list[str]:
    if result["command"] in ("diagnose", "plan"):
        return []
    if not result["space_words"].can_be_monitored:
        return ["The log is analysed once, with no repeated looks as it grows."]
    sentences = ["The log is analysed once. For repeated looks at a growing log, use `evaluate --monitor`."]
    if planned := result["monitor"]:
        sentences = [f"The intervals hold at every look, as long as the planned size stays at {planned:,} rows."]
    if result["adaptive"]:
        sentences.append(
            "The logging policy was adaptive, so the rows are weighted, and each figure is a weighted mean over time."
        )
    return sentences


def _about_repeats(result: Content) -> list[str]:
    groups = result["adjusted_groups"]
    sentences = []
    if repeats := result["repeats"]:
        unit = printable(repeats["column"]) if repeats["column"] else "unit"
        feedback = ", and no outcome influenced a later action" * (result["propensities"] != "recorded")
        order = repeats["order"]
        tested = f"That was tested, in order of {printable(order)}" if order else "Testing that in full needs --time"
        tested += ", on a sample" * bool(order and result["sample_rows"])
        sentences.append(
            f"Within one {unit}, no action changed a later row, or whether there was a later row{feedback}. {tested}."
        )
    elif groups:
        sentences.append(f"Within {listed(groups)}, no row's outcome influenced a later row's action.")
    if result["compared_share"] < 1:
        sentences.append("Given the features, an action has the same effect in the groups that never got it.")
    return sentences


def is_clustered(result: Content) -> bool:
    return bool(result["clusters"] or (result["repeats"] or {}).get("is_cluster"))


def conditions(result: Content) -> str:
    """The caveats that must follow the headline."""
    sentences = list(result["caveats"])
    if left_out := (result["baseline"] or {}).get("left_out_rows"):
        sentences.append(f"The comparison leaves out the {left_out:,} rows that the baseline was learned from.")
    codes = {one["code"] for one in result["warnings"]}
    sentences += [sentence for code, sentence in _CONDITIONS.items() if code in codes]
    return "".join(f" {sentence}" for sentence in sentences)


def adjustments(result: Content) -> list[Statement]:
    """What was adjusted for beside the features."""
    groups = result["adjusted_groups"]
    sentences = []
    if result["time"] in result["adjusted_for"]:
        sentences.append(f"The estimates adjust for time, in {printable(result['time'])}.")
    if held_in := set(result["adjusted_for"]) - {*result["features"], *groups, result["time"]}:
        sentences.append(f"The estimates adjust for the baseline's choices, in {listed(sorted(held_in))}.")
    if groups:
        sentences.append(
            f"Rows are compared within the groups of {listed(groups)}, since the mix of actions differs between them."
        )
    if result["weight"] is not None:
        sentences.append(f"Rows are weighted by the sampling weights in {printable(result['weight'])}.")
    if result["compared_share"] < 1:
        share = percent(result["compared_share"])
        sentences.append(
            f"The effects are estimated from the groups that got more than one action, which hold {share} of the "
            "rows. They are then applied to the other rows, by their features."
        )
    return [("Adjusted", " ".join(sentences))] if sentences else []


def missing_outcomes(result: Content) -> list[Statement]:
    counts = result["missing_outcomes"]
    if not any(counts.values()):
        return []
    shares = (result["diagnostics"] or {}).get("missing_shares") or {}
    labels = sorted(counts, key=lambda label: -counts[label])
    losses = [
        f"{counts[label]:,}{f' ({percent(shares[label])})' if shares else ''} {_of_action(result, label)}"
        for label in labels[:_MOST_NAMED]
    ]
    if len(labels) > _MOST_NAMED:
        losses.append(f"{sum(counts[label] for label in labels[_MOST_NAMED:]):,} of the other actions")
    treatment = "adjusted for" if result["adjusts_missing_outcomes"] else "dropped"
    sentences = [f"Rows without an outcome were {treatment}: {', '.join(losses)}."]
    ranges = []
    for name, estimate, bounds in _bounded(result):
        if bounds:
            lower, upper = (number(bounds[end], decimals_for(estimate), signed=True) for end in ("lower", "upper"))
            ranges.append(f"{name} lies from {lower} to {upper}")
    if ranges:
        low, high = result["outcome_range"]
        found = "; ".join(ranges[:3])
        sentences.append(
            f"If those outcomes could be anything from {low:.4g} to {high:.4g}, {found}, before sampling error."
        )
    return [("Missing", " ".join(sentences))]


def _of_action(result: Content, label: str) -> str:
    return "in all" if result["catalogue"] else f"with {the_action(result, label)}"


def _bounded(result: Content) -> list[tuple[str, Content, Content | None]]:
    if result["command"] == "learn":
        return [("the gain", result["gain"], result["missing_outcome_bounds"])]
    if result["command"] == "effects" and "average_effects" in result:
        return [
            (f"the effect of {the_action(result, label)}", effect, result["missing_outcome_bounds"][label])
            for label, effect in result["average_effects"].items()
        ]
    policies = result.get("policies", [])
    return [(f"the gain of {printable(one['name'])}", one["gain"], one["missing_outcome_bounds"]) for one in policies]


def _about_actions(result: Content) -> str:
    chosen = result["space_words"].chosen
    if result["randomised"]:
        return f"The {chosen} were randomised, as you declared, so there is no confounding."
    if result["propensities"] == "recorded":
        return f"The recorded propensities are the true probabilities with which the {chosen} were chosen."
    if own := result["space_words"].unconfounded():
        return own
    adjusting = result["adjusted_for"]
    if not adjusting:
        return "No confounding at all: there are no features, so nothing was adjusted for."
    further = [name for name in adjusting if name not in result["features"]]
    known = f"the features and {listed(further)}" if further else "the features"
    return (
        f"No unmeasured confounding: {known} include everything that influenced both the action and the outcome. "
        "The log cannot confirm this. Propensity scores were estimated."
    )


def sensitivity(result: Content, findings: Mapping[str, Content | None]) -> list[Statement]:
    """A sentence for each of the first findings whose interval excludes zero. True propensities leave no confounder."""
    shown = [(name, one) for name, one in findings.items() if one and one["breakdown_gamma_of_limit"] > 1]
    if not shown or result["propensities"] == "recorded":
        return []
    sentences = [
        f"To explain away {name}, an unmeasured confounder would have to change the odds of an action "
        f"{_times(one['breakdown_gamma'])} ({_times(one['breakdown_gamma_of_limit'])} for the interval to reach zero)."
        for name, one in shown[:3]
    ]
    if result["yardstick"] and (strongest := result["yardstick"][0])["gamma"] > 1:
        sentences.append(
            f"For comparison, the strongest measured feature, {printable(strongest['feature'])}, changes those odds "
            f"about {strongest['gamma']:.1f}-fold."
        )
    return [("Sensitivity", " ".join(sentences))]


def _times(gamma: float) -> str:
    return "over 20-fold" if gamma >= 20 else f"{gamma:.2f}-fold"
