"""Cross-fitting the pair models of a catalogue's log."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logged_bandits.base.estimate import CRITICAL_Z
from logged_bandits.base.hashing import some_rows
from logged_bandits.catalogues.catalogue import candidates_of, catalogue_of
from logged_bandits.catalogues.estimates import ItemEstimates, ItemModels, ItemNuisances, item_floor
from logged_bandits.catalogues.item_groups import group_chances, item_groups
from logged_bandits.catalogues.item_levels import ItemLevels
from logged_bandits.catalogues.offers import LoggedItems
from logged_bandits.catalogues.pair_design import Matches, PairSpace, families_of
from logged_bandits.catalogues.pair_models import fit_pair_choice, fit_pair_outcome
from logged_bandits.catalogues.pair_scorer import PairModel
from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.cross_fitting import FoldPlan, fold_plan
from logged_bandits.nuisance.estimates import Nuisances
from logged_bandits.nuisance.logging_policy import LoggingPolicy
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.response import LEAST_RESPONSE
from logged_bandits.parallel.cluster import distributed_map

_USUAL_CASES = 64
_CLEAR_SHORTFALL = 3.0  # Standard errors.
_LEAST_SHORTFALL = 0.05
_LEAST_ACCOUNTED_FOR = 0.5  # The weights must cover this share of the unlogged pairs, whatever the sampling error.


def pair_space(log: Log) -> PairSpace:
    matches = Matches.of(families_of(log.encoder), families_of(catalogue_of(log).encoder))
    return PairSpace.of(log.adjusting.x, catalogue_of(log).x, log.logged, matches)


@dataclass(frozen=True, eq=False, kw_only=True)
class ItemNuisanceFit:
    """A catalogue's `FittedNuisances`."""

    models: ItemModels
    plan: FoldPlan

    def estimates(self, batch: Log) -> ItemNuisances:
        models, x, items = self.models, batch.adjusting.x, batch.own_actions
        fold = np.argmax([one.scored for one in self.plan.folds(batch)], axis=0)
        estimates = ItemEstimates(
            models=models, x=x, fold=fold, unit=batch.unit, items=items, recorded=batch.propensity
        )
        if models.group is not None:
            log_total = np.empty(len(x))
            chances = np.empty((len(x), models.group.max() + 1), np.float32)
            for position in np.unique(fold):
                rows = fold == position
                log_total[rows], chances[rows] = group_chances(models, position, x[rows], items.offers.take(rows))
            estimates = replace(estimates, log_total=log_total, group_chances=chances)
        logged = items.logged[:, None]
        propensity, floored_rows = batch.propensity, 0
        if propensity is None:
            estimated, floor = estimates.estimated(logged)[:, 0], item_floor(items.offers.sizes)
            propensity, floored_rows = np.maximum(estimated, floor), int(np.sum(estimated < floor))
        response = None
        if models.response:
            response = models.scores(models.response, x, fold, logged)[:, 0].clip(LEAST_RESPONSE, 1)
        logging = LoggingPolicy(propensity, None, estimates.supported(logged), [], floored_rows)
        return ItemNuisances(logging, estimates.expected(logged), None, response, items=estimates)


def fit_item_nuisances(
    log: Log, models: NuisanceModels, *, outcomes: bool = False, every_propensity: bool = False
) -> tuple[Nuisances, ItemNuisanceFit]:
    wanted = {
        "outcome": outcomes,
        "choice": every_propensity or log.propensity is None,
        "response": log.census.keeps_missing_outcomes,
    }
    plan = fold_plan(log, models.effort, models.seed)
    fitted: dict[str, list[PairModel]] = {name: [] for name in wanted}
    group = None
    usual_cases = log.adjusting.x[some_rows(log.cases, _USUAL_CASES)]
    if any(wanted.values()):
        space = pair_space(log)
        fit_one = partial(_fit, log.adjusting, log.own_actions, space, models)
        jobs = [(name, fold.training) for name in wanted if wanted[name] for fold in plan.folds(log)]
        results = distributed_map(fit_one, jobs, label="Cross-fitting the models")
        for (name, _), model in zip(jobs, results, strict=True):
            fitted[name].append(model)
        alike_by = fitted["outcome"] if every_propensity else []
        group = item_groups(space, alike_by, usual_cases, log.cases, models.seed) if wanted["choice"] else None
    unlogged_by_chance = _unlogged_by_chance(log)
    item_models = ItemModels(
        item_x=catalogue_of(log).x,
        outcome=fitted["outcome"],
        choice=fitted["choice"],
        response=fitted["response"],
        group=group,
        usual_cases=usual_cases,
        item_rows=log.census.of_actions.rows,
        unlogged_by_chance=unlogged_by_chance,
        hides_unsupported=_hides_unsupported(log, unlogged_by_chance=unlogged_by_chance),
    )
    fit = ItemNuisanceFit(models=item_models, plan=plan)
    nuisances = fit.estimates(log)
    if not log.may_be_confounded or nuisances.outcomes is None:
        return nuisances, fit
    item_models = replace(item_models, levels=ItemLevels.of(log, nuisances.outcomes[:, 0], models.seed))
    return replace(nuisances, items=replace(nuisances.items, models=item_models)), replace(fit, models=item_models)


def _fit(
    cases: Sample, shown: LoggedItems, space: PairSpace, models: NuisanceModels, job: tuple[str, np.ndarray]
) -> PairModel:
    name, rows = job
    if name == "choice":
        return fit_pair_choice(cases.take(rows), shown.take(rows), space, models)
    if name == "response":
        cases = replace(cases, outcome=1.0 * cases.observed, binary=True)
    elif (rows & cases.observed).any():
        rows = rows & cases.observed
    else:
        cases = replace(cases, outcome=np.zeros(len(cases)))
    return fit_pair_outcome(cases.take(rows), shown.logged[rows], space, models).model


def _unlogged_by_chance(log: Log) -> bool:
    """As in Good and Turing's estimate, the items that were shown once stand for those that never were.

    Weighted by 1 / propensity, their rows add up to the number of candidates that no other row shows, unless some of
    those could not be shown. Estimated propensities would only repeat the model's guess, so they show nothing.
    """
    if log.propensity is None or not (catalogue_of(log).declared or candidates_of(log)):
        return False
    item_rows = log.census.of_actions.rows
    once = item_rows[log.logged] == 1
    unlogged = log.sample.weight @ (log.own_actions.offers.count(item_rows == 0) + once)
    stand_for = log.sample.weight * once / log.propensity
    margin = min(CRITICAL_Z * np.linalg.norm(stand_for), (1 - _LEAST_ACCOUNTED_FOR) * unlogged)
    return bool(stand_for.sum() + margin >= unlogged)


def _hides_unsupported(log: Log, *, unlogged_by_chance: bool) -> bool:
    """Do the weights of all the rows fall short of the supported candidates, as when a logger has its own shortlist?"""
    if log.propensity is None:
        return False
    offered = log.own_actions.offers.count((log.census.of_actions.rows > 0) | unlogged_by_chance)
    offered = log.sample.weight * np.where(log.propensity == 1, 1, offered)
    short = offered - log.sample.weight / log.propensity
    return bool(short.sum() > max(_CLEAR_SHORTFALL * np.linalg.norm(short), _LEAST_SHORTFALL * offered.sum()))
