"""The screens that need models: for columns with two readings, for groups that confound, and for repeated units."""

from dataclasses import replace
from functools import partial

import numpy as np

from logged_bandits.base.estimate import Estimate
from logged_bandits.base.moments import weighted_mean
from logged_bandits.base.softmax import softmax
from logged_bandits.logs.agreement import plain_residuals
from logged_bandits.logs.finding import Finding, Repeats
from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.cross_fitting import FitModel, Fold, StratifiedFolds, cross_fit
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.response import with_losses_by_cluster
from logged_bandits.nuisance.scores import doubly_robust_scores
from logged_bandits.nuisance.support import propensity_floor
from logged_bandits.regression.propensity import fit_propensity
from logged_bandits.screening.groups import candidates, findings_of_group, needs_adjusting
from logged_bandits.screening.readings import Reading, with_doubts_settled
from logged_bandits.screening.repeats import examine_repeats
from logged_bandits.sources.source import LogSource

_MOST_MEANS = 10


def screened_with_models(source: LogSource, seed: int) -> LogSource:
    """The source with its groups adjusted for, and with every finding that speaks against a verdict."""
    if source.log.scope == "part":
        cluster = source.log.roles.cluster
        return source.changed(repeats=Repeats(cluster, is_cluster=True, order=None)) if cluster else source
    source = with_groups_adjusted(source, seed)
    repeats, findings = examine_repeats(
        source.log, partial(_action_residuals, seed=seed), partial(source.whole_units, seed=seed)
    )
    settled = with_doubts_settled(source.log, partial(_gains_under, seed=seed))
    return source.changed(repeats=repeats, findings=(*findings, *settled))


def with_groups_adjusted(source: LogSource, seed: int) -> LogSource:
    log = source.log
    if not log.space.compares_labels:
        return source
    findings: list[Finding] = []
    for candidate in candidates(log):
        if is_adjusted := needs_adjusting(candidate, source.log, partial(_action_residuals, seed=seed), seed):
            view = partial(_rows_to_average, _columns_to_average(log, candidate.column))
            source = source.changed(groups=(*source.log.groups, source.group_shares(candidate.column, view)))
        findings += findings_of_group(candidate, log, is_adjusted=is_adjusted)
    return with_losses_by_cluster(source).changed(findings=(*findings, *log.findings))


def _rows_to_average(columns: np.ndarray, log: Log) -> tuple[Sample, np.ndarray | None]:
    sample = log.with_time
    return replace(sample, x=np.column_stack([sample.x[:, columns], *sample.action_columns])), log.choice_sets


def _columns_to_average(log: Log, group: str) -> np.ndarray:
    """The columns of `Log.with_time` that are most associated with the action."""
    sample = log.with_time
    residuals = plain_residuals(log.sample)
    strengths = {}
    for place, values in enumerate(sample.x.T):
        seen = ~np.isnan(values)
        if log.encoder.owners[place : place + 1] != (group,) and seen.any() and (spread := values[seen].std()):
            strengths[place] = np.sum((np.nan_to_num(values - values[seen].mean()) @ residuals / spread) ** 2)
    return np.sort(np.array(sorted(strengths, key=strengths.__getitem__, reverse=True)[:_MOST_MEANS], int))


def _out_of_fold(model: FitModel, sample: Sample, seed: int) -> tuple[np.ndarray, list[Fold]]:
    folds = StratifiedFolds("quick", seed).folds_of_sample(sample)
    return cross_fit({"screen": model}, {"screen": sample}, folds)["screen"].out_of_fold, folds


def _propensities(sample: Sample, seed: int) -> tuple[np.ndarray, list[Fold]]:
    logits, folds = _out_of_fold(partial(fit_propensity, effort="quick", seed=seed), sample, seed)
    return softmax(logits + (0 if sample.offset is None else sample.offset), sample.available), folds


def _action_residuals(sample: Sample, *, seed: int) -> np.ndarray:
    chances, folds = _propensities(sample, seed)
    residuals = -chances
    residuals[sample.logged] += 1
    for fold in folds:  # What a fold's rows share is the error of one model.
        residuals[fold.scored] -= residuals[fold.scored].mean(axis=0)
    return residuals


def _gains_under(reading: Reading, *, seed: int) -> list[Estimate]:
    """Doubly robust, by quick models. They only show whether two readings agree, and are no evidence."""
    sample, propensity = reading
    if propensity is None:
        propensity = _propensities(sample, seed)[0][sample.logged].clip(min=propensity_floor(sample.n_actions))
    scores = _out_of_fold(NuisanceModels("quick", seed).outcome_predictor, sample, seed)[0]
    scores = doubly_robust_scores(sample, propensity, scores, least_propensity=0)
    return [weighted_mean(one - sample.outcome, sample.weight, sample.group) for one in scores.T]
