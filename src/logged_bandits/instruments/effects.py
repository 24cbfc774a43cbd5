"""The effects of each offer, and of the treatment on those who comply with it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from logged_bandits.base.disclosure import FEWEST_CASES
from logged_bandits.base.errors import Notice, no_verdict_reason
from logged_bandits.base.estimate import UNKNOWN, Estimate
from logged_bandits.effects.by_group import GroupEffects
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.group_differences import (
    GroupEstimate,
    after_action_notices,
    difference_p_value,
    least_p_value,
)
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.notices import evidence_notices, precision_notices
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.inference.intervals import Bounds, Intervals
from logged_bandits.instruments.bounds import Strata
from logged_bandits.instruments.compliers import Compliers, traits_of_compliers
from logged_bandits.instruments.ratio import is_weak, per_uptake
from logged_bandits.instruments.scores import OfferScorer, OfferTotals, Score
from logged_bandits.instruments.space import received_in

_Groups = dict[int, dict[int, OfferTotals]]


@dataclass(frozen=True, kw_only=True)
class ComplierGroup(GroupEffects):
    """Its `effects` are on the group's compliers."""

    offer_effects: dict[str, Estimate]
    uptake: dict[str, Estimate]


@dataclass(frozen=True, kw_only=True, repr=False)
class ComplierEffects:
    """The fields are keys of result.json. The dicts go by the instrument's labels."""

    reference: str
    no_verdict_reason: str | None
    action_values: dict[str, Estimate]
    treated_shares: dict[str, Estimate]
    offer_effects: dict[str, Estimate]
    uptake: dict[str, Estimate]
    complier_effects: dict[str, Estimate]
    effect_bounds: dict[str, Bounds | None]
    compliers: dict[str, Compliers | None]
    by: str | None
    effects_by: list[ComplierGroup]
    by_p_value: float | None


class _Offer(NamedTuple):
    """Against the reference."""

    totals: OfferTotals
    of_outcome: Intervals
    of_uptake: Intervals

    @classmethod
    def of(cls, totals: OfferTotals, modelled: ModelledLog) -> Self:
        evidence, rows = modelled.evidence, modelled.log.census.cases
        return cls(totals, evidence.intervals(totals.outcome, rows), _uptake(modelled).intervals(totals.uptake, rows))

    @property
    def strata(self) -> Strata:
        return Strata(self.totals, self.of_outcome.outcome_range, self.of_outcome.excess)

    @property
    def is_weak(self) -> bool:
        return is_weak(self.of_uptake.difference())

    def on_compliers(self) -> Estimate:
        effect, uptake = self.of_outcome.unbounded_difference(), self.of_uptake.unbounded_difference()
        found = per_uptake(effect, uptake, self.totals.correlation)
        return found.within(-1.0, 1.0) if self.of_outcome.binary else found

    def as_group(self, effect: Estimate) -> GroupEstimate:
        found = GroupEstimate.of(effect, self.of_outcome, "difference")
        if not found.clusters.size or not (clusters := self.totals.sums.clusters):
            return found
        ratio = self.totals.change(Score.OUTCOME) / self.totals.change(Score.TREATED)
        return found._replace(influence=ratio.gradient @ clusters.sums)


def complier_effects(
    modelled: ModelledLog, reference: int, groups: Subgroups | None, obstacle: str | None
) -> tuple[ComplierEffects, Estimate, list[Notice], list[Notice]]:
    """With the value of current practice, warnings, and what could not be read."""
    log, scorer = modelled.log, OfferScorer(received_in(modelled.log), reference, groups)
    totals, unread = modelled.total(scorer, scorer.score(modelled))
    offers = {log.actions[offer]: _Offer.of(one, modelled) for offer, one in totals.offers.items()}
    practice = modelled.evidence.intervals(totals.practice)
    notices = precision_notices(practice)
    for label, one in offers.items():
        notices += _notices(label, one, modelled, log.actions[reference])
    reason = obstacle or no_verdict_reason(notices)

    def shown(estimates: dict[str, Estimate]) -> dict[str, Estimate]:
        return {label: one.without_limits() if reason else one for label, one in estimates.items()}

    def values(intervals: dict[str, Intervals]) -> dict[str, Estimate]:
        of_reference = next(iter(intervals.values())).value(2)
        return shown(
            {label: intervals[label].value(1) if label in intervals else of_reference for label in log.actions}
        )

    def compliers(label: str, one: _Offer) -> Compliers:
        traits = traits_of_compliers(log, _uptake(modelled), log.actions.index(label), reference)
        return Compliers(
            always_treated=one.strata.always_treated, never_treated=one.strata.never_treated, traits=traits
        )

    by_group, p_value, of_groups = _by_group(totals.groups, groups, modelled, has_limits=not reason)
    found = ComplierEffects(
        reference=log.actions[reference],
        no_verdict_reason=reason,
        action_values=values({label: one.of_outcome for label, one in offers.items()}),
        treated_shares=values({label: one.of_uptake for label, one in offers.items()}),
        offer_effects=shown({label: one.of_outcome.difference() for label, one in offers.items()}),
        uptake=shown({label: one.of_uptake.difference() for label, one in offers.items()}),
        complier_effects={label: UNKNOWN if reason else one.on_compliers() for label, one in offers.items()},
        effect_bounds={label: None if reason else one.strata.bounds() for label, one in offers.items()},
        compliers={label: None if reason or one.is_weak else compliers(label, one) for label, one in offers.items()},
        by=groups.column if groups else None,
        effects_by=by_group,
        by_p_value=p_value,
    )
    return found, practice.current_practice(), [*notices, *of_groups], unread


