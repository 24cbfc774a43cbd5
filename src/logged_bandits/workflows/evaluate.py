"""What would this rule, or that one, have achieved?"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from logged_bandits.base.effort import Effort
from logged_bandits.base.errors import InputError
from logged_bandits.evaluation.estimators import ESTIMATORS
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.policy_evidence import compare_policies
from logged_bandits.evaluation.policy_scoring import apply_policies, score_policies
from logged_bandits.evaluation.targets import columns_to_read, prepared
from logged_bandits.evaluation.user_arrays import UserArray
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.results.result import Evaluation
from logged_bandits.sources.source import LogSource
from logged_bandits.sources.streaming import AnyLog
from logged_bandits.workflows.common_findings import check_log, common_findings
from logged_bandits.workflows.options import Gammas, check_choice, checked_models, gammas_for, running
from logged_bandits.workflows.recipe import recorded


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
    estimators = _checked_estimators(estimator)
    if not isinstance(policies, Mapping) or not policies:
        raise InputError("Give one or more policies by name, such as {'all A': Always('A')}.")
    uses_outcomes = any(ESTIMATORS[name].uses_model for name in estimators)
    # A log with missing outcomes needs the model of them, whatever the estimator.
    has_gaps = log.census.keeps_missing_outcomes
    fits_outcomes = (uses_outcomes or has_gaps) and outcome_predictions is None
    needs_sample = (
        fits_outcomes
        or has_gaps
        or gamma is not None
        or not log.roles.records_propensities
        or any(ESTIMATORS[name].tunes_on_rows for name in estimators)
    )

    with running(threads, scheduler, quiet):
        reads = partial(columns_to_read, list(policies.values()))
        source = LogSource.of(log, sample_rows, seed, needs_sample=needs_sample, reads=reads)
        policies = {str(name): prepared(str(name), policy, source.loaded) for name, policy in policies.items()}
        predictions = _own_predictions(outcome_predictions, source.loaded)
        arrays = [one for one in (*policies.values(), predictions) if isinstance(one, UserArray)]
        if observed_only := any(array.lacks_cases(source.log) for array in arrays):
            observed = source.observed()
            policies |= {
                name: one.spread_over(observed) for name, one in policies.items() if isinstance(one, UserArray)
            }
            predictions = predictions and predictions.spread_over(observed)
        targets = apply_policies(policies, source.log)
        source = source.without_features([name for target in targets.values() for name in target.held_in])
        modelled = ModelledLog.of(
            source, models, outcomes=fits_outcomes, predictions=predictions, observed_only=observed_only
        )
        scored = score_policies(modelled, policies, targets, estimators)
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
            seed=seed,
            current_practice=comparison.current_practice,
            unread=scored.unread,
            notices=comparison.notices,
            with_yardstick=uses_outcomes,
        )
    return Evaluation(**vars(common), estimator=estimators[0], policies=comparison.policies)


def _checked_estimators(given: str | Sequence[str]) -> list[str]:
    names = list(dict.fromkeys([given] if isinstance(given, str) else given))
    for name in names or [""]:
        check_choice("--estimator", name, ESTIMATORS)
    return names


def _own_predictions(given: Any, log: Log) -> UserArray | None:
    return None if given is None else UserArray.of(given, log, "outcome_predictions", "an array", dimensions=(2, 3))
