"""Average effects on the outcomes beside the main one: harms, and competing events."""

from collections.abc import Sequence
from dataclasses import dataclass

from logged_bandits.base.estimate import Estimate
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.inference.tally import Tally


@dataclass(frozen=True, kw_only=True)
class OtherEffects:
    action_values: dict[str, Estimate]
    average_effects: dict[str, Estimate]


def other_effects(
    tallies: dict[int, Tally], evidence: Evidence, name: str, labels: Sequence[str], reference: int, *, has_limits: bool
) -> OtherEffects:
    intervals = {labels[action]: evidence.of_other(name).intervals(tally) for action, tally in tallies.items()}

    def shown(estimates: dict[str, Estimate]) -> dict[str, Estimate]:
        hold = has_limits and evidence.others[name].has_limits
        return {label: one if hold else one.without_limits() for label, one in estimates.items()}

    values = {label: one.value(1) for label, one in intervals.items()}
    values[labels[reference]] = next(iter(intervals.values())).value(2)
    return OtherEffects(
        action_values=shown({label: values[label] for label in labels}),
        average_effects=shown({label: one.difference() for label, one in intervals.items()}),
    )