def _uptake(modelled: ModelledLog) -> Evidence:
    return modelled.evidence.of_other(received_in(modelled.log).name)


def _notices(label: str, offer: _Offer, modelled: ModelledLog, reference: str) -> list[Notice]:
    log, received = modelled.log, received_in(modelled.log)
    subject = f"{log.roles.action!r} = {label!r}"
    notices = [
        notice
        for policy, name in ((1, label), (2, reference))
        for notice in evidence_notices(f"The value of {log.roles.action} = {name!r}", offer.of_outcome, policy, log)
    ]
    if not modelled.evidence.others[received.name].has_limits:
        message = f"{received.column!r} is empty for whole kinds of case. If that means untreated, write it so."
        return [
            *notices,
            Notice("uptake_unknown", message, no_verdict_reason="some cases' treatment is never recorded"),
        ]
    if contradiction := offer.strata.contradiction():
        message = (
            f"{subject} {contradiction}. So an assumption fails: the offer is not as good as random, or it affects "
            f"the outcome other than through {received.column!r}, or some people do the opposite of what is offered. "
            f"For the offer's effect alone, give --action {log.roles.action!r} --ignore {received.column!r}, without "
            "--instrument."
        )
        reason = "the log contradicts the assumptions of an instrument"
        return [*notices, Notice("instrument_contradicted", message, no_verdict_reason=reason)]
    if offer.is_weak:
        message = (
            f"{subject} is not clearly shown to change {received.column!r}, so the effect on compliers could be "
            "nearly anything, and is not given. A weak instrument needs more rows, or a stronger offer."
        )
        notices.append(Notice("weak_instrument", message))
    return notices


def _by_group(
    totals: _Groups, groups: Subgroups | None, modelled: ModelledLog, *, has_limits: bool
) -> tuple[list[ComplierGroup], float | None, list[Notice]]:
    if groups is None:
        return [], None, []
    log = modelled.log
    offers = {
        group: {log.actions[offer]: _Offer.of(one, modelled) for offer, one in by_offer.items()}
        for group, by_offer in sorted(totals.items())
    }
    weighted = ((one.of_outcome, (1, 2)) for by_offer in offers.values() for one in by_offer.values())
    notices = after_action_notices(groups.column, log, weighted)

    def of_group(group: int, own: dict[str, _Offer]) -> ComplierGroup:
        totals = next(iter(own.values())).totals
        holds = has_limits and not notices and totals.moments.units > 1

        def shown(estimates: dict[str, Estimate]) -> dict[str, Estimate]:
            if totals.rows < FEWEST_CASES:
                return dict.fromkeys(own, UNKNOWN)
            return {label: one if holds else one.without_limits() for label, one in estimates.items()}

        return ComplierGroup(
            group=groups.name(group),
            rows=totals.rows,
            effects=shown({label: one.on_compliers() if holds else UNKNOWN for label, one in own.items()}),
            offer_effects=shown({label: one.of_outcome.difference() for label, one in own.items()}),
            uptake=shown({label: one.of_uptake.difference() for label, one in own.items()}),
        )

    found = {group: of_group(group, own) for group, own in offers.items()}
    p_values = (
        difference_p_value(own[label].as_group(found[group].effects[label]) for group, own in offers.items())
        for label in next(iter(offers.values()))
    )
    return list(found.values()), least_p_value(p_values), notices
