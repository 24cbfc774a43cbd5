"""What a policy does to the outcomes beside the main one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from logged_bandits.base.errors import Notice
from logged_bandits.base.estimate import Estimate
from logged_bandits.evaluation.assignment import Assignment
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import gain_intervals, gain_tally
from logged_bandits.evaluation.outcome_types import COMPETING_EVENTS
from logged_bandits.evaluation.tally import Parameters, Tally


@dataclass(frozen=True, kw_only=True)
class OtherOutcomeEvidence:
    value: Estimate
    change: Estimate  # The value less the baseline's, whichever way is better.
    limit_shown: bool | None = None

    def without_limits(self) -> Self:
        return replace(self, value=self.value.without_limits(), change=self.change.without_limits())


class OtherTotals(NamedTuple):
    """Those of several batches merge."""

    over_practice: Tally
    over_baseline: Tally | None


def other_totals(
    evidence: Evidence, policy: Assignment, baseline: Assignment | None, parameters: Parameters | None = None
) -> dict[str, OtherTotals]:
    def totals(own: Evidence) -> OtherTotals:
        over_baseline = None if baseline is None else gain_tally(own, policy, baseline, parameters)
        return OtherTotals(gain_tally(own, policy, None, parameters), over_baseline)

    return {name: totals(evidence.of_other(name)) for name in evidence.others}


def other_outcomes(
    totals: Mapping[str, OtherTotals], evidence: Evidence, estimator: str = "dr"
) -> dict[str, OtherOutcomeEvidence]:
    found = {}
    for name, (over_practice, over_baseline) in totals.items():
        own = evidence.of_other(name)
        one = OtherOutcomeEvidence(
            value=gain_intervals(over_practice, own, estimator=estimator).value(0),
            change=gain_intervals(over_baseline or over_practice, own, estimator=estimator).gain(),
        )
        found[name] = one if evidence.others[name].has_limits else one.without_limits()
    return found


def competing_event_notices(subject: str, change: Estimate | None) -> list[Notice]:
    """A case that a competing event has taken counts as free of the event, so a lethal action would look good."""
    if change is None or change.value is None or change.low is None or change.low <= 0:
        return []
    message = (
        f"{subject} raises the risk of a competing event by {change.value:.2g}, and such cases count as free of the "
        "event. If both are bad, write them as one event. If the competing one is good, as a discharge is, write "
        "those cases as followed to the horizon without an event."
    )
    return [Notice("competing_events_raised", message, no_verdict_reason="the policy raises the competing events")]


def competing_change(others: Mapping[str, OtherOutcomeEvidence]) -> Estimate | None:
    return others[COMPETING_EVENTS].change if COMPETING_EVENTS in others else None
