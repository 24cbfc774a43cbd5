"""What a policy does to the outcomes beside the main one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from logged_bandits.base.errors import Notice
from logged_bandits.base.estimate import Estimate
from logged_bandits.evaluation.assignment import Assignment
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import gain_tally
from logged_bandits.inference.tally import Parameters, Tally
from logged_bandits.logs.log import Log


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
            value=own.intervals(over_practice, estimator=estimator).value(0),
            change=own.intervals(over_baseline or over_practice, estimator=estimator).gain(),
        )
        found[name] = one if evidence.others[name].has_limits else one.without_limits()
    return found


def side_effects(subject: str, others: Mapping[str, OtherOutcomeEvidence], gain: Estimate, log: Log) -> list[Notice]:
    return log.roles.outcome_kind.side_effects(subject, {name: one.change for name, one in others.items()}, gain)
