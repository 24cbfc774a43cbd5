"""`auto`: choosing a method on training rows alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.estimate import Estimate
from logged_bandits.base.libraries import MissingLibraryError
from logged_bandits.base.moments import Moments
from logged_bandits.inference.sampling_error import simultaneous_critical_value
from logged_bandits.learners.base import Learned, Learner
from logged_bandits.learners.outcome import OutcomePolicy
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.learners.task import PolicyTask, errors_ahead
from logged_bandits.logs.folds import set_aside
from logged_bandits.methods.method import DivergedError
from logged_bandits.nuisance.scores import doubly_robust_scores
from logged_bandits.parallel.cluster import distributed_map

CONSTANT = "constant"  # The name of the method that gives one action to all.

_VALIDATION_SHARE = 0.25
_TAILORING_NEEDS = 1.0  # Standard errors. Lower keeps useless rules; higher throws away weak but real ones.
_MOST_SHARE_LOST = 0.05  # Of the expected gain. It is the price of a policy that is simple to state.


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


class _Validation(NamedTuple):
    """What each candidate chose for rows that it was not fitted on."""

    task: PolicyTask
    scores: np.ndarray  # (n, k) doubly robust rewards.
    choices: dict[str, np.ndarray]
    notes: Mapping[str, str | None] = {}  # Why a method was left out.
    notices: Sequence[Notice] = ()
    chose_the_single_action: bool = False  # Then its lead on these rows is partly luck.


def choose(task: PolicyTask) -> Choice:
    """Keep the outcome method unless a challenger clearly beats it, and one action for all if that does as well.

    Values estimated on a few rows are noisier than the gaps between good methods, so simply taking the best
    one does worse than not choosing. So the early blocks of a forward test, with their few rows, do not choose.
    """
    if not task.reports:
        return Choice(OutcomePolicy(), [])
    if task.models.effort == "quick":
        return _best(task, _out_of_fold(task))
    notes = {name: _why_not_tried(kind, task) for name, kind in LEARNERS.items() if kind.tried_by_auto}
    names = [name for name, note in notes.items() if note is None]
    validation = _on_validation_rows(task, names) if len(names) > 1 else _out_of_fold(task)
    return _best(task, validation._replace(notes={**notes, **validation.notes}))


def choose_again(task: PolicyTask, earlier: Choice) -> Choice:
    """For the refit: keep a challenger that won, or else ask afresh whether tailoring pays, which needs no new fit."""
    if earlier.learner is not None and earlier.learner.name != OutcomePolicy.name:
        return earlier
    return _best(task, _out_of_fold(task))


def _best(task: PolicyTask, validation: _Validation) -> Choice:
    candidates, winner = _compare(validation)
    if validation.chose_the_single_action:
        winner = OutcomePolicy.name
    if winner == OutcomePolicy.name:
        tailors = _tailoring_pays(task)
    else:
        sample, choices = validation.task.sample, validation.choices
        tailors = errors_ahead(sample, validation.scores, choices[winner], choices[CONSTANT]) >= _TAILORING_NEEDS
    learner = LEARNERS[winner]() if tailors else None
    notes = validation.notes
    left_out = [Candidate(method=name, validation_value=None, note=notes[name]) for name in notes if notes[name]]
    return Choice(learner, [*candidates, *left_out], validation.notices)


def _tailoring_pays(task: PolicyTask) -> bool:
    """Do the outcome model's out-of-fold choices beat one action for all?"""
    sample = task.sample
    rows = np.arange(len(sample))
    _, constant = task.best_single_action
    expected = task.as_rewards(task.visible_outcome.out_of_fold)
    tailored, common = constant.best(expected, sample.permitted), constant.choose(sample.x, sample.permitted)
    # The model has shrunk what the log does not show, so what it still expects of tailoring is mostly real.
    best, plain, practice = (sample.weight @ expected[rows, chosen] for chosen in (tailored, common, sample.action))
    if best > practice and (best - plain) / (best - practice) > _MOST_SHARE_LOST:
        return True
    # Each row counts in proportion to the advantage that the model predicts for it. That is the most powerful
    # weighting when the model is calibrated, and it ignores the many rows where the choice hardly matters.
    advantage = expected[rows, tailored] - expected[rows, common]
    return errors_ahead(sample, task.scores, tailored, common, advantage) >= _TAILORING_NEEDS


