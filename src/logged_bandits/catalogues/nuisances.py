"""Cross-fitting the pair models of a catalogue's log."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from logged_bandits.base.estimate import CRITICAL_Z
from logged_bandits.catalogues.estimates import ItemEstimates, ItemModels, ItemNuisances, estimates_of, item_floor
from logged_bandits.catalogues.item_groups import ChoiceSums, item_groups
from logged_bandits.catalogues.logged_items import candidates_of, catalogue_of
from logged_bandits.catalogues.pair_design import PairSpace
from logged_bandits.catalogues.pair_matches import Matches, families_of
from logged_bandits.catalogues.pair_models import PairSample, fit_pair_choice, fit_pair_outcome
from logged_bandits.catalogues.pair_scorer import PairModel, scores_at
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.cross_fitting import probe_rows
from logged_bandits.nuisance.disagreement import refit_variances
from logged_bandits.nuisance.estimates import Nuisances
from logged_bandits.nuisance.fold_plans import FoldPlan, fold_plan
from logged_bandits.nuisance.logging_policy import LoggingPolicy
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.response import LEAST_RESPONSE
from logged_bandits.parallel.cluster import distributed_map

_USUAL_CASES = 64
_CLEAR_SHORTFALL = 3.0  # Standard errors.
_LEAST_SHORTFALL = 0.05
_LEAST_ACCOUNTED_FOR = 0.5  # Of the unlogged pairs, whatever the sampling error.


def pair_space(log: Log) -> PairSpace:
    matches = Matches.of(families_of(log.encoder), families_of(catalogue_of(log).encoder))
    return PairSpace.of(log.adjusting.x, catalogue_of(log).x, log.logged, matches)


@dataclass(frozen=True, eq=False, kw_only=True)
class ItemNuisanceFit:
    """A catalogue's `FittedNuisances`."""

    models: ItemModels
    plan: FoldPlan
    outcome_error: np.ndarray | None = None
    propensity_error: np.ndarray | None = None

    def estimates(self, batch: Log) -> Nuisances:
        return self.nuisances(self.item_estimates(batch))

    def item_estimates(self, batch: Log) -> ItemEstimates:
        models = self.models
        x = batch.adjusting.x
        fold = np.argmax([one.scored for one in self.plan.folds(batch)], axis=0)
        estimates = ItemEstimates(models=models, x=x, fold=fold, items=batch.own_actions, recorded=batch.propensity)
        if models.group is None:
            return estimates
        log_total = np.empty(len(x))
        chances = np.empty((len(x), models.group.max() + 1), np.float32)
        for position in np.unique(fold):
            rows = fold == position
            sums = ChoiceSums.of(models.choice[position], models.item_x, models.group)
            log_total[rows], chances[rows] = sums.chances(
                x[rows], batch.own_actions.offers.take(rows), models.usual_cases
            )
        return replace(estimates, log_total=log_total, group_chances=chances)

    def nuisances(self, estimates: ItemEstimates) -> Nuisances:
        models = self.models
        logged = estimates.items.logged[:, None]
        propensity, floored_rows = _propensities(estimates)
        response = None
        if models.response:
            response = models.scores(models.response, estimates.x, estimates.fold, logged)[:, 0].clip(LEAST_RESPONSE, 1)
        logging = LoggingPolicy(propensity, None, estimates.supported(logged), [], floored_rows)
        return ItemNuisances(logging, estimates.expected(logged), None, response, items=estimates)

    def with_errors(self, log: Log, nuisances: Nuisances) -> Self:
        """For the allowance for bias. The folds' models are compared on candidates drawn at random."""
        rows = probe_rows(log.cases)
        probed = estimates_of(nuisances).take(rows)
        items = probed.items.offers.drawn(1, np.random.default_rng(0))
        judged = probed.supported(items)
        item_x = self.models.item_x
        logits = [scores_at(one, probed.x, item_x, np.hstack([items, np.roll(items, 1)])) for one in self.models.choice]
        # A logit has no level of its own, so two items' difference is compared, which errs as both do.
        fit = replace(self, propensity_error=np.sqrt(refit_variances(np.diff(logits, axis=2), judged) / 2))
        if nuisances.outcomes is None:
            return fit
        expected = np.array([one.expected(scores_at(one, probed.x, item_x, items)) for one in self.models.outcome])
        # All of the spread counts, since both models err on the same items: those with few rows.
        return replace(fit, outcome_error=np.sqrt(refit_variances(expected, judged)))


