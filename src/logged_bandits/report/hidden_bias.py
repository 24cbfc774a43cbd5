"""How much unrecorded confounding a finding would survive, in words."""

from collections.abc import Mapping

from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable
from logged_bandits.report.words import Statement


def hidden_bias(result: Content, findings: Mapping[str, Content | None]) -> list[Statement]:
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
