"""What a log shows about how its doses were chosen. No outcome is read here."""

from collections.abc import Mapping

import numpy as np

from logged_bandits.doses.logged import LoggedDoses, logged_doses
from logged_bandits.doses.windows import Windows
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.estimates import NuisanceFit, Nuisances
from logged_bandits.nuisance.logging_policy import LoggingPolicy
from logged_bandits.nuisance.support import LARGEST_WEIGHT, propensity_floor

_RECORDED_FLOOR = 0.1  # Times the usual floor, for levels with recorded probabilities: exploring gives each seldom.


class DoseNuisanceFit(NuisanceFit):
    """Its propensities are those of the grid's cells, and are summed for the bands."""

    @staticmethod
    def models_labels(log: Log) -> bool:
        """Only a model of the bands can start from a group's own shares."""
        return bool(log.groups)

    def of_logging(self, log: Log, estimated: Mapping[str, np.ndarray]) -> Nuisances:
        grid = logged_doses(log).grid
        of_cells = estimated["propensity"]
        of_bands = of_cells @ grid.in_band
        if "labels" in estimated:
            of_cells = of_cells / of_bands.clip(min=1e-300)[:, grid.band] * estimated["labels"][:, grid.band]
            of_bands = estimated["labels"]
        by_band = LoggingPolicy.of(log, self.gaps, of_bands, self.floors)
        by_amount = _by_amount(log, by_band, of_cells)
        return Nuisances(by_band, None, by_amount.estimated, None, of_columns=by_amount)


def floors(log: Log) -> np.ndarray:
    """(k,) the positivity threshold of each amount's cell. With a lower estimated probability, a case lacks support."""
    doses = logged_doses(log)
    grid = doses.grid
    own = Windows(grid, doses.bandwidth).of_logged(grid.amounts, LoggedDoses(grid, grid.amounts))
    found = np.minimum(own / LARGEST_WEIGHT, propensity_floor(len(grid)))
    if log.roles.randomised:  # A rare amount is still open to everyone.
        found = np.minimum(found, grid.rows.clip(min=1) / grid.rows.sum() / 10)
    return found * _RECORDED_FLOOR if grid.has_levels and doses.recorded is not None else found


def _by_amount(log: Log, by_band: LoggingPolicy, estimated: np.ndarray) -> LoggingPolicy:
    """The logging policy over the grid's amounts, from the policy over bands and the cells' (n, k) probabilities."""
    doses = logged_doses(log)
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
