"""What should we do for each case, and is that really better than what we do now?"""

from dataclasses import replace
from typing import Any

import numpy as np

from logged_bandits.core.log import Log
from logged_bandits.core.policy import Policy
from logged_bandits.core.results import Candidate
from logged_bandits.core.sample import Effort
from logged_bandits.engine.parallel import using_threads
from logged_bandits.engine.progress import showing_progress, stage
from logged_bandits.evaluation.estimators import ESTIMATORS
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.intervals import verdict_of
from logged_bandits.evaluation.scores import score
from logged_bandits.learners.base import Learned, Learner
from logged_bandits.learners.constant import CONSTANT, best_single_action
from logged_bandits.learners.neural import ObjectiveName
from logged_bandits.learners.outcome import OutcomePolicy
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.learners.task import Task
from logged_bandits.models.logging_policy import LoggingPolicy
from logged_bandits.models.tuning import Strengths
from logged_bandits.workflows.doubts import evidence_notices
from logged_bandits.workflows.holdout import hold_out
from logged_bandits.workflows.options import checked_models, configured
from logged_bandits.workflows.overlap import overlap_notices
from logged_bandits.workflows.results import Learning, log_facts, shares
from logged_bandits.workflows.selection import Choice, choose


def learn_policy(
    log: Log,
    *,
    method: str | Learner = "auto",
    objective: ObjectiveName | None = None,
    strength: Strengths = None,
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
        effort: "quick", "normal" (the default) or "thorough".
        holdout: The share of rows, or of clusters, that is kept for the test.
        refit: Whether the returned policy is the winning method fitted again on all rows, or the tested one.
        outcome_model: A scikit-learn regressor or classifier to use in place of ours.
        propensity_model: A scikit-learn classifier to use in place of ours.
        seed: 0 by default. Like `effort` and the models, it is the learner's own unless given here.
    """
    shared = {"effort": effort, "seed": seed, "outcome_model": outcome_model, "propensity_model": propensity_model}
    # For auto, the outcome method carries the shared options.
    known: dict[str, type[Learner]] = {"auto": OutcomePolicy, **LEARNERS}
    learner = configured(method, known, objective=objective, strength=strength, **shared)
    models = checked_models(log, learner.models)
    held_out, notices = hold_out(log, holdout, models.seed)

    with using_threads(learner.threads if threads is None else threads), showing_progress(not quiet):
        logging = LoggingPolicy.of(log, models)
        whole = Task.of(log, logging, models)
        training = whole.take(~held_out)
        choice = (
            choose(training)
            if method == "auto"
            else Choice(learner, [Candidate(method=learner.name, validation_value=None)])
        )
        best_action, constant = best_single_action(training)
        with stage("Learning the policy"):
            tested = choice.learner.learn(training) if choice.learner else Learned(constant, {})

        test = log.sample.take(held_out)
        evidence = replace(
            Evidence.of(log, logging, None).take(held_out), predicted=training.outcome.predictor.predict(test.x)
        )
        tested_choices = tested.rule.choose(log.sample.x, log.sample.available)
        one_hot = np.eye(len(log.actions))
        target = one_hot[tested_choices[held_out]]
        intervals = score(evidence, [evidence.split(target)], ESTIMATORS["dr"], models.seed).intervals
        difference = evidence.split(target - one_hot[constant.choose(test.x, test.available)])
        over_constant = score(evidence, [difference], ESTIMATORS["dr"], models.seed).intervals

        saved, saved_choices = tested, tested_choices
        if refit and choice.learner:
            with stage("Refitting on all rows"):
                saved = choice.learner.learn(replace(whole, reports=False))
            saved_choices = saved.rule.choose(log.sample.x, log.sample.available)

    refitted, name = saved is not tested, choice.learner.name if choice.learner else CONSTANT
    gain, unsupported = intervals.gains()[0], intervals.unsupported_share(0)
    verdict = verdict_of(gain, unsupported)
    notices += [*choice.notices, *tested.notices, *saved.notices]
    doubts = evidence_notices("The learned policy", intervals, 0, range_known=log.known_range is not None)
    return Learning(
        **log_facts(log, command="learn", seed=models.seed),
        current_practice=intervals.current_practice(),
        warnings=list(dict.fromkeys([*log.warnings, *notices, *overlap_notices(log, logging), *doubts])),
        method=name,
        settings=tested.settings,
        effort=models.effort,
        verdict="not_shown" if verdict == "worse" else verdict,
        value=intervals.value(0),
        gain=gain,
        best_action=log.actions[best_action],
        gain_over_best_action=over_constant.gain_of_difference(0),
        action_shares=shares(log, np.bincount(saved_choices, log.sample.weight, len(log.actions))),
        effective_rows=intervals.tally.weights[0].effective_rows,
        unsupported_share=unsupported,
        training_rows=len(training.sample),
        holdout_rows=len(test),
        refit=refitted,
        refit_agreement=float(np.mean(saved_choices == tested_choices)) if refitted else None,
        candidates=choice.candidates,
        policy=Policy.of(log, saved.rule, method=name, rows=np.flatnonzero(~held_out | refitted)),
    )
