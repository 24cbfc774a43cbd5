"""What should we do for each case, and is that really better than what we do now?"""

from dataclasses import replace
from typing import Any

import numpy as np

from logged_bandits.core.errors import InputError, Notice
from logged_bandits.core.folds import set_aside
from logged_bandits.core.log import Log
from logged_bandits.core.policy import Policy
from logged_bandits.core.results import Candidate
from logged_bandits.core.sample import Effort
from logged_bandits.engine.parallel import using_threads
from logged_bandits.engine.progress import showing_progress, stage
from logged_bandits.evaluation.estimators import ESTIMATORS
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.intervals import verdict_of
from logged_bandits.learners.base import Learned, Learner
from logged_bandits.learners.constant import CONSTANT, best_single_action
from logged_bandits.learners.neural import ObjectiveName, Strengths
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.learners.task import Task
from logged_bandits.models.logging_policy import LoggingPolicy
from logged_bandits.workflows.options import check_choice, checked_models
from logged_bandits.workflows.overlap import overlap_notices
from logged_bandits.workflows.results import Learning, log_facts, shares
from logged_bandits.workflows.scoring import evidence_notices, score
from logged_bandits.workflows.selection import Choice, choose

_FEWEST_TRAINING_UNITS, _FEWEST_TEST_UNITS = 8, 3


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
    learner = _learner(method, objective=objective, strength=strength)
    models = checked_models(
        log,
        effort or learner.effort,
        learner.seed if seed is None else seed,
        learner.outcome_model if outcome_model is None else outcome_model,
        learner.propensity_model if propensity_model is None else propensity_model,
    )
    held_out, notices = _hold_out(log, holdout, models.seed)

    with using_threads(threads), showing_progress(not quiet):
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
        evidence = Evidence(
            test,
            logging.propensity[held_out],
            training.outcome.predictor.predict(test.x),
            logging.supported[held_out],
            log.outcome_range,
            log.sign,
            clustered=log.roles.cluster is not None,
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


def _learner(method: str | Learner, **options: Any) -> Learner:
    """The method with the options that were given. For `auto`, the outcome method stands in."""
    if not isinstance(method, Learner):
        check_choice("--method", method, ["auto", *LEARNERS])
    learner = method if isinstance(method, Learner) else LEARNERS.get(method, LEARNERS["outcome"])()
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() - learner.get_params().keys():
        takers = [other for other, kind in LEARNERS.items() if name in kind().get_params()]
        raise InputError(
            f"--{name.replace('_', '-')} applies only to --method {', '.join(takers)}. Choose one, or leave it out."
        )
    return replace(learner, **given)


def _hold_out(log: Log, share: float, seed: int) -> tuple[np.ndarray, list[Notice]]:
    """A mask of the test rows: drawn by cluster, or the latest if the log has a time."""
    if not 0 < share < 1:
        raise InputError(f"--holdout {share:g} is not a share. Give a number between 0 and 1, such as 0.3.")
    group, notices = log.sample.group, []
    if log.time is None:
        held_out = set_aside(log.sample, share, seed=seed, purpose="holdout")
    else:
        # A cluster stays whole, and goes by its first row, so that no test row is older than the cut.
        start = np.full(group.max() + 1, np.inf)
        np.minimum.at(start, group, log.time)
        moments, counts = np.unique(start, return_counts=True)
        if len(moments) < 2:
            raise InputError(
                f"All rows or clusters start at one {log.roles.time!r}, so none is latest. Leave out --time."
            )
        later = 1 - np.cumsum(counts)[:-1] / counts.sum()
        held_out = start[group] > moments[np.abs(later - share).argmin()]
        if overrun := int(np.sum(log.time[~held_out] >= log.time[held_out].min())):
            message = f"To keep clusters whole, {overrun:,} training rows are no older than the first held-out row."
            notices.append(Notice("clusters_span_cut", message))
    training, test = (len(np.unique(group[rows])) for rows in (~held_out, held_out))
    if training < _FEWEST_TRAINING_UNITS or test < _FEWEST_TEST_UNITS:
        raise InputError(
            f"Too few {'clusters' if log.roles.cluster else 'rows'}: {training} to learn from and {test} to test on, "
            f"where at least {_FEWEST_TRAINING_UNITS} and {_FEWEST_TEST_UNITS} are needed. Give a larger log, or "
            "change --holdout."
        )
    return held_out, notices
