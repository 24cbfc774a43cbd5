"""What every question reports about its log."""

from collections.abc import Sequence
from importlib.metadata import version

import numpy as np

from logged_bandits.base.disclosure import blurred
from logged_bandits.base.errors import Notice, by_kind
from logged_bandits.base.estimate import Estimate
from logged_bandits.diagnostics.check import CheckInputs, CheckResult
from logged_bandits.diagnostics.feature_strengths import yardstick
from logged_bandits.diagnostics.registry import run_checks
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.survival_curves import follow_up_facts
from logged_bandits.logs.doses import DoseSummary
from logged_bandits.logs.endings import CENSORED
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.results.records import CatalogueFacts, DoseFacts, DroppedRows, Findings


def check_log(modelled: ModelledLog) -> CheckResult:
    predicted = modelled.evidence.predicted
    if (grid := modelled.log.roles.dose_grid) and predicted is not None:  # The checks go by band.
        predicted = predicted @ (grid.in_band * grid.rows[:, None] / (grid.rows @ grid.in_band))
    return run_checks(CheckInputs(modelled.log, modelled.nuisances, predicted))


def common_findings(
    command: str,
    modelled: ModelledLog,
    checks: CheckResult,
    *,
    models: NuisanceModels,
    current_practice: Estimate,
    unread: Sequence[Notice] = (),
    notices: Sequence[Notice] = (),
    with_yardstick: bool = True,
) -> Findings:
    """The warnings of the log's `checks` come before the question's own `notices`.

    `unread` counts the unreadable cells of all the rows, and replaces the counts of those in memory.
    """
    log = modelled.log
    census = log.census
    roles = log.roles
    comparable = log.comparable
    compared = 1.0 if comparable is None else np.average(comparable.any(axis=1), weights=log.sample.weight)
    about_log = by_kind(checks.notices) | by_kind(unread)
    return Findings(
        command=command,
        version=version("logged-bandits"),
        seed=models.seed,
        rows=census.rows,
        dropped_rows=sum(census.dropped.values()),
        dropped_reasons=[DroppedRows(reason, rows) for reason, rows in census.dropped.items()],
        sample_rows=modelled.source.sample_rows,
        clusters=None if census.clusters is None else len(census.clusters),
        action=roles.action,
        actions=list(census.logged_shares),
        catalogue=_catalogue_facts(log),
        doses=_dose_facts(log),
        bandwidth=log.sample.doses.bandwidth if log.sample.doses else None,
        outcome=roles.outcome,
        success=roles.success,
        minimize=roles.minimize,
        binary=census.binary,
        outcome_range=log.outcome_range,
        features=[name for name in log.features if name not in log.baseline_columns],
        adjusted_for=log.adjusted_for,
        adjusted_groups=[group.column for group in log.groups],
        repeats=log.repeats,
        time=roles.time,
        weight=roles.weight,
        compared_share=float(compared),
        missing_outcomes=census.missing_outcomes,
        adjusts_missing_outcomes=census.keeps_missing_outcomes,
        censored=census.follow_up.rows(CENSORED, log.actions) if census.follow_up else None,
        follow_up=follow_up_facts(modelled, has_limits=not checks.obstacle),
        allowed_prefix=roles.allowed_prefix,
        propensities="recorded" if roles.records_propensities else "estimated",
        randomised=roles.randomised,
        own_models={
            "outcome_model": "array" if modelled.has_own_predictions else _class_name(models.outcome_model),
            "propensity_model": _class_name(models.propensity_model),
        },
        yardstick=yardstick(log) if with_yardstick else [],
        diagnostics=checks.facts,
        logged_rows=census.logged_rows,
        logged_shares=census.logged_shares,
        current_practice=current_practice,
        warnings=list(dict.fromkeys([*about_log.values(), *notices])),
    )


def _catalogue_facts(log: Log) -> CatalogueFacts | None:
    if log.catalogue is None or log.census.items is None:
        return None
    return CatalogueFacts(
        items=len(log.catalogue),
        logged_items=int(np.count_nonzero(log.census.items.rows)),
        features=log.catalogue.encoder.names,
        candidates=log.roles.candidates,
        slot=log.roles.slot,
        slots=list(log.census.slots),
    )


def _dose_facts(log: Log) -> DoseFacts | None:
    if (doses := log.sample.doses) is None:
        return None
    grid = doses.grid
    summary = DoseSummary.of(doses.given, log.sample.weight)
    quartiles = blurred(np.array(summary.quartiles), doses.given, log.sample.group).tolist()
    lowest, highest = log.extremes_of(doses.given, log.sample.group).tolist()
    return DoseFacts(
        **vars(summary) | {"lowest": lowest, "quartiles": quartiles, "highest": highest},
        range=(grid.low, grid.high),
        levels=grid.has_levels,
        spikes=grid.amounts[grid.spikes].tolist(),
        amounts=grid.amounts.tolist(),
        edges=grid.edges.tolist(),
        rows=grid.rows.tolist(),
    )


def _class_name(model: object) -> str | None:
    return None if model is None else type(model).__name__
