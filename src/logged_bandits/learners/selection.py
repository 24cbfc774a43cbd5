"""`auto`: choosing a method on training rows alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.estimate import Estimate
from logged_bandits.base.moments import Moments
from logged_bandits.evaluation.evidence import doubly_robust_scores
from logged_bandits.evaluation.intervals import simultaneous_critical_value
from logged_bandits.learners.base import Learned, Learner
from logged_bandits.learners.constant import CONSTANT, best_single_action, errors_ahead, evidence_for_tailoring
from logged_bandits.learners.outcome import OutcomePolicy
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.learners.task import PolicyTask
from logged_bandits.logs.folds import set_aside
from logged_bandits.methods.tuning import DivergedError
from logged_bandits.parallel.cluster import distributed_map

_NETWORKS = ("network", "poem", "norm-poem", "deep-treat", "dacpol")
_FEWEST_ROWS_FOR_NETWORKS = 1200  # With fewer, the validation rows could hardly show a clear lead.
_VALIDATION_SHARE = 0.25
_TAILORING_NEEDS = 1.0  # Standard errors. Lower keeps useless rules; higher throws away weak but real ones.


@dataclass(frozen=True, kw_only=True)
class Candidate:
    method: str
    validation_value: float | None
    lead: Estimate | None = None  # Over the outcome method, on the same validation rows.
    note: str | None = None


@dataclass(frozen=True)
class Choice:
    learner: Learner | None  # None: one action for all.
    candidates: list[Candidate]
    notices: Sequence[Notice] = ()


def choose(task: PolicyTask) -> Choice:
    """Keep the outcome method unless a challenger clearly beats it, and one action for all unless tailoring pays.

    Values estimated on a few rows are noisier than the gaps between good methods, so simply taking the best
    one does worse than not choosing.
    """
    effort, constant = task.models.effort, best_single_action(task)[1]
    left_out: list[Candidate] = []
    notices: list[Notice] = []
    if effort == "quick":
        validation, scores = task, task.scores
        choices = {
            OutcomePolicy.name: constant.best(task.sign * task.visible_outcome.out_of_fold, task.sample.available),
            CONSTANT: constant.choose(task.sample.x, task.sample.available),
        }
    else:
        skipped = _NETWORKS if effort == "normal" and len(task.sample) < _FEWEST_ROWS_FOR_NETWORKS else ()
        names = [name for name in (OutcomePolicy.name, "linear", *_NETWORKS) if name not in skipped]
        aside = set_aside(task.sample, _VALIDATION_SHARE, seed=task.models.seed, purpose="validation")
        fit, validation = replace(task.take(~aside), reports=False, is_candidate=True), task.take(aside)
        sample = validation.sample
        # Scored with a model that saw no validation row, or a learner that copies it would look too good.
        scores = task.sign * doubly_robust_scores(
            sample, validation.propensity, fit.outcome.predictor.predict(validation.adjusting.x)
        )
        fits = dict(
            zip(names, distributed_map(partial(_fit_candidate, fit), names, label="Comparing methods"), strict=True)
        )
        rules = {name: one.rule for name, one in fits.items() if one} | {CONSTANT: best_single_action(fit)[1]}
        choices = {name: rule.choose(sample.x, sample.available) for name, rule in rules.items()}
        notes = dict.fromkeys(skipped, "not tried on so few rows") | {
            name: "diverged" for name in names if not fits[name]
        }
        left_out = [Candidate(method=name, validation_value=None, note=note) for name, note in notes.items()]
        for name, one in fits.items():
            notices += one.notices if one else [Notice("run_diverged", f"{name} diverged, and was left out.")]
    candidates, winner = _compare(choices, validation, scores)
    if winner == OutcomePolicy.name:
        tailoring = evidence_for_tailoring(task, constant)
    else:
        tailoring = errors_ahead(validation.sample, scores, choices[winner], choices[CONSTANT])
    winner = winner if tailoring >= _TAILORING_NEEDS else CONSTANT
    return Choice(None if winner == CONSTANT else LEARNERS[winner](), candidates + left_out, notices)


def _fit_candidate(task: PolicyTask, name: str) -> Learned | None:
    try:
        return LEARNERS[name]().learn(task)
    except DivergedError:
        return None


def _compare(choices: dict[str, np.ndarray], validation: PolicyTask, scores: np.ndarray) -> tuple[list[Candidate], str]:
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
        interval = Estimate.around(lead.value, error)
        candidates.append(
            Candidate(method=name, validation_value=value, lead=None if name == OutcomePolicy.name else interval)
        )
        if lead.value - critical * error > 0:
            clear_leads[name] = lead.value - critical * error
    return candidates, max(clear_leads, key=clear_leads.__getitem__)
