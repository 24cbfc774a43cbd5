"""What should we do for each case, and is that really better than what we do now?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from logged_bandits.core.errors import InputError
from logged_bandits.core.log import Log
from logged_bandits.core.policy import Policy
from logged_bandits.core.results import Candidate
from logged_bandits.core.rule import Caution
from logged_bandits.core.sample import Effort
from logged_bandits.diagnostics.check import Subject
from logged_bandits.diagnostics.registry import run_checks
from logged_bandits.engine.parallel import using_threads
from logged_bandits.engine.progress import showing_progress, stage
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.intervals import verdict_of
from logged_bandits.evaluation.scores import doubly_robust, doubly_robust_difference
from logged_bandits.evaluation.sensitivity import of_gain
from logged_bandits.learners.base import Learned, Learner
from logged_bandits.learners.caution import gaps_ahead, guarded, with_caution
from logged_bandits.learners.constant import CONSTANT, best_single_action
from logged_bandits.learners.neural import ObjectiveName
from logged_bandits.learners.outcome import OutcomePolicy
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.learners.task import Task
from logged_bandits.learners.tree import TreePolicy
from logged_bandits.models.logging_policy import LoggingPolicy
from logged_bandits.models.tuning import Strengths
from logged_bandits.workflows.doubts import evidence_notices
from logged_bandits.workflows.hidden_bias import Gammas, gammas_for, yardstick
from logged_bandits.workflows.holdout import hold_out
from logged_bandits.workflows.means import Means
from logged_bandits.workflows.options import checked_models, configured
from logged_bandits.workflows.recipe import recorded
from logged_bandits.workflows.results import Learning, log_facts, shares
from logged_bandits.workflows.selection import Choice, choose
from logged_bandits.workflows.tree_evidence import tree_findings


@recorded
def learn_policy(
    log: Log,
    *,
    method: str | Learner = "auto",
    objective: ObjectiveName | None = None,
    strength: Strengths = None,
    depth: int | None = None,
    min_leaf: int | None = None,
    time_limit: float | None = None,
    decide_on: Sequence[str] | str | None = None,
    cost: Mapping[Any, float | str] | None = None,
    budget: float | None = None,
    capacity: Mapping[Any, float] | None = None,
    outcome_worth: float | None = None,
    cautious: bool = False,
    gamma: Gammas = None,
    effort: Effort | None = None,
    holdout: float = 0.3,
    refit: bool = True,
    outcome_model: Any = None,
    propensity_model: Any = None,
    seed: int | None = None,
    threads: int | None = None,
    quiet: bool = False,
) -> Learning:
    """Set rows aside, learn and choose on the rest, and test the one winner on them once.

    Args:
        method: "auto", a method's name, or a learner such as `LinearPolicy(penalty=1)`.
        objective: For poem, norm-poem, deep-treat and dacpol: "doubly-robust" (the default) or "paper".
        strength: For the same methods: lambda, or several to choose from.
        depth: For tree, as are `min_leaf` and `time_limit`: see `TreePolicy`.
        decide_on: The features that the policy may read. All of them still adjust for confounding.
        cost: By action, a number or a column. Other actions are free.
        budget: The most that the mean cost per case may be.
        capacity: By action, the largest share of cases that may get it.
        outcome_worth: What a unit of outcome is worth in the costs' units. With it, the policy maximises the net.
        cautious: Leave a case to current practice where the log is too thin or the gain too small.
        gamma: Strengths of hidden confounding to give bounds at, beside the usual ones.
        effort: "quick", "normal" (the default) or "thorough".
        holdout: The share of rows, or of clusters, that is kept for the test.
        refit: Whether the returned policy is the winning method fitted again on all rows. A tree never is.
        outcome_model: A scikit-learn regressor or classifier to use in place of ours.
        propensity_model: A scikit-learn classifier to use in place of ours.
        seed: 0 by default. Like `effort` and the models, it is the learner's own unless given here.
    """
    shared = {"effort": effort, "seed": seed, "outcome_model": outcome_model, "propensity_model": propensity_model}
    own = {"objective": objective, "strength": strength, "depth": depth, "min_leaf": min_leaf, "time_limit": time_limit}
    # For auto, the outcome method carries the shared options.
    known: dict[str, type[Learner]] = {"auto": OutcomePolicy, **LEARNERS}
    learner = configured(method, known, threads=threads, **own, **shared)
    models, gammas = checked_models(log, learner.models), gammas_for(log, gamma)
    deciding = log if decide_on is None else log.deciding_on(decide_on)
    means = Means.of(log, cost or {}, budget, capacity or {}, outcome_worth)
    _check_honoured(learner, means, cautious=cautious, restricted=deciding is not log)
    held_out, notices = hold_out(log, holdout, models.seed)

    with using_threads(learner.threads), showing_progress(not quiet):
        logging = LoggingPolicy.of(log, models)
        whole = Task.of(
            log, logging, models, deciding, charges=means.limits.per_cost * means.costs if outcome_worth else None
        )
        training = whole.take(~held_out)
        # Only expected outcomes can be weighed against costs, so with them there is nothing to choose.
        chooses = method == "auto" and not (means.limits.bind or outcome_worth)
        choice = (
            choose(training) if chooses else Choice(learner, [Candidate(method=learner.name, validation_value=None)])
        )
        best_action, constant = best_single_action(training)

        def fit(winner: Learner | None, task: Task, rows: np.ndarray) -> Learned:
            task = with_caution(task) if cautious else task
            learned = winner.learn(task) if winner else Learned(constant, {})
            rule = learned.rule
            if rule.scores == "expected":
                rule = means.applied(rule, task.sample, rows, models.seed)
            return learned._replace(rule=guarded(rule, task, gaps_ahead(log, logging)) if cautious else rule)

        with stage("Learning the policy"):
            tested = saved = fit(choice.learner, training, ~held_out)
        if refit and choice.learner and not isinstance(choice.learner, TreePolicy):
            with stage("Refitting on all rows"):
                chosen = {"strength": tested.settings["lambda"]} if "lambda" in tested.settings else {}
                saved = fit(replace(choice.learner, **chosen), replace(whole, reports=False), np.ones(len(log), bool))

        x, available = deciding.sample.x, log.sample.available
        as_tested = tested.rule.distribution(x, available, means.costs)
        as_saved = as_tested if saved is tested else saved.rule.distribution(x, available, means.costs)
        evidence = Evidence.of(log, logging, None).take(held_out)
        evidence = replace(evidence, predicted=training.outcome.predictor.predict(evidence.sample.x))
        if isinstance(tested.rule.guard, Caution) and log.propensity is None and log.time is None:
            # Two estimates of one floor would disagree at its edge; the policy's is the stricter.
            evidence = replace(
                evidence, supported=evidence.supported | tested.rule.guard.supports(x[held_out], available[held_out])
            )
        target = as_tested[held_out]
        if means.limits.bind:
            constant = means.applied(constant, training.sample, ~held_out, models.seed, net_already=True)
        untailored = constant.distribution(x[held_out], available[held_out], means.costs[held_out])
        curve = (
            means.budget_curve(tested.rule, training.sample, x[held_out], evidence, held_out, models.seed)
            if means.sources and tested.rule.scores == "expected"
            else []
        )
        checked, strengths = run_checks(Subject(log, logging, None)), yardstick(log)

    refitted, name = saved is not tested, choice.learner.name if choice.learner else CONSTANT
    priced = saved.rule.prices is not None and saved.rule.prices.per_cost != 0
    policy = Policy.of(
        deciding,
        saved.rule,
        method=name,
        rows=np.flatnonzero(~held_out | refitted),
        costs=means.sources if priced else (),
    )
    intervals = doubly_robust(evidence, target)
    gain, unsupported = intervals.gains()[0], intervals.unsupported_share(0)
    verdict = verdict_of(gain, unsupported)
    sensitivity = of_gain(evidence, target, 1 - target.sum(axis=1)).around(gain, gammas) if gammas else None
    notices += [*choice.notices, *tested.notices, *saved.notices]
    notices += evidence_notices("The learned policy", intervals, 0, range_known=log.known_range is not None)
    return Learning(
        **log_facts(log, command="learn", seed=models.seed),
        current_practice=intervals.current_practice(),
        warnings=list(dict.fromkeys([*checked.notices, *notices])),
        yardstick=strengths,
        diagnostics=checked.facts,
        method=name,
        settings=tested.settings,
        effort=models.effort,
        decide_on=None if deciding is log else deciding.features,
        verdict="not_shown" if verdict == "worse" else verdict,
        value=intervals.value(0),
        gain=gain,
        net_gain=means.net_gain(evidence, target, held_out),
        best_action=log.actions[best_action],
        gain_over_best_action=doubly_robust_difference(evidence, target, untailored),
        action_shares=shares(log, log.sample.weight @ as_saved),
        deferred_share=float(np.average(1 - as_saved.sum(axis=1), weights=log.sample.weight)) if cautious else None,
        mixes_actions=policy.mixes_actions,
        spending=means.spending(evidence, target, held_out),
        budget_curve=curve,
        effective_rows=intervals.tally.weights[0].effective_rows,
        unsupported_share=unsupported,
        training_rows=len(training.sample),
        holdout_rows=len(target),
        refit=refitted,
        refit_agreement=float(np.mean(1 - np.abs(as_saved - as_tested).max(axis=1))) if refitted else None,
        candidates=choice.candidates,
        breakdown_gamma=sensitivity.breakdown_gamma if sensitivity else None,
        sensitivity=sensitivity,
        **tree_findings(policy, x[held_out], evidence, target),
        policy=policy,
    )


def _check_honoured(learner: Learner, means: Means, *, cautious: bool, restricted: bool) -> None:
    if means.limits.bind and not isinstance(learner, OutcomePolicy):
        limit = "--capacity" if means.limits.budget is None else "--budget"
        raise InputError(
            f"--method {learner.name} cannot honour {limit}, which needs expected outcomes. Use auto or outcome."
        )
    if cautious and means.limits.bind:
        raise InputError(
            "--cautious cannot honour --budget or --capacity: current practice need not keep to them. Leave one out."
        )
    if cautious and (restricted or means.outcome_worth) and not isinstance(learner, TreePolicy):
        raise InputError(
            "--cautious with --decide-on or --outcome-worth needs --method tree. Use that, or leave one out."
        )