def fit_item_nuisances(
    log: Log, models: NuisanceModels, *, outcomes: bool = False, every_propensity: bool = False
) -> tuple[Nuisances, ItemNuisanceFit]:
    may_be_biased = log.propensity is None and not log.roles.randomised
    wanted = {
        "outcome": outcomes or may_be_biased,
        "choice": every_propensity or log.propensity is None,
        "response": log.census.keeps_missing_outcomes,
    }
    plan = fold_plan(log, models.effort, models.seed)
    fitted: dict[str, list[PairModel]] = {name: [] for name in wanted}
    group = None
    usual_cases = log.adjusting.x[probe_rows(log.cases)[:_USUAL_CASES]]
    if any(wanted.values()):
        space = pair_space(log)
        fit_one = partial(_fit, PairSample(log.adjusting, log.logged, log.own_actions.offers), space, models)
        jobs = [(name, fold.training) for name in wanted if wanted[name] for fold in plan.folds(log)]
        for (name, _), model in zip(
            jobs, distributed_map(fit_one, jobs, label="Cross-fitting the models"), strict=True
        ):
            fitted[name].append(model)
        alike_by = fitted["outcome"] if every_propensity else []
        group = item_groups(space, alike_by, usual_cases, log.cases, models.seed) if wanted["choice"] else None
    item_models = ItemModels(
        item_x=catalogue_of(log).x,
        outcome=fitted["outcome"],
        choice=fitted["choice"],
        response=fitted["response"],
        group=group,
        usual_cases=usual_cases,
        item_rows=log.census.of_actions.rows,
    )
    estimates = ItemNuisanceFit(models=item_models, plan=plan).item_estimates(log)
    item_models = replace(item_models, unlogged_by_chance=_unlogged_by_chance(log, estimates))
    item_models = replace(
        item_models, hides_unsupported=_hides_unsupported(log, replace(estimates, models=item_models))
    )
    fit = ItemNuisanceFit(models=item_models, plan=plan)
    nuisances = fit.nuisances(replace(estimates, models=item_models))
    return nuisances, fit.with_errors(log, nuisances) if may_be_biased else fit


def _fit(sample: PairSample, space: PairSpace, models: NuisanceModels, job: tuple[str, np.ndarray]) -> PairModel:
    name, rows = job
    observed = sample.cases.observed
    if name == "choice":
        return fit_pair_choice(sample.take(rows), space, effort=models.effort, seed=models.seed)
    if name == "response":
        sample = replace(sample, cases=replace(sample.cases, outcome=1.0 * observed, binary=True))
    elif (rows & observed).any():
        rows = rows & observed
    else:
        sample = replace(sample, cases=replace(sample.cases, outcome=np.zeros(len(sample))))
    return fit_pair_outcome(sample.take(rows), space, effort=models.effort, seed=models.seed).model


def _propensities(estimates: ItemEstimates) -> tuple[np.ndarray, int]:
    """Of the logged items, with the number that were raised to the floor."""
    if estimates.recorded is not None:
        return estimates.recorded, 0
    estimated = estimates.estimated(estimates.items.logged[:, None])[:, 0]
    floor = item_floor(estimates.items.offers.sizes)
    return np.maximum(estimated, floor), int(np.sum(estimated < floor))


def _unlogged_by_chance(log: Log, estimates: ItemEstimates) -> bool:
    """As in Good and Turing's estimate, the items that were shown once stand for those that never were.

    Weighted by 1 / propensity, their rows add up to the number of candidates that no other row shows, unless some of
    those could not be shown. Estimated propensities would only repeat the model's guess, so they show nothing.
    """
    if log.propensity is None or not (catalogue_of(log).declared or candidates_of(log)):
        return False
    item_rows = estimates.models.item_rows
    once = item_rows[log.logged] == 1
    unlogged = log.sample.weight @ (estimates.items.offers.count(item_rows == 0) + once)
    stand_for = log.sample.weight * once / log.propensity
    margin = min(CRITICAL_Z * np.linalg.norm(stand_for), (1 - _LEAST_ACCOUNTED_FOR) * unlogged)
    return bool(stand_for.sum() + margin >= unlogged)


def _hides_unsupported(log: Log, estimates: ItemEstimates) -> bool:
    """Do the weights of all the rows fall short of the supported candidates, as when a logger has its own shortlist?"""
    if log.propensity is None:
        return False
    models = estimates.models
    offered = estimates.items.offers.count((models.item_rows > 0) | models.unlogged_by_chance)
    offered = log.sample.weight * np.where(log.propensity == 1, 1, offered)
    short = offered - log.sample.weight / log.propensity
    return bool(short.sum() > max(_CLEAR_SHORTFALL * np.linalg.norm(short), _LEAST_SHORTFALL * offered.sum()))
