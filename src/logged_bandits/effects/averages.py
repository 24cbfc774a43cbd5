"""Average effects over a whole log: for several populations, on several scales, and by group."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import Notice, no_verdict_reason
from logged_bandits.base.estimate import Estimate
from logged_bandits.base.wording import quoted
from logged_bandits.effects.by_group import GroupContrasts, GroupEffects, group_effects
from logged_bandits.effects.contrasts import (
    contrast,
    contrast_on_overlap,
    contrast_on_treated,
    overlap_weights,
    weight_without_support,
)
from logged_bandits.effects.overlap_population import OverlapPopulation, overlap_population
from logged_bandits.effects.ratios import Contrast, NumberNeeded, number_needed, odds_ratio, ratio
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import practice_tally
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.notices import evidence_notices, precision_notices
from logged_bandits.evaluation.sensitivity import Sensitivity, of_effect
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.inference.intervals import Bounds, Intervals
from logged_bandits.inference.tally import Tally
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.logging_policy import shows_every_propensity

_TOO_WIDE = 2.0  # Times the overlap effect's interval. The average effect then has a quarter of the information.
# The share of the action's variance that the features must leave unexplained. In simulations of fixed rules, the
# propensity model's own error left nearly this much.
_LEAST_LEFT_OPEN = 0.2


class AverageTotals(NamedTuple):
    """One batch's tallies, by action. The totals of several batches merge."""

    practice: Tally
    everyone: dict[int, Tally]
    treated: dict[int, Tally]
    untreated: dict[int, Tally]  # Of the reference against the action.
    overlap: dict[int, Tally]
    unsupported: dict[int, float]
    groups: GroupContrasts | None
    other_outcomes: dict[str, dict[int, Tally]]  # As `everyone`.

    @classmethod
    def of(cls, log: Log, evidence: Evidence, reference: int, groups: Subgroups | None) -> Self:
        others = [action for action in range(len(log.actions)) if action != reference]
        return cls(
            practice=practice_tally(evidence),
            everyone={action: contrast(evidence, action, reference) for action in others},
            treated={action: contrast_on_treated(evidence, action, reference) for action in others},
            untreated={action: contrast_on_treated(evidence, reference, action) for action in others},
            overlap={action: contrast_on_overlap(evidence, action, reference) for action in others},
            unsupported={action: weight_without_support(evidence, action, reference) for action in others},
            groups=GroupContrasts.of(log, evidence, groups, others, reference) if groups else None,
            other_outcomes={
                name: {action: contrast(evidence.of_other(name), action, reference) for action in others}
                for name in evidence.others
            },
        )


@dataclass(frozen=True, kw_only=True)
class OtherEffects:
    """The effects on an outcome beside the main one, such as a harm."""

    action_values: dict[str, Estimate]
    average_effects: dict[str, Estimate]


@dataclass(frozen=True, kw_only=True, repr=False)
class AverageEffects:
    """The fields are keys of result.json. The dicts go by label."""

    no_verdict_reason: str | None
    action_values: dict[str, Estimate]
    average_effects: dict[str, Estimate]
    ratios: dict[str, Estimate]
    odds_ratios: dict[str, Estimate]
    numbers_needed_to_treat: dict[str, NumberNeeded]
    effects_on_treated: dict[str, Estimate]
    effects_on_untreated: dict[str, Estimate]
    effects_on_overlap: dict[str, Estimate]
    overlap_populations: dict[str, OverlapPopulation]
    leading_estimands: dict[str, Literal["average", "overlap"]]
    unsupported_shares: dict[str, float]
    breakdown_gamma: dict[str, float | None]
    sensitivity: dict[str, Sensitivity | None]
    missing_outcome_bounds: dict[str, Bounds | None]
    by: str | None
    effects_by: list[GroupEffects]
    by_p_value: float | None
    other_effects: dict[str, OtherEffects]

    def leading(self, labels: Sequence[str], sign: int) -> np.ndarray:
        """(k,) the effects that the headline gives. The reference's is 0, and one that is unknown is the worst."""
        by_estimand = {"average": self.average_effects, "overlap": self.effects_on_overlap}
        values = {label: by_estimand[estimand][label].value for label, estimand in self.leading_estimands.items()}
        effects = sign * np.array([values.get(label, 0.0) for label in labels], float)
        return sign * np.nan_to_num(effects, nan=np.nanmin(effects) - 1)


