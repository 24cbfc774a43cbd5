"""What would this rule, or that one, have achieved?"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from logged_bandits.core.errors import InputError, Notice, quoted
from logged_bandits.core.log import Log
from logged_bandits.core.moments import Moments
from logged_bandits.core.results import PolicyEvidence
from logged_bandits.core.sample import Effort
from logged_bandits.diagnostics.check import Subject
from logged_bandits.diagnostics.registry import run_checks
from logged_bandits.engine.parallel import using_threads
from logged_bandits.engine.progress import showing_progress
from logged_bandits.evaluation.bounds import bernstein_bound, likelihood_bound, log_smoothing_bound
from logged_bandits.evaluation.estimators import ESTIMATORS, Parts
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.intervals import verdict_of
from logged_bandits.evaluation.scores import score
from logged_bandits.evaluation.sensitivity import of_gain
from logged_bandits.models.cross_fitting import Models
from logged_bandits.models.logging_policy import LoggingPolicy
from logged_bandits.workflows.doubts import evidence_notices
from logged_bandits.workflows.hidden_bias import Gammas, gammas_for, yardstick
from logged_bandits.workflows.options import check_choice, checked_models
from logged_bandits.workflows.recipe import recorded
from logged_bandits.workflows.results import Evaluation, log_facts, shares
from logged_bandits.workflows.targets import Target, given_predictions, resolve

_MOST_ROWS_FOR_LIKELIHOOD = 200_000
_OWN_HOMEWORK = "the policy was learned from rows of this log, so its score here is too kind"


@recorded
def evaluate(
    log: Log,
    policies: Mapping[str, Any],
    *,
    estimator: str | Sequence[str] = "dr",
    outcome_model: Any = None,
    propensity_model: Any = None,
    outcome_predictions: Any = None,
    gamma: Gammas = None,
    effort: Effort = "normal",
    seed: int = 0,
    threads: int | None = None,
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
    """
    models = checked_models(log, Models(effort, seed, outcome_model, propensity_model))
    gammas = gammas_for(log, gamma)
    names = list(dict.fromkeys([estimator] if isinstance(estimator, str) else estimator))
    for name in names or [""]:
        check_choice("--estimator", name, ESTIMATORS)
    if not isinstance(policies, Mapping) or not policies:
        raise InputError("Give one or more policies by name, such as {'all A': Always('A')}.")

    with using_threads(threads), showing_progress(not quiet):
        targets = {str(name): resolve(str(name), policy, log) for name, policy in policies.items()}
        log = log.without_features([column for target in targets.values() for column in target.columns])
        logging = LoggingPolicy.of(log, models)
        uses_model = any(ESTIMATORS[name].uses_model for name in names)
        predicted: np.ndarray | None
        if outcome_predictions is not None:
            predicted = given_predictions(outcome_predictions, log)
        else:
            predicted = models.cross_fit_outcomes(log.adjusting) if uses_model else None
        evidence = Evidence.of(log, logging, predicted)
        splits = [
            evidence.split(target.probabilities, target.elsewhere, target.deferred) for target in targets.values()
        ]
        scores = {name: score(evidence, splits, ESTIMATORS[name], seed) for name in names}
        checked, strengths = run_checks(Subject(log, logging, evidence.predicted)), yardstick(log) if uses_model else []

    headline = scores[names[0]]
    intervals, gains = headline.intervals, headline.gains()
    no_verdict = ESTIMATORS[names[0]].why_no_verdict(recorded_propensities=log.propensity is not None)
    notices, found = list(checked.notices), []
    for policy, (name, target) in enumerate(targets.items()):
        reason = _OWN_HOMEWORK if target.saw_these_rows else no_verdict
        weights, unsupported = intervals.tally.weights[policy], intervals.unsupported_share(policy)
        notices += _target_notices(name, target, log, logging)
        notices += evidence_notices(f"Policy {name!r}", intervals, policy, range_known=log.known_range is not None)
        tuned = {key: one.parameters[policy] for key, one in scores.items()}
        bounded = gammas and uses_model and not reason
        sensitivity = (
            of_gain(evidence, target.probabilities, target.deferred).around(gains[policy], gammas) if bounded else None
        )
        found.append(
            PolicyEvidence(
                name=name,
                verdict=None if reason else verdict_of(gains[policy], unsupported),
                no_verdict_reason=reason,
                value=headline.value(policy),
                gain=gains[policy],
                estimators={key: one.value(policy) for key, one in scores.items()},
                estimator_parameters={key: parameter for key, parameter in tuned.items() if parameter is not None},
                finite_sample_bounds=_guarantees(log, target, splits[policy][0], len(targets)),
                effective_rows=weights.effective_rows,
                mean_weight=intervals.tally.mean((policy, "weight")).value,
                largest_weight_share=weights.largest / weights.total if weights.total else None,
                unsupported_share=unsupported,
                action_shares=shares(log, log.sample.weight @ target.probabilities),
                breakdown_gamma=sensitivity.breakdown_gamma if sensitivity else None,
                sensitivity=sensitivity,
            )
        )
    return Evaluation(
        **log_facts(log, command="evaluate", seed=seed),
        current_practice=intervals.current_practice(),
        warnings=list(dict.fromkeys(notices)),
        yardstick=strengths,
        diagnostics=checked.facts,
        estimator=names[0],
        policies=found,
    )


