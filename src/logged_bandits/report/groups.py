"""What the groups of `--by` show, in words."""

from collections.abc import Mapping

from logged_bandits.base.estimate import ALPHA
from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable
from logged_bandits.report.words import Statement, before_costs, listed, p_value, sign_shown, the_action

_MOST_NAMED = 4


def groups_differ(result: Content) -> bool:
    found = result["by_p_value"]
    return found is not None and found < ALPHA


def in_headline(result: Content) -> str:
    """Single groups are named only once they are shown to differ, since of many, one stands out by chance."""
    if not groups_differ(result):
        return ""
    subject = "effect" if result["command"] == "effects" else "gain"
    text = f" The {subject} differs between the groups of {printable(result['by'])} ({p_value(result['by_p_value'])})."
    harm = "does harm" if result["command"] == "effects" else "does worse"
    sentences = [
        f" {name} {harm} where {printable(result['by'])} is {listed(worse, _MOST_NAMED)}{before_costs(result)}."
        for name, signs in _signs_of_benefit(result).items()
        if (worse := [group for group, sign in signs.items() if sign < 0])
    ]
    return text + "".join(sentences[:_MOST_NAMED])


def group_statements(result: Content) -> list[Statement]:
    """What the headline leaves unsaid."""
    if result["by"] is None or not result["tests_groups"] or groups_differ(result):
        return []
    subject = f"The groups of {printable(result['by'])}"
    if result["by_p_value"] is None:
        return [
            (
                "Groups",
                f"{subject} are not tested for a difference, since fewer than two have valid intervals that can be "
                "compared.",
            )
        ]
    text = (
        f"{subject} are not shown to differ (test of interaction, {p_value(result['by_p_value'])}), so a group that "
        "stands out may be chance."
    )
    return [("Groups", text)]


def _signs_of_benefit(result: Content) -> Mapping[str, Mapping[str, int]]:
    """By action or policy, and then by group."""
    if result["command"] == "effects":
        good = -1 if result["minimize"] else 1
        return {
            the_action(result, label): {
                one["group"]: good * sign_shown(one["effects"][label]) for one in result["effects_by"]
            }
            for label in result.get("average_effects", result.get("complier_effects", ()))
        }
    policies = {"The policy": result}
    if result["command"] == "evaluate":
        policies = {printable(one["name"]): one for one in result["policies"] if groups_differ(one)}
    return {
        name: {group: sign_shown(gain) for group, gain in one["gains_by"].items()} for name, one in policies.items()
    }
