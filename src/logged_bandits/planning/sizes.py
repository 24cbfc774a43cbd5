"""From today's evidence of a policy to the rows that the next log needs."""

from dataclasses import dataclass

import numpy as np

from logged_bandits.base.errors import InputError, Notice, no_verdict_reason
from logged_bandits.base.estimate import Estimate
from logged_bandits.evaluation.applied_policy import saw_these_rows
from logged_bandits.evaluation.baseline import BaselineEvidence
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.policy_evidence import Comparison
from logged_bandits.evaluation.policy_scoring import ScoredPolicies
from logged_bandits.evaluation.targets import applied
from logged_bandits.inference.intervals import verdict_of
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.planning.fair_gain import FairRows, GainSource
from logged_bandits.planning.next_logger import Contenders, why_not_explore
from logged_bandits.planning.variances import Outcomes, rows_for
from logged_bandits.planning.widening import Widening

_LEAST_GAIN = 1e-9
_NOT_RELEARNED = (
    "the policy was learned from these rows, so they overstate its gain, and it cannot be learned again here for a "
    "fair test"
)
_NO_SUPPORT = "the log lacks overlap for what the policy or the baseline does"
_NO_GAIN = "the log suggests no gain, so there is none to plan for"
_NEVER_EXPLORED = "the baseline takes actions that the policy never explores"


@dataclass(frozen=True, kw_only=True)
class RowsNeeded:
    ab_test: int | None = None
    exploring: int | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Sizes:
    policy: str
    against: str | None
    baseline: BaselineEvidence | None
    gain: Estimate
    gain_source: GainSource | None
    detect: float | None
    explore: float
    rows_needed: RowsNeeded
    rows_needed_at_limit: RowsNeeded
    exploration_cost: Estimate
    no_verdict_reason: str | None
    no_exploring_reason: str | None


def planned_sizes(
    modelled: ModelledLog,
    scored: ScoredPolicies,
    comparison: Comparison,
    *,
    models: NuisanceModels,
    obstacle: str | None,
    explore: float,
    detect: float | None,
) -> tuple[Sizes, list[Notice]]:
    """The plan for the one policy that was scored. `obstacle` is any known reason why no interval holds."""
    log = modelled.log
    ((name, given),) = scored.scorer.policies.items()
    policy = applied(name, given, log)
    baseline_rows = scored.scorer.baseline.on(log) if scored.scorer.baseline else None
    baseline = baseline_rows.applied if baseline_rows else None
    evidence = baseline_rows.of(modelled.evidence) if baseline_rows else modelled.evidence
    no_exploring = why_not_explore(given, log) if explore else "the share to explore is 0"
    share = None if no_exploring else explore
    contenders = Contenders.of(given, policy, baseline, evidence, share)

    (found,) = comparison.policies
    notices = comparison.notices
    if saw_these_rows(policy, scored.totals.policies[0].counts):
        fair = FairRows.of_trained(given, policy, baseline, contenders, modelled=modelled, models=models, share=share)
        gain, unsupported_share = fair.gain()
        notices = [one for one in notices if one.code != "training_overlap" or one.no_verdict_reason]
        obstacle = obstacle or no_verdict_reason(notices) or (None if fair.source else _NOT_RELEARNED)
        verdict = verdict_of(gain, unsupported_share)
    else:
        fair = FairRows("all rows", [(np.ones(log.cases, bool), contenders)])
        gain, verdict, obstacle = found.gain, found.verdict or "not_shown", found.no_verdict_reason
    cost = fair.exploration_cost()
    if obstacle:
        gain, cost = gain.without_limits(), cost.without_limits()

    outcomes = Outcomes.of(contenders.evidence)
    _check_possible(detect, outcomes, contenders)
    by_exploring = np.inf
    if contenders.logger:
        by_exploring = outcomes.exploring(contenders.policy, contenders.baseline, contenders.logger)
        no_exploring = _NEVER_EXPLORED if np.isinf(by_exploring) else None

    reason = None if detect else obstacle or _why_no_gain(gain, verdict)
    reason = _why_no_test(outcomes, contenders) or reason
    planned_gain = None if reason else detect or gain.value
    widening = None
    if planned_gain and not no_exploring:
        widening = Widening.of(outcomes, contenders, rows_for(by_exploring, planned_gain))

    def rows_needed(size: float | None) -> RowsNeeded:
        if reason or size is None or size <= 0:
            return RowsNeeded()
        return RowsNeeded(
            ab_test=rows_for(outcomes.ab_test(contenders.policy, contenders.baseline, size), size),
            exploring=widening.widened(rows_for(by_exploring, size)) if widening else None,
        )

    sizes = Sizes(
        policy=name,
        against=scored.scorer.baseline.name if scored.scorer.baseline else None,
        baseline=comparison.baseline,
        gain=gain,
        gain_source=fair.source,
        detect=detect,
        explore=explore,
        rows_needed=rows_needed(planned_gain),
        rows_needed_at_limit=rows_needed(gain.low),
        exploration_cost=cost,
        no_verdict_reason=reason,
        no_exploring_reason=no_exploring,
    )
    return sizes, notices


def _why_no_gain(gain: Estimate, verdict: str) -> str | None:
    if verdict == "unsupported" or gain.value is None:
        return _NO_SUPPORT
    return _NO_GAIN if gain.value <= 0 else None


def _why_no_test(outcomes: Outcomes, contenders: Contenders) -> str | None:
    if np.allclose(outcomes.matrix(contenders.policy), outcomes.matrix(contenders.baseline)):
        return "the policy does what the baseline does in every case, so no log can tell them apart"
    sample = outcomes.evidence.sample
    return None if np.ptp(sample.outcome[sample.weight > 0]) else "the outcome never varies, so its noise is unknown"


def _check_possible(detect: float | None, outcomes: Outcomes, contenders: Contenders) -> None:
    evidence = outcomes.evidence
    if detect and detect < _LEAST_GAIN * np.ptp(evidence.outcome_range):
        raise InputError(
            f"--detect {detect:g} is too small a part of the outcome's range for any log to show. Raise it."
        )
    if detect and evidence.sample.binary:
        rate = float(np.clip(outcomes.value(contenders.baseline), 0, 1))
        if not 0 <= rate + evidence.sign * detect <= 1:
            raise InputError(
                f"--detect {detect:g} is more than a rate of {rate:.3g} can gain. Give the change in the rate, such as "
                "0.02 for two points."
            )
