"""What would this rule, or that one, have achieved?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from logged_bandits.base.effort import Effort
from logged_bandits.base.errors import InputError
from logged_bandits.base.estimate import Estimate
from logged_bandits.evaluation.estimators import ESTIMATORS
from logged_bandits.evaluation.evidence import Evidence, PolicyTerms
from logged_bandits.evaluation.finite_sample import finite_sample_bounds
from logged_bandits.evaluation.intervals import Intervals, verdict_of
from logged_bandits.evaluation.notices import evidence_notices, precision_notices
from logged_bandits.evaluation.sensitivity import of_gain
from logged_bandits.evaluation.tally import Parameters, Tally
from logged_bandits.evaluation.targets import AppliedPolicy, applied, prepared
from logged_bandits.evaluation.user_arrays import UserArray
from logged_bandits.logs.log import Log
from logged_bandits.logs.streaming import AnyLog
from logged_bandits.nuisance.cross_fitting import NuisanceModels
from logged_bandits.results.records import PolicyEvidence
from logged_bandits.results.result import Evaluation
from logged_bandits.workflows.hidden_bias import Gammas, gammas_for, yardstick
from logged_bandits.workflows.options import check_choice, checked_models, running
from logged_bandits.workflows.policy_counts import PolicyCounts, policy_notices, saw_these_rows
from logged_bandits.workflows.recipe import recorded
from logged_bandits.workflows.rows import ModelledRows, Rows

_TRAINED_ON_THESE_ROWS = "the policy was learned from rows of this log, so its score here is too kind"


@recorded
def evaluate(
    log: AnyLog,
    policies: Mapping[str, Any],
    *,
    estimator: str | Sequence[str] = "dr",
    outcome_model: Any = None,
    propensity_model: Any = None,
    outcome_predictions: Any = None,
    gamma: Gammas = None,
    effort: Effort = "normal",
    sample_rows: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Any = None,
    quiet: bool = False,
) -> Evaluation:
    """Estimate each policy's value, and its gain over current practice.

    Args:
        policies: By name: `Always`, `PolicyColumn`, `PolicyPrefix`, a learned `Policy`, an array of labels or
            of (n, k) probabilities, or a function that returns one from the table.
        estimator: One name or several. The first gives the value, the gain and the verdict.
        outcome_predictions: (n, k) expected outcomes from a model that was not fitted on these rows, in place of ours.
        gamma: Strengths of hidden confounding to give bounds at, beside the usual ones.
        outcome_model: A scikit-learn regressor or classifier to use in place of ours.
        propensity_model: A scikit-learn classifier to use in place of ours.
        sample_rows: The most rows that models are fitted on: by default 400,000, or fewer of a wide log.
            A larger log is streamed.
        scheduler: A Dask scheduler's address, or a `distributed.Client`, whose workers do the work.
    """
    models = checked_models(log, NuisanceModels(effort, seed, outcome_model, propensity_model))
    gammas = gammas_for(log, gamma)
    names = list(dict.fromkeys([estimator] if isinstance(estimator, str) else estimator))
    for name in names or [""]:
        check_choice("--estimator", name, ESTIMATORS)
    if not isinstance(policies, Mapping) or not policies:
        raise InputError("Give one or more policies by name, such as {'all A': Always('A')}.")
    uses_model = any(ESTIMATORS[name].uses_model for name in names)
    fits_outcomes = uses_model and outcome_predictions is None
    needs_sample = (
        fits_outcomes
        or gamma is not None
        or not log.roles.records_propensities
        or any(ESTIMATORS[name].tunes_on_rows for name in names)
    )

    with running(threads, scheduler, quiet):
        held = Rows.of(log, sample_rows, seed, needs_sample=needs_sample)
        whole = log if isinstance(log, Log) else held.log
        policies = {str(name): prepared(str(name), policy, whole) for name, policy in policies.items()}
        targets = {name: applied(name, policy, held.log) for name, policy in policies.items()}
        held = replace(held, log=held.log.without_features([name for one in targets.values() for name in one.held_in]))
        given = None
        if outcome_predictions is not None:
            given = UserArray.of(outcome_predictions, whole, "outcome_predictions", "an array", dimensions=(2, 3))
        rows = held.modelled(models, outcomes=given or fits_outcomes)
        policy_terms = [target.terms(rows.evidence) for target in targets.values()]
        parameters = _tuned(names, policy_terms, rows.log)
        if rows.large:
            columns = [name for target in targets.values() for name in target.reads]
            (tally, all_counts), unread = rows.summed(partial(_score_batch, policies, parameters), columns)
        else:
            (tally, all_counts), unread = _score(list(targets.values()), parameters, rows.log, rows.evidence), []
        checked = rows.checked(unread)
        intervals = replace(Intervals.of(tally, rows.evidence), estimator=names[0], seed=seed)
        judging = _Judging(rows, intervals, parameters, gammas if uses_model and rows.representative else [])
        found, notices = [], [*checked.notices, *precision_notices(intervals)]
        for at, (name, counts, gain) in enumerate(zip(targets, all_counts, intervals.gains(), strict=True)):
            target = targets[name]
            found.append(judging.policy(at, name, target, counts, gain))
            notices += policy_notices(name, target, counts, rows)
            notices += evidence_notices(f"Policy {name!r}", intervals, at, range_known=whole.known_range is not None)
        strengths = yardstick(rows.log) if uses_model else []

    return Evaluation(
        **rows.facts("evaluate", seed),
        current_practice=intervals.current_practice(),
        warnings=list(dict.fromkeys(notices)),
        yardstick=strengths,
        diagnostics=checked.facts,
        estimator=names[0],
        policies=found,
    )


def _tuned(estimators: list[str], policy_terms: list[PolicyTerms], log: Log) -> Parameters:
    tuners = {name: ESTIMATORS[name].parameter for name in estimators}
    return {
        name: [tune(terms.inputs, log.sample.weight, log.census.rows) if tune else None for terms in policy_terms]
        for name, tune in tuners.items()
    }


def _score_batch(
    policies: dict[str, Any], parameters: Parameters, batch: Log, evidence: Evidence
) -> tuple[Tally, tuple[PolicyCounts, ...]]:
    return _score([applied(name, policy, batch) for name, policy in policies.items()], parameters, batch, evidence)


def _score(
    targets: list[AppliedPolicy], parameters: Parameters, log: Log, evidence: Evidence
) -> tuple[Tally, tuple[PolicyCounts, ...]]:
    tally = Tally.of(evidence, [target.terms(evidence) for target in targets], parameters)
    return tally, tuple(PolicyCounts.of(target, log) for target in targets)


@dataclass(frozen=True, eq=False)
class _Judging:
    rows: ModelledRows
    intervals: Intervals
    parameters: Parameters
    gammas: list[float]

    def policy(self, at: int, name: str, target: AppliedPolicy, counts: PolicyCounts, gain: Estimate) -> PolicyEvidence:
        rows, intervals, log = self.rows, self.intervals, self.rows.log
        weights, unsupported = intervals.tally.weights[at], intervals.unsupported_share(at)
        reason = ESTIMATORS[intervals.estimator].why_no_verdict(recorded_propensities=log.propensity is not None)
        reason = _TRAINED_ON_THESE_ROWS if (seen := saw_these_rows(target, counts)) else reason
        sensitivity = None
        if self.gammas and not reason:
            bias = of_gain(rows.evidence, target.probabilities, 0.0 if target.deferred is None else target.deferred)
            sensitivity = bias.around(gain, self.gammas, sampled=rows.large is not None)
        bounds = (
            None
            if seen or rows.large
            else finite_sample_bounds(log, target, rows.evidence, len(intervals.tally.weights))
        )
        return PolicyEvidence(
            name=name,
            verdict=None if reason else verdict_of(gain, unsupported),
            no_verdict_reason=reason,
            value=intervals.value(at),
            gain=gain,
            estimators={key: replace(intervals, estimator=key).value(at) for key in self.parameters},
            estimator_parameters={key: one for key, each in self.parameters.items() if (one := each[at]) is not None},
            finite_sample_bounds=bounds,
            effective_rows=weights.effective_rows,
            mean_weight=intervals.tally.mean((at, "weight")).value,
            largest_weight_share=weights.largest / weights.total if weights.total else None,
            unsupported_share=unsupported,
            action_shares=dict(zip(log.actions, (counts.weight / log.census.rows).tolist(), strict=True)),
            breakdown_gamma=sensitivity.breakdown_gamma if sensitivity else None,
            sensitivity=sensitivity,
        )