def _guarantees(log: Log, target: Target, parts: Parts, n_policies: int) -> dict[str, float | None] | None:
    """The worst that the value can be, at 95% for all the policies at once, where the bounds' conditions hold."""
    roles, rows = log.roles, len(log)
    if (
        log.propensity is None
        or log.known_range is None
        or rows < 2
        or roles.cluster
        or roles.weight
        or target.saw_these_rows
    ):
        return None
    if np.any(target.deferred):
        return None
    span, error, cap = parts.best - parts.worst, 0.05 / n_policies, np.sqrt(rows)
    weight, reward = parts.weight, (parts.outcome - parts.worst) / span
    largest = np.inf
    if log.all_propensities is not None and parts.mass.min() > 1 - 1e-9:
        largest = (target.probabilities / log.all_propensities.clip(min=1e-300)).max()
    bounds = {
        "log_smoothing": log_smoothing_bound(weight, reward, 1 / cap, error),
        "bernstein": bernstein_bound(np.minimum(weight, cap) * reward, cap, error),
        "empirical_likelihood": (
            likelihood_bound(weight, reward, (0, max(largest, 1)), error) if rows <= _MOST_ROWS_FOR_LIKELIHOOD else None
        ),
    }
    return {
        name: None if bound is None else parts.worst + span * np.clip(bound, 0, 1) for name, bound in bounds.items()
    }


def _target_notices(name: str, target: Target, log: Log, logging: LoggingPolicy) -> list[Notice]:
    notices = list(target.notices)
    if target.never_logged:
        message = f"Policy {name!r} takes {quoted(target.never_logged)}, but the log has only {quoted(log.actions)}."
        notices.append(Notice("action_never_logged", message))
    if target.saw_these_rows:
        message = f"Policy {name!r} was learned from rows of this log, so it gets no verdict. Evaluate it on new rows."
        notices.append(Notice("training_overlap", message))
    if set(target.columns) - set(log.features) and _predicts_action(target, log, logging):
        message = (
            f"Policy {name!r} predicts the logged action beyond the features. It may rest on something that also "
            "shaped the outcome, which would bias its value. If it was known before the action, add its columns to "
            "--features."
        )
        notices.append(Notice("policy_predicts_action", message))
    return notices


def _predicts_action(target: Target, log: Log, logging: LoggingPolicy) -> bool:
    """A score test: do the policy's choices go with the part of the logged actions that the features leave open?"""
    centred = target.probabilities - target.probabilities.mean(axis=0)
    logged = centred[log.sample.logged]
    expected = log.all_propensities if logging.estimated is None else logging.estimated
    terms = (
        logged / logging.propensity - centred.sum(axis=1)
        if expected is None
        else logged - (centred * expected).sum(axis=1)
    )
    moments = Moments.of({"agreement": terms}, log.sample.group)
    return abs(moments.means[0]) > 4 * moments.std_error(moments.mean("agreement")) + 1e-9
