"""`auto`: choosing a method on training rows alone."""

from dataclasses import dataclass

import numpy as np

from logged_bandits.core.folds import set_aside
from logged_bandits.core.moments import Moments
from logged_bandits.core.policy import Rule
from logged_bandits.core.results import Candidate, Estimate
from logged_bandits.engine.progress import stage
from logged_bandits.evaluation.evidence import doubly_robust_scores
from logged_bandits.evaluation.intervals import Z_95, simultaneous_critical_value
from logged_bandits.learners.base import Learner
from logged_bandits.learners.constant import CONSTANT, best_single_action, evidence_for_tailoring
from logged_bandits.learners.outcome import OutcomePolicy
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.learners.task import Task

_CHALLENGERS = {"quick": (), "normal": ("linear",), "thorough": ("linear",)}
_VALIDATION_SHARE = 0.25
_TAILORING_NEEDS = 1.0  # Standard errors. Lower keeps useless rules; higher throws away weak but real ones.


@dataclass(frozen=True)
class Choice:
    learner: Learner | None  # None: one action for all.
    candidates: list[Candidate]


def choose(task: Task) -> Choice:
    """Keep the outcome method unless a challenger clearly beats it, and one action for all unless tailoring pays.

    Values estimated on a few rows are noisier than the gaps between good methods, so simply taking the best
    one does worse than not choosing.
    """
    learners = {name: LEARNERS[name]() for name in (OutcomePolicy.name, *_CHALLENGERS[task.models.effort])}
    constant = best_single_action(task)[1]
    if len(learners) > 1:
        choices, validation, scores = _on_validation_rows(task, learners)
    else:
        choices = {
            OutcomePolicy.name: constant.best(task.sign * task.outcome.out_of_fold, task.sample.available),
            CONSTANT: constant.choose(task.sample.x, task.sample.available),
        }
        validation, scores = task, task.scores
    candidates, winner = _compare(choices, validation, scores)
    if winner == CONSTANT or (
        winner == OutcomePolicy.name and evidence_for_tailoring(task, constant) < _TAILORING_NEEDS
    ):
        return Choice(None, candidates)
    return Choice(learners[winner], candidates)


def _on_validation_rows(task: Task, learners: dict[str, Learner]) -> tuple[dict[str, np.ndarray], Task, np.ndarray]:
    """Each method's choices for rows that neither it nor the outcome model saw, and those rows' scores."""
    aside = set_aside(task.sample, _VALIDATION_SHARE, seed=task.models.seed, purpose="validation")
    fit, validation = task.take(~aside), task.take(aside)
    rules: dict[str, Rule] = {}
    with stage("Comparing methods", len(learners)) as advance:
        for name, learner in learners.items():
            rules[name] = learner.learn(fit).rule
            advance()
    rules[CONSTANT] = best_single_action(fit)[1]
    sample = validation.sample
    scores = task.sign * doubly_robust_scores(sample, validation.propensity, fit.outcome.predictor.predict(sample.x))
    return {name: rule.choose(sample.x, sample.available) for name, rule in rules.items()}, validation, scores


def _compare(choices: dict[str, np.ndarray], validation: Task, scores: np.ndarray) -> tuple[list[Candidate], str]:
    sample = validation.sample
    earned = {name: sample.weight * scores[np.arange(len(sample)), chosen] for name, chosen in choices.items()}
    incumbent = earned[OutcomePolicy.name]
    moments = Moments.of({"rows": sample.weight, **{name: earned[name] - incumbent for name in earned}}, sample.group)
    leads = {name: moments.mean(name) / moments.mean("rows") for name in earned}
    critical = simultaneous_critical_value(moments.covariance(list(leads.values())), seed=validation.models.seed)
    candidates, clear_leads = [], {OutcomePolicy.name: 0.0}
    for name, lead in leads.items():
        error = moments.std_error(lead)
        value = validation.sign * earned[name].sum() / sample.weight.sum()
        interval = Estimate(lead.value, error, lead.value - Z_95 * error, lead.value + Z_95 * error)
        candidates.append(
            Candidate(method=name, validation_value=value, lead=None if name == OutcomePolicy.name else interval)
        )
        if lead.value - critical * error > 0:
            clear_leads[name] = lead.value - critical * error
    return candidates, max(clear_leads, key=clear_leads.__getitem__)
