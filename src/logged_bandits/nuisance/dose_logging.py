"""What a log shows about how its doses were chosen. No outcome is read here."""

from dataclasses import replace

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.base.hashing import some_rows
from logged_bandits.logs.dose_grid import FEW_LEVELS, round_step
from logged_bandits.logs.dose_windows import Windows
from logged_bandits.logs.doses import LoggedDoses
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.dose_limits import find_dose_limits
from logged_bandits.nuisance.logging_policy import LoggingPolicy
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.support import LARGEST_WEIGHT, find_gaps, propensity_floor
from logged_bandits.policies.dose_policy import UsualAmounts
from logged_bandits.regression.dose_density import fit_centre
from logged_bandits.sources.source import LogSource

_UNEVEN_STEPS = 3
_ROWS_FOR_SPREAD = 5000
_RULE_OF_THUMB = 1.84  # Silverman's factor, for a flat kernel.
_RECORDED_FLOOR = 0.1  # Of the usual one, for levels with recorded probabilities. Exploring gives each only seldom.
_POLICY_MARGIN = 2.0  # Times the floor, so that the evidence, whose models are others, supports what a policy gives.


def with_bandwidth(source: LogSource, given: float | None, seed: int) -> LogSource:
    doses = source.log.sample.doses
    if doses is None:
        return source
    if given is not None and not (0 < given < np.inf or (given == 0 and doses.grid.has_levels)):
        raise InputError(
            f"--bandwidth {given:g} cannot be used: no case got any one amount exactly, so evidence needs those "
            "near it. Give a number above 0, in the dose's units, or leave it out."
        )
    bandwidth = _usual_bandwidth(source.log, seed) if given is None else float(given)
    return replace(source, log=source.log.with_bandwidth(bandwidth))


def _usual_bandwidth(log: Log, seed: int) -> float:
    """From how far the doses of like cases differ. It is fixed before any outcome is read."""
    sample = log.with_time
    assert sample.doses is not None
    grid = sample.doses.grid
    shorter, step, longer = np.quantile(np.diff(grid.amounts), [0.1, 0.5, 0.9])
    # No one window suits levels that are spaced as prices are.
    if grid.has_levels and (len(grid) <= FEW_LEVELS or longer > _UNEVEN_STEPS * shorter):
        return 0.0
    rows = np.flatnonzero(~grid.spikes[sample.doses.place])
    if len(rows) < 2:
        return float(round_step(step))
    some = sample.take(rows[some_rows(len(rows), _ROWS_FOR_SPREAD)])
    assert some.doses is not None
    stretch = np.unique(grid.stretch[some.doses.place], return_inverse=True)[1]
    given = some.doses.given - (np.bincount(stretch, some.doses.given) / np.bincount(stretch))[stretch]
    given = given.clip(*np.quantile(given, [0.01, 0.99]))
    residuals = given - fit_centre(some, given, effort="quick", seed=seed).out_of_fold[:, 0]
    spread = min(residuals.std(), np.ptp(np.quantile(residuals, [0.25, 0.75])) / 1.34)
    wanted = max(_RULE_OF_THUMB * spread * len(rows) ** -0.2, step / 2)
    unit = round_step(wanted / 4)
    return float(f"{np.round(wanted / unit) * unit:.3g}")


def floors(log: Log) -> np.ndarray:
    """(k,) on the estimated probability of each amount's cell. Under it, such a case practically never gets that."""
    doses = log.sample.doses
    assert doses is not None
    grid = doses.grid
    own = Windows(grid, doses.bandwidth).of_logged(grid.amounts, LoggedDoses(grid, grid.amounts))
    found = np.minimum(own / LARGEST_WEIGHT, propensity_floor(len(grid)))
    if log.roles.randomised:  # A rare amount is still open to everyone.
        found = np.minimum(found, grid.rows.clip(min=1) / grid.rows.sum() / 10)
    return found * _RECORDED_FLOOR if grid.has_levels and doses.recorded is not None else found


def dose_logging(log: Log, by_band: LoggingPolicy, estimated: np.ndarray) -> LoggingPolicy:
    """Of the grid's amounts, from that of their bands and the (n, k) estimated probabilities of their cells."""
    doses = log.sample.doses
    assert doses is not None
    assert by_band.estimated is not None
    grid = doses.grid
    possible = (by_band.estimated > 0)[:, grid.band] & (grid.rows > 0)
    if doses.recorded is not None:
        certain = grid.exact[doses.place] & (doses.recorded == 1)
        possible &= ~certain[:, None] | (doses.place[:, None] == np.arange(len(grid)))
    estimated = estimated * possible
    estimated /= estimated.sum(axis=1, keepdims=True).clip(min=1e-300)
    floor = floors(log)
    supported = estimated >= floor
    comparable = None if by_band.comparable is None else by_band.comparable[:, grid.band]
    if comparable is not None:
        supported |= (by_band.supported & ~log.given_in_group)[:, grid.band]
    propensity = doses.recorded
    if propensity is None:
        propensity = np.maximum(density_at(estimated, doses) * grid.widths[doses.place], floor[doses.place])
    return LoggingPolicy(propensity, estimated, supported, [], by_band.floored_rows, comparable)


def density_at(estimated: np.ndarray, doses: LoggedDoses) -> np.ndarray:
    """(n,) from the cells' probabilities. Of an exact dose, it is the probability."""
    return doses.of_rows(estimated / doses.grid.widths)


def usual_amounts(log: Log, models: NuisanceModels) -> UsualAmounts:
    """For a policy, from what it may read."""
    sample = log.deciding
    assert sample.doses is not None
    on_grid = sample.on_grid()
    logits = models.fit_propensity(on_grid if sample.doses.bandwidth else on_grid.without_rare_actions())
    windows = Windows(sample.doses.grid, sample.doses.bandwidth).of_amounts
    return UsualAmounts(
        logits=logits,
        floors=_POLICY_MARGIN * floors(log),
        windows=windows,
        band=sample.doses.grid.band,
        gaps=tuple(find_gaps(sample, None)),
        limits=find_dose_limits(sample),
        amounts=sample.doses.grid.amounts,
    )
