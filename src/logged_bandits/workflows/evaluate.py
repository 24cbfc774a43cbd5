"""What would this rule, or that one, have achieved?"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from logged_bandits.base.effort import Effort
from logged_bandits.base.errors import InputError
from logged_bandits.catalogues.space import CatalogueSpace
from logged_bandits.doses.shift import Shift
from logged_bandits.evaluation.group_differences import least_p_value
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.monitoring import check_looks, with_looks
from logged_bandits.evaluation.policy_evidence import compare_policies
from logged_bandits.evaluation.policy_kinds import PolicyProbability
from logged_bandits.evaluation.policy_scoring import policy_scores, score_policies
from logged_bandits.evaluation.row_scores import ComparedRows, RowScores
from logged_bandits.evaluation.user_arrays import UserArray
from logged_bandits.inference.estimators import ESTIMATORS
from logged_bandits.logs.log import Log
from logged_bandits.logs.outcome_kind import PlainOutcome
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.options.refusals import refuse_unused
from logged_bandits.sequences.log import SequenceLog
from logged_bandits.sources.streaming import AnyLog
from logged_bandits.workflows.common_findings import check_log, common_findings
from logged_bandits.workflows.comparing import Compared
from logged_bandits.workflows.kinds import loaded
from logged_bandits.workflows.options import (
    Gammas,
    Names,
    check_choice,
    checked_models,
    gammas_for,
    other_outcome_names,
    running,
)
from logged_bandits.workflows.question import question
from logged_bandits.workflows.records import AnyEvaluation, Evaluation, RegimeEvaluation
from logged_bandits.workflows.sequence_questions import evaluate_regimes


@question("evaluate", AnyEvaluation)
def evaluate(
    log: AnyLog | SequenceLog,
    policies: Mapping[str, Any],
    *,
    against: Any = None,
    by: str | None = None,
    also: Names = None,
    estimator: str | Sequence[str] | None = None,
    outcome_model: Any = None,
    propensity_model: Any = None,
    outcome_predictions: Any = None,
    bandwidth: float | None = None,
    follow: float | None = None,
    gamma: Gammas = None,
    monitor: int | None = None,
    adaptive: bool = False,
    effort: Effort = "normal",
    sample_rows: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Any = None,
    quiet: bool = False,
) -> Evaluation | RegimeEvaluation:
    """Estimate each policy's value, and its gain over current practice or another baseline (off-policy evaluation).

    Args:
        log: The log, from `read_log` or `Log.from_arrays`.
        policies: By name: `Always`, `PolicyColumn`, `PolicyPrefix`, `PolicyProbability`, `Shift`, `Sequence`, a
            learned `Policy`, an array of labels or of (n, k) probabilities, or a function that returns such an
            array. A function gets the table as you gave it (pandas for a file), without the action, outcome and
            propensity. An array needs a row for each case, also for those whose missing outcome is adjusted for.
        against: A baseline in place of current practice: an action, a column of actions, a model.zip, or any
            policy.
        by: A column whose subgroups each get an estimate, with a test that they differ.
        also: The columns of other outcomes to report, such as harms. They are never features.
        estimator: One name or several. The first gives the value, the gain and the verdict. By default it is "dr"
            or, with a `PolicyProbability`, "snips".
        outcome_model: A scikit-learn regressor or classifier, in place of the default outcome model.
        propensity_model: A scikit-learn classifier, in place of the default propensity model.
        outcome_predictions: (n, k) expected outcomes from a model that was not fitted on these rows, in place of
            ours.
        bandwidth: For doses: each dose is evaluated give or take this much. By default it follows from their
            spread.
        follow: For sequences: the share of the steps that a regime decides. Current practice decides the rest.
        gamma: Further strengths of unmeasured confounding, as odds ratios, to give bounds at.
        monitor: The rows that you plan to log, fixed before the first look. The intervals then hold at every look.
        adaptive: Whether the logging policy was still learning, as a bandit is. It needs `time` and recorded
            propensities.
        effort: "quick", "normal" (the default) or "thorough".
        sample_rows: The most rows that models are fitted on: by default 400,000, or fewer of a wide log. A larger
            log is streamed.
        seed: The seed of every random choice. The default is 0.
        threads: The number of threads: by default, one for each core. The answer does not depend on it.
        scheduler: A Dask scheduler's address, or a `distributed.Client`, whose workers then do the work.
        quiet: Show no progress.

    Returns:
        A result whose `policies` each have a `verdict`, a `value` and a `gain`.
    """
    models = checked_models(NuisanceModels(effort, seed, outcome_model, propensity_model))
    gammas = gammas_for(log, gamma)
    if not isinstance(policies, Mapping) or not policies:
        raise InputError("Give one or more policies by name, such as {'all A': Always('A')}.")
    if isinstance(log, SequenceLog):
        with running(threads, scheduler, quiet), log.opened(sample_rows, seed) as units:
            return evaluate_regimes(units, policies, against, follow, models)
    check_looks(log.roles, monitor, adaptive=adaptive)
    estimators = _checked_estimators(estimator, log, policies)
    uses_outcomes = any(ESTIMATORS[name].uses_model for name in estimators)
    with running(threads, scheduler, quiet):
        # A log with missing or censored outcomes needs the model of them, whatever the estimator.
        has_gaps = log.census.keeps_missing_outcomes or not isinstance(log.roles.outcome_kind, PlainOutcome)
        others = other_outcome_names(log, also)
        fits_outcomes = (uses_outcomes or has_gaps) and outcome_predictions is None
        _check_gamma_applies(gamma, estimators, log, policies)
        if outcome_predictions is not None:
            refuse_unused("outcome_predictions take its place", outcome_model=outcome_model is not None and not others)
        if estimator is not None and not (uses_outcomes or has_gaps):
            refuse_unused(
                f"--estimator {', '.join(estimators)} uses no outcome model",
                outcome_predictions=outcome_predictions is not None,
                outcome_model=outcome_model is not None and not others,
            )
        needs_sample = (
            fits_outcomes
            or has_gaps
            or gamma is not None
            or adaptive
            or not log.roles.records_propensities
            or any(ESTIMATORS[name].tunes_on_rows for name in estimators)
        )

        compared = Compared.of(log, policies, against=against, by=by)
        needs_sample |= compared.needs_sample
        source = loaded(
            log,
            sample_rows,
            seed,
            others=others,
            reads=compared.columns,
            labels=compared.label_columns,
            bandwidth=bandwidth,
            needs_sample=needs_sample,
        )
        predictions = _own_predictions(outcome_predictions, source.loaded)
        given = compared.prepared(source)
        baseline = given.baseline_for(np.ones(source.log.cases, bool))
        modelled = ModelledLog.of(
            given.source.changed(logger_learned=True) if adaptive else given.source,
            models,
            outcomes=fits_outcomes,
            every_propensity=any(ESTIMATORS[name].marginal for name in estimators),
            predictions=predictions,
        )
        unweighted = policy_scores(modelled, given.targets, baseline, estimators) if adaptive else None
        modelled = with_looks(modelled, unweighted, monitor)
        scored = score_policies(
            modelled, given.policies, given.targets, estimators, baseline=baseline, groups=given.groups
        )
        checks = check_log(modelled)
        comparison = compare_policies(
            modelled,
            scored,
            estimator=estimators[0],
            gammas=gammas if uses_outcomes else [],
            seed=seed,
            obstacle=checks.obstacle,
        )
        common = common_findings(
            "evaluate",
            modelled,
            checks,
            models=models,
            current_practice=comparison.current_practice,
            unread=scored.unread,
            notices=comparison.notices,
            with_yardstick=uses_outcomes,
        )
    return Evaluation(
        **vars(common),
        estimator=estimators[0],
        interval=modelled.evidence.interval.name,
        monitor=None if monitor is None else int(monitor),
        adaptive=bool(adaptive),
        policies=comparison.policies,
        against=baseline.name if baseline else None,
        baseline=comparison.baseline,
        by=given.groups.column if given.groups else None,
        by_p_value=least_p_value(policy.by_p_value for policy in comparison.policies),
        row_scores=RowScores(modelled, ComparedRows(baseline, scored.scorer.columns) if baseline else None),
    )


def _checked_estimators(given: str | Sequence[str] | None, log: AnyLog, policies: Mapping[str, Any]) -> list[str]:
    has_black_box = any(isinstance(policy, PolicyProbability) for policy in policies.values())
    if given is None:
        given = "snips" if has_black_box else "dr"
    names = list(dict.fromkeys([given] if isinstance(given, str) else given))
    space = log.roles.space
    for name in names or [""]:
        check_choice("--estimator", name, ESTIMATORS)
        if has_black_box and ESTIMATORS[name].uses_model:
            raise InputError(
                f"--estimator {name} needs all of a policy's probabilities, and --policy-probability gives one. Use "
                "snips or ips."
            )
        if ESTIMATORS[name].marginal and not (isinstance(space, CatalogueSpace) and space.catalogue.encoder.features):
            raise InputError(f"--estimator {name} groups items by their features. Give them with --items.")
    return names


def _check_gamma_applies(gamma: Gammas, estimators: list[str], log: AnyLog, policies: Mapping[str, Any]) -> None:
    """Bounds for hidden confounding need an outcome model, and a verdict to qualify."""
    given = gamma is not None
    if all(isinstance(policy, Shift) for policy in policies.values()):
        refuse_unused("a shift gets no bounds for hidden confounding", gamma=given)
    if not any(ESTIMATORS[name].uses_model for name in estimators):
        refuse_unused(f"its bounds need an outcome model, and the estimator {estimators[0]} uses none", gamma=given)
    if ESTIMATORS[estimators[0]].why_no_verdict(recorded_propensities=log.roles.records_propensities):
        refuse_unused(f"--estimator {estimators[0]} gives no verdict here, and so no bounds", gamma=given)


def _own_predictions(given: Any, log: Log) -> UserArray | None:
    return None if given is None else UserArray.of(given, log, "outcome_predictions", "an array", dimensions=(2, 3))
