"""The checks of a log of doses, most of which treat bands as labels, and the sign that labels are really doses."""

import re
from dataclasses import replace

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.moments import weighted_mean
from logged_bandits.diagnostics.check import ALARM, CheckInputs, CheckResult
from logged_bandits.diagnostics.overlap import Overlap
from logged_bandits.diagnostics.registry import CHECKS, Check, run_checks
from logged_bandits.doses.grid import DoseGrid
from logged_bandits.doses.logged import logged_doses
from logged_bandits.doses.nuisances import density_at
from logged_bandits.evaluation.notices import CONTRADICTED
from logged_bandits.logs.census import Census
from logged_bandits.screening.identifiers import is_named_like_an_id
from logged_bandits.tables.table import Table

_LEAST_EXCESS = 0.1
_LEAST_SHORTFALL = 0.3  # An estimate spills over the limits within which doses were given, which also falls short.
_AMOUNT_NAME = re.compile(r"dos(e|age|ing)|discount|amount|price|percent|pct|(^|[\W_])(mg|mcg|ml|units)($|[\W_])", re.I)
_MOST_CODES = 20  # More consecutive whole numbers than this are as likely to be amounts as codes.
_FEWEST_FOR_ODD = 5
_FAR = 5  # Times the range of all the other doses.


def check_doses(inputs: CheckInputs) -> CheckResult:
    grid = logged_doses(inputs.log).grid
    if inputs.predicted is not None:
        in_band = grid.in_band * grid.rows[:, None] / (grid.rows @ grid.in_band)
        inputs = replace(inputs, predicted=inputs.predicted @ in_band)
    own: dict[str, Check] = {
        "overlap": check_bands,
        "propensity_histograms": lambda _: CheckResult(None, []),
        "density_ratio": check_densities,
    }
    return run_checks(inputs, CHECKS | own)


def check_bands(inputs: CheckInputs) -> CheckResult:
    bands = inputs.log.actions
    overlap = Overlap.of(inputs, len(bands))
    cure = (
        "Keep to the other cases, or to policies that stay near the logged doses, as a learned one and a small "
        "--shift do."
    )
    notices = overlap.notices(lambda band: f"a dose of {bands[band]}", cure)
    if np.median(overlap.shares) > 0.5:
        message = (
            "The features almost determine the dose, so doses cannot be compared. If a feature was computed from the "
            "dose, as a dose per kg or a total cost is, add it to --ignore."
        )
        notices.append(Notice("determines_action", message))
    return CheckResult(overlap.facts, notices)


def check_densities(inputs: CheckInputs) -> CheckResult:
    """If the recorded densities are right, estimated / recorded has mean 1. Other numerators would be noisier."""
    log = inputs.log
    doses = logged_doses(log)
    estimated = inputs.nuisances.for_evidence.estimated
    if doses.recorded is None or estimated is None:
        return CheckResult(None, [])
    ratios = density_at(estimated, doses) * doses.grid.widths[doses.place] / doses.recorded
    mean = weighted_mean(ratios, log.sample.weight, log.sample.group)
    assert mean.value is not None
    least = _LEAST_EXCESS if mean.value > 1 else _LEAST_SHORTFALL
    if not abs(mean.value - 1) > max(ALARM * (mean.std_error or 0), least):
        return CheckResult(mean.value, [])
    what = "level's probability" if doses.grid.has_levels else f"dose's density, per unit of {log.roles.action!r}"
    message = (
        f"The recorded propensities disagree with how often the doses were given, by a factor of {mean.value:.2g}. "
        f"Check that each is the logged {what}; or leave out --propensity."
    )
    reason = CONTRADICTED if log.propensities_testable else None
    return CheckResult(mean.value, [Notice("propensity_mismatch", message, no_verdict_reason=reason)])


def looks_like_dose(census: Census) -> list[Notice]:
    actions, roles = census.actions, census.roles
    if len(actions) < 3 or roles.known_actions:
        return []
    try:
        amounts = np.sort(Table.of({"actions": list(actions)}).numbers("actions").values)
    except InputError:
        return []
    are_codes = amounts[0] in (0, 1) and np.all(np.diff(amounts) == 1) and len(amounts) <= _MOST_CODES
    are_codes = are_codes or is_named_like_an_id(roles.action)
    if np.isnan(amounts).any() or (are_codes and not _AMOUNT_NAME.search(roles.action)):
        return []
    message = (
        f"The {len(actions):,} actions in {roles.action!r} are numbers, but are treated as unrelated labels. If they "
        "are doses or other amounts, add --dose, so that nearby amounts inform each other."
    )
    return [Notice("looks_like_dose", message)]


def odd_dose_notices(grid: DoseGrid, column: str) -> list[Notice]:
    """At either end: a dose far from all the others, or one such as -99 where no other is under 0."""
    given = grid.amounts[grid.rows > 0]
    if len(given) < _FEWEST_FOR_ODD:
        return []
    odd = [given[-1]] * bool(given[-1] - given[-2] > _FAR * (given[-2] - given[0]))
    odd += [given[0]] * bool(given[1] - given[0] > _FAR * (given[-1] - given[1]) or given[0] <= -9 < 0 <= given[1])
    cure = "If it is a mistake, or a code for a missing dose, correct or empty those cells."
    return [Notice("odd_dose", f"In {column!r}, {dose:g} lies far from all the other doses. {cure}") for dose in odd]
