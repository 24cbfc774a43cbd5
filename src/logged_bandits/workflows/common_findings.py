"""What every question reports about its log."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from logged_bandits.base.errors import Notice, by_kind, one_for_each_cause
from logged_bandits.base.estimate import Estimate
from logged_bandits.diagnostics.check import CheckInputs, CheckResult
from logged_bandits.diagnostics.feature_strengths import yardstick
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.workflows.records import DroppedRows, Findings


def check_log(modelled: ModelledLog) -> CheckResult:
    return modelled.log.space.check(CheckInputs(modelled.log, modelled.nuisances, modelled.evidence.predicted))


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
    comparable = log.comparable
    compared = 1.0 if comparable is None else np.average(comparable.any(axis=1), weights=log.sample.weight)
    about_log = by_kind(checks.notices) | by_kind(unread)
    if any(one.code == "drift" for one in checks.notices):  # Its cure, --time, also stops a model reading that date.
        date = checks.facts["drift"]["column"]
        notices = [one for one in notices if (one.code, one.column) != ("date_as_feature", date)]
    facts = log_facts(command, log, models)
    if modelled.has_own_predictions:
        facts["own_models"]["outcome_model"] = "array"
    return Findings(
        **facts,
        sample_rows=modelled.source.sample_rows,
        compared_share=float(compared),
        **log.roles.outcome_kind.facts(modelled, has_limits=not checks.obstacle),
        yardstick=yardstick(log) if with_yardstick else [],
        diagnostics=checks.facts,
        current_practice=current_practice,
        warnings=one_for_each_cause([*about_log.values(), *notices]),
    )


def log_facts(command: str, log: Log, models: NuisanceModels) -> dict[str, Any]:
    """The fields of `Findings` that need no model."""
    census, roles = log.census, log.roles
    return {
        "command": command,
        "version": version("logged-bandits"),
        "seed": models.seed,
        "rows": census.rows,
        "dropped_rows": sum(census.dropped.values()),
        "dropped_reasons": [DroppedRows(reason, rows) for reason, rows in census.dropped.items()],
        "clusters": None if census.clusters is None else len(census.clusters),
        "action": roles.action,
        "actions": list(census.logged_shares),
        **log.space.facts(log),
        "outcome": roles.outcome,
        "success": roles.success,
        "minimize": roles.minimize,
        "binary": census.binary,
        "outcome_range": log.outcome_range,
        "features": [name for name in log.features if name not in log.baseline_columns],
        "adjusted_for": log.adjusted_for,
        "adjusted_groups": [group.column for group in log.groups],
        "repeats": log.repeats,
        "time": roles.time,
        "weight": roles.weight,
        "missing_outcomes": census.missing_outcomes,
        "adjusts_missing_outcomes": census.keeps_missing_outcomes,
        "allowed_prefix": roles.allowed_prefix,
        "propensities": "recorded" if roles.records_propensities else "estimated",
        "randomised": roles.randomised,
        "own_models": {
            "outcome_model": _class_name(models.outcome_model),
            "propensity_model": _class_name(models.propensity_model),
        },
        "logged_rows": census.logged_rows,
        "logged_shares": census.logged_shares,
    }


def _class_name(model: object) -> str | None:
    return None if model is None else type(model).__name__