def _why_not_tried(kind: type[Learner], task: PolicyTask) -> str | None:
    if task.models.effort == "thorough":
        return None
    if not kind.rivals_our_model and task.models.outcome_model is None:
        return "tried at thorough effort"
    return "not tried on so few rows" if len(task.sample) < kind.fewest_rows_in_auto else None


def _out_of_fold(task: PolicyTask) -> _Validation:
    """The outcome method alone, which needs no further fit."""
    sample = task.sample
    _, constant = task.best_single_action
    choices = {
        OutcomePolicy.name: constant.best(task.sign * task.visible_outcome.out_of_fold, sample.permitted),
        CONSTANT: constant.choose(sample.x, sample.permitted),
    }
    return _Validation(task, task.scores, choices, chose_the_single_action=True)


def _on_validation_rows(task: PolicyTask, names: list[str]) -> _Validation:
    """These learners, fitted briefly on the other rows."""
    aside = set_aside(task.sample, _VALIDATION_SHARE, seed=task.models.seed, purpose="validation")
    fitting = replace(task.take(~aside), reports=False, is_brief=True)
    validation = task.take(aside)
    sample = validation.sample
    # From a model that saw no validation row, or a learner that copies it would look too good.
    predicted = fitting.outcome.predictor.predict(validation.adjusting.x)
    scores = task.sign * doubly_robust_scores(sample, validation.propensity, predicted, least_propensity=0)

    rules = {}
    notes = {}
    notices: list[Notice] = []
    fits = distributed_map(partial(_fit_candidate, fitting), names, label="Comparing methods")
    for name, learned in zip(names, fits, strict=True):
        if isinstance(learned, MissingLibraryError):
            notes[name] = "needs a library that is not installed"
        elif isinstance(learned, DivergedError):
            notes[name] = "diverged"
            notices.append(Notice("run_diverged", f"{name} diverged, and was left out."))
        else:
            rules[name] = learned.rule
            notices += learned.notices
    _, rules[CONSTANT] = fitting.best_single_action
    choices = {name: rule.choose(sample.x, sample.permitted) for name, rule in rules.items()}
    return _Validation(validation, scores, choices, notes, notices)


def _fit_candidate(task: PolicyTask, name: str) -> Learned | DivergedError | MissingLibraryError:
    try:
        return LEARNERS[name]().learn(task)
    except (DivergedError, MissingLibraryError) as error:
        return error


def _compare(validation: _Validation) -> tuple[list[Candidate], str]:
    task = validation.task
    sample = task.sample
    rows = np.arange(len(sample))
    earned = {name: sample.weight * validation.scores[rows, chosen] for name, chosen in validation.choices.items()}
    incumbent = earned[OutcomePolicy.name]
    moments = Moments.of({"rows": sample.weight, **{name: earned[name] - incumbent for name in earned}}, sample.group)
    leads = {name: moments.mean(name) / moments.mean("rows") for name in earned}
    critical = simultaneous_critical_value(moments.covariance(list(leads.values())), seed=task.models.seed)
    candidates = []
    clear_leads = {OutcomePolicy.name: 0.0}
    for name, lead in leads.items():
        value = task.sign * earned[name].sum() / sample.weight.sum()
        shown = None if name == OutcomePolicy.name else moments.estimate(lead)
        candidates.append(Candidate(method=name, validation_value=value, lead=shown))
        if (least_lead := lead.value - critical * moments.std_error(lead)) > 0:
            clear_leads[name] = least_lead
    return candidates, max(clear_leads, key=clear_leads.__getitem__)