def average_effects(
    totals: AverageTotals,
    modelled: ModelledLog,
    *,
    reference: int,
    groups: Subgroups | None,
    gammas: Sequence[float],
    obstacle: str | None,
) -> tuple[AverageEffects, Estimate, list[Notice]]:
    """The effects, the value of current practice, and warnings. `obstacle` says why no interval holds, if known."""
    log = modelled.log
    evidence = modelled.evidence
    labels = log.actions
    intervals = {labels[action]: evidence.intervals(tally) for action, tally in totals.everyone.items()}
    notices = []
    for label, one in intervals.items():
        for policy, name in ((1, label), (2, labels[reference])):
            notices += evidence_notices(f"The value of {log.roles.action} = {name!r}", one, policy, log)
    reason = obstacle or no_verdict_reason(notices)

    def shown(estimates: dict[str, Estimate], *, has_limits: bool = True) -> dict[str, Estimate]:
        return {label: one if has_limits and not reason else one.without_limits() for label, one in estimates.items()}

    def on_other_outcome(name: str, tallies: dict[int, Tally]) -> OtherEffects:
        own = {labels[action]: evidence.of_other(name).intervals(tally) for action, tally in tallies.items()}
        values = {label: one.value(1) for label, one in own.items()}
        values[labels[reference]] = next(iter(own.values())).value(2)
        has_limits = evidence.others[name].has_limits
        return OtherEffects(
            action_values=shown({label: values[label] for label in labels}, has_limits=has_limits),
            average_effects=shown({label: one.difference() for label, one in own.items()}, has_limits=has_limits),
        )

    def on_population(tallies: dict[int, Tally]) -> dict[str, Estimate]:
        """These effects rest on every action's propensity, so their errors allow for estimating all of those."""
        limited = replace(evidence, propensity_rows=evidence.every_propensity_rows)
        return {labels[action]: limited.intervals(tally).difference() for action, tally in tallies.items()}

    contrasts = {label: _contrast(one) for label, one in intervals.items()}

    def on_scale(scale: Callable[[Contrast], Estimate]) -> dict[str, Estimate]:
        return shown({label: scale(one) for label, one in contrasts.items()})

    binary = evidence.sample.binary
    values = {label: one.action for label, one in contrasts.items()}
    values[labels[reference]] = next(iter(contrasts.values())).reference
    averages = on_scale(lambda one: one.difference.within(-1.0, 1.0) if binary else one.difference)
    on_overlap = shown(on_population(totals.overlap))
    lost = {labels[action]: _unobservable_share(evidence, action, reference) for action in totals.overlap}
    ruled = [
        labels[one]
        for one in totals.overlap
        if log.propensity is None and _may_be_a_rule(totals, one, lost[labels[one]])
    ]
    on_overlap |= {label: on_overlap[label].without_limits() for label in ruled}
    sensitivity = {
        labels[action]: of_effect(evidence, action, reference).around(
            averages[labels[action]], gammas, either_sign=True
        )
        for action in totals.everyone
    }
    by_group, by_p_value, group_notices = group_effects(totals.groups, groups, log, evidence, has_limits=not reason)
    found = AverageEffects(
        no_verdict_reason=reason,
        action_values=shown({label: values[label].within(0.0, 1.0) if binary else values[label] for label in labels}),
        average_effects=averages,
        ratios=on_scale(ratio) if log.census.extremes[0] >= 0 else {},
        odds_ratios=on_scale(odds_ratio) if binary else {},
        numbers_needed_to_treat={label: number_needed(one, log.sign) for label, one in averages.items() if binary},
        effects_on_treated=shown(on_population(totals.treated)),
        effects_on_untreated=shown({label: -one for label, one in on_population(totals.untreated).items()}),
        effects_on_overlap=on_overlap,
        overlap_populations={
            labels[action]: overlap_population(log, overlap_weights(evidence, action, reference))
            for action in totals.overlap
        },
        leading_estimands={
            label: "overlap" if _width(one) > _TOO_WIDE * _width(on_overlap[label]) and not lost[label] else "average"
            for label, one in averages.items()
        },
        unsupported_shares={labels[action]: weight / log.census.cases for action, weight in totals.unsupported.items()},
        breakdown_gamma={label: one.breakdown_gamma if one else None for label, one in sensitivity.items()},
        sensitivity=sensitivity,
        missing_outcome_bounds={
            label: None if reason else one.missing_outcome_bounds(0, "difference") for label, one in intervals.items()
        },
        by=groups.column if groups else None,
        effects_by=by_group,
        by_p_value=by_p_value,
        other_effects={name: on_other_outcome(name, tallies) for name, tallies in totals.other_outcomes.items()},
    )
    practice = evidence.intervals(totals.practice)
    notices = [*precision_notices(practice), *notices, *group_notices, *_propensity_notices(log)]
    notices += _rule_notices(ruled, labels[reference])
    for label in averages:
        changes = {name: one.average_effects[label] for name, one in found.other_effects.items()}
        notices += log.roles.outcome_kind.side_effects(f"Against {labels[reference]!r}, {label!r}", changes, None)
    return found, practice.current_practice(), notices


