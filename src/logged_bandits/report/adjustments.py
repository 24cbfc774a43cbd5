"""What was adjusted for, and what that assumes. Results of the first release lack these keys."""

from logged_bandits.base.formats import Content
from logged_bandits.base.wording import COMPETING_EVENTS, RISK, printable
from logged_bandits.report import items
from logged_bandits.report.words import Statement, decimals_for, listed, number, percent

_MOST_NAMED = 6
_CONDITIONS = {  # By the code of a warning.
    "looks_censored": "The values do not allow for censoring: see the warning about it.",
    "competing_events_changed": "Competing events, which count as free of the event, change too: see the warning.",
}
_CONDITIONS_OF_UNSCREENED = {  # Results of earlier releases gave a verdict beside these.
    "after_action": "This rests on when a column was recorded: see the warning about it.",
    "follow_up_as_time": "This is wrong if a time came after the action: see the warning about it.",
    "event_may_be_censoring": "This is wrong if 1 means censored: see the warning about it.",
    "none_censored": "This takes no case for censored: see the warning about it.",
}


def assumption(result: Content) -> str:
    sentences = [_about_actions(result), *items.assumptions(result)]
    sentences += _about_repeats(result)
    if result.get("adjusts_missing_outcomes"):
        sentences.append("Given the features and the action, missing outcomes were like the observed ones.")
    elif any(result.get("missing_outcomes", {}).values()):
        sentences.append("Outcomes went missing for no reason that is related to them.")
    if any((result.get("censored") or {}).values()):
        sentences.append(
            "Given the features and the action, censored cases would have fared like those still followed."
        )
        reported = result.get("other_effects") or result.get("policies", [result])[0].get("other_outcomes", {})
        if columns := [name for name in reported if name not in (COMPETING_EVENTS, RISK)]:
            sentences.append(f"Censoring hid nothing of {listed(columns)}, for which it is not adjusted.")
    return " ".join(sentences)


def _about_repeats(result: Content) -> list[str]:
    groups = result.get("adjusted_groups")
    sentences = []
    if repeats := result.get("repeats"):
        unit = printable(repeats["column"]) if repeats["column"] else "unit"
        feedback = ", and no outcome swayed a later action" * (result["propensities"] != "recorded")
        order = repeats["order"]
        tested = f"That was tested, in order of {printable(order)}" if order else "Testing that in full needs --time"
        tested += ", on a sample" * bool(order and result["sample_rows"])
        sentences.append(
            f"Within one {unit}, no action changed a later row, or whether there was one{feedback}. {tested}."
        )
    elif groups:
        sentences.append(f"Within {listed(groups)}, no row's outcome swayed a later row's action.")
    if result.get("compared_share", 1) < 1 and carries_contrasts(result):
        sentences.append("Given the features, an action has the same effect in the groups that never got it.")
    return sentences


def is_clustered(result: Content) -> bool:
    return bool(result["clusters"] or (result.get("repeats") or {}).get("is_cluster"))


def carries_contrasts(result: Content) -> bool:
    """The figures of earlier releases describe only the groups that got several actions."""
    return "repeats" in result


def conditions(result: Content) -> str:
    """What the headline must not be read without."""
    sentences = []
    if result.get("compared_share", 1) < 0.95 and not carries_contrasts(result):
        sentences.append(
            f" This describes only the {percent(result['compared_share'])} of rows that could be compared."
        )
    if left_out := (result.get("baseline") or {}).get("left_out_rows"):
        sentences.append(
            f" This leaves out the {left_out:,} rows that the baseline was learned from, "
            f"and rests on the other {result['rows'] - left_out:,}."
        )
    codes = {one["code"] for one in result["warnings"]}
    known = _CONDITIONS if "repeats" in result else _CONDITIONS_OF_UNSCREENED | _CONDITIONS
    sentences += [f" {sentence}" for code, sentence in known.items() if code in codes]
    return "".join(sentences)


def adjustments(result: Content) -> list[Statement]:
    """What adjusts beside the features."""
    groups = result.get("adjusted_groups", [])
    sentences = []
    if result.get("time") in result.get("adjusted_for", []):
        sentences.append(f"For {printable(result['time'])}, as time.")
    if held_in := set(result.get("adjusted_for", [])) - {*result["features"], *groups, result.get("time")}:
        sentences.append(f"For {listed(sorted(held_in))}, the baseline's choices.")
    if groups:
        sentences.append(f"For the groups of {listed(groups)}, which sway the action: rows are compared within them.")
    if result.get("compared_share", 1) < 1:
        share = percent(result["compared_share"])
        sentences.append(
            f"The rows whose group got more than one action, {share} of all, show the effects. Those are applied to "
            "the other rows too, by their features."
            if carries_contrasts(result)
            else f"Gains and effects describe the rows whose group got more than one action: {share} of all."
        )
    return [("Adjusted", " ".join(sentences))] if sentences else []


def missing_outcomes(result: Content) -> list[Statement]:
    counts = result.get("missing_outcomes", {})
    if not any(counts.values()):
        return []
    shares = (result["diagnostics"] or {}).get("missing_shares") or {}
    labels = sorted(counts, key=lambda label: -counts[label])
    losses = [
        f"{counts[label]:,}{f' ({percent(shares[label])})' if shares else ''} of {printable(label)}"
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
        sentences.append(f"Whatever their outcomes were from {low:.4g} to {high:.4g}, {found}, before sampling error.")
    return [("Missing", " ".join(sentences))]


def _bounded(result: Content) -> list[tuple[str, Content, Content | None]]:
    if result["command"] == "learn":
        return [("the gain", result["gain"], result["missing_outcome_bounds"])]
    if result["command"] == "effects" and not result.get("doses"):
        return [
            (f"the effect of {printable(label)}", effect, result["missing_outcome_bounds"][label])
            for label, effect in result["average_effects"].items()
        ]
    policies = result.get("policies", [])
    return [(f"the gain of {printable(one['name'])}", one["gain"], one["missing_outcome_bounds"]) for one in policies]


def _about_actions(result: Content) -> str:
    if result["randomised"]:
        return "The actions were randomised, as declared, so nothing hidden swayed them."
    if result["propensities"] == "recorded":
        return "The recorded propensities are the true chances with which the actions were chosen."
    adjusting = result.get("adjusted_for", result["features"])
    if not adjusting:
        return "The actions were chosen at random: with no features, nothing was adjusted for."
    further = [name for name in adjusting if name not in result["features"]]
    known = f"the features and {listed(further)}" if further else "the features"
    return (
        f"Nothing outside {known} swayed both the choice of action and the outcome. The log cannot confirm this. "
        f"Propensities were estimated from {'them' if further else 'the features'}."
    )