def _contrast(intervals: Intervals) -> Contrast:
    """The one source of a result's values, effects and ratios."""
    own, other = (_noise_at_an_end(intervals, policy) for policy in (1, 2))
    return Contrast(
        intervals.unbounded(1).moved(-own),
        intervals.unbounded(2).moved(-other),
        intervals.unbounded_difference().moved(other - own),
    )


def _noise_at_an_end(intervals: Intervals, policy: int) -> float:
    """If an action's outcomes were all 0 or all 1, its estimate's distance from that, which is only model noise."""
    rate = intervals.tally.errors.of_estimate(policy, of_gain=False).event_rate
    value = intervals.unbounded(policy).value
    if not intervals.binary or 0 < rate < 1 or value is None or intervals.tally.unsupported_share(policy):
        return 0.0
    return value - rate


def _unobservable_share(evidence: Evidence, action: int, reference: int) -> float:
    correction = evidence.outcome_type.correction
    return 0.0 if correction is None else 1 - float(correction.observable[:, [action, reference]].all(axis=1).mean())


def _may_be_a_rule(totals: AverageTotals, action: int, unobservable_share: float) -> bool:
    """Near the edge of a fixed rule, the error of estimated propensities looks like an open choice."""
    treated = totals.treated[action].total_weight
    untreated = totals.untreated[action].total_weight
    least = _LEAST_LEFT_OPEN * (1 - unobservable_share) * treated * untreated
    return totals.overlap[action].total_weight * (treated + untreated) < least


def _rule_notices(labels: Sequence[str], reference: str) -> list[Notice]:
    message = (
        f"The features explain over {1 - _LEAST_LEFT_OPEN:.0%} of the choice between {quoted(labels)} and "
        f"{reference!r}, as they would if a fixed rule made it. So no case is shown to have had a real chance of "
        "either action, and the overlap-weighted effect (ATO) gets no interval. Recorded propensities would settle "
        "this."
    )
    return [Notice("overlap_not_shown", message)] if labels else []


def _width(estimate: Estimate) -> float:
    if estimate.low is None or estimate.high is None:
        return np.inf
    return estimate.high - estimate.low


def _propensity_notices(log: Log) -> list[Notice]:
    if log.propensity is None or shows_every_propensity(log):
        return []
    message = (
        "Only the logged action's propensity is recorded. The other actions' propensities were estimated, for the "
        "ATT, ATU, ATO and each case's effect. The ATE uses the recorded ones alone."
    )
    return [Notice.note("other_propensities_estimated", message)]
