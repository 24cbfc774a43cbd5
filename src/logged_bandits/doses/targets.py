"""What the policies that `evaluate` takes do with rows of a log of doses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.doses.grid import tidy, written_amount
from logged_bandits.doses.logged import LoggedDoses, logged_doses, read_doses
from logged_bandits.doses.windows import Windows
from logged_bandits.evaluation.applied_policy import AppliedPolicy, Assignment, Refuse
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.inference.terms import PolicyTerms
from logged_bandits.logs.log import Log
from logged_bandits.tables.labels import key_of
from logged_bandits.tables.numbers import read_numbers
from logged_bandits.tables.table import Table

_MOST_UNKNOWN_NAMED = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class AppliedDoses(AppliedPolicy):
    """Its `actions` have a column for each amount of the grid, and are spread over the bandwidth."""

    means: np.ndarray  # (n,) of the amounts that it gives,
    bands: np.ndarray  # and their (n, bands) probabilities.
    of_logged: np.ndarray | None = None  # These two are those of `Assignment`.
    supported: np.ndarray | None = None

    @property
    def shares(self) -> np.ndarray:
        return self.bands

    @property
    def assignment(self) -> Assignment:
        return super().assignment._replace(of_logged=self.of_logged, supported=self.supported)

    @property
    def why_never_logged(self) -> str:
        return "and the log has no doses at or near that"

    def terms(self, evidence: Evidence) -> PolicyTerms:
        return self.assignment.terms(evidence)

    def own_sums(self) -> dict[str, float]:
        return {"mean_dose": float(self.log.sample.weight @ self.means)}


def amounts_of(labels: Sequence[object], subject: str, log: Log) -> np.ndarray:
    """As a cell of the log would be read, so `30 mg` is 30 where its doses are in mg."""
    unit = log.table.numbers(log.roles.action).unit
    amounts = []
    for label in map(str, labels):
        found = read_numbers(pa.chunked_array([[label]]), None)
        if np.isnan(found.values[0]) or found.ambiguous or key_of(found.unit) not in ("", key_of(unit)):
            raise InputError(
                f"{subject} gives {label!r}, which is not an amount of {log.roles.action!r}. Write a plain number, in "
                "that column's own units, with a decimal point."
            )
        amounts.append(found.values[0])
    return tidy(np.array(amounts))


def from_mixture(amounts: np.ndarray, chances: np.ndarray, log: Log) -> AppliedPolicy:
    """From (n, m) chances of amounts that all rows share."""
    doses = logged_doses(log)
    windows = Windows(doses.grid, doses.bandwidth)
    of_amounts = windows.probabilities(amounts)
    of_logged = np.sum(chances * windows.of_logged(amounts[None], doses), axis=1)
    unknown = amounts[chances.any(axis=0) & ~of_amounts.any(axis=1)]
    means, bands = chances @ amounts, chances @ bands_of(amounts, doses)
    return AppliedDoses(log, chances @ of_amounts, _named(unknown), means=means, bands=bands, of_logged=of_logged)


def from_column(table: Table, column: str, log: Log, refuse: Refuse) -> AppliedPolicy:
    amounts = read_doses(table, column)
    own, logged = table.numbers(column).unit, log.table.numbers(log.roles.action).unit
    if own and logged and key_of(own) != key_of(logged):
        raise InputError(f"Column {column!r} is in {own!r}, and the logged doses are in {logged!r}. Convert it.")
    if np.isnan(amounts).any():
        refuse(int(np.isnan(amounts).argmax()))
    doses = logged_doses(log)
    windows = Windows(doses.grid, doses.bandwidth)
    probabilities = windows.probabilities(amounts)
    unknown, bands = _named(amounts[~probabilities.any(axis=1)]), bands_of(amounts, doses)
    return AppliedDoses(
        log, probabilities, unknown, means=amounts, bands=bands, of_logged=windows.of_logged(amounts, doses)
    )


def around(chances: np.ndarray, doses: LoggedDoses) -> Assignment:
    """From (n, k) chances of recommending each of the grid's own amounts."""
    windows = Windows(doses.grid, doses.bandwidth)
    of_logged = np.sum(chances * windows.of_logged(doses.grid.amounts[None], doses), axis=1)
    return Assignment(chances @ windows.of_amounts, np.zeros(len(chances)), of_logged)


def bands_of(amounts: np.ndarray, doses: LoggedDoses) -> np.ndarray:
    """(m, bands). An amount beyond the possible doses is in none."""
    grid = doses.grid
    reach = doses.bandwidth
    return (
        grid.in_band[grid.nearest(amounts)] * ((grid.low - reach <= amounts) & (amounts <= grid.high + reach))[:, None]
    )


def _named(amounts: np.ndarray) -> tuple[str, ...]:
    return tuple(map(written_amount, np.unique(amounts)[:_MOST_UNKNOWN_NAMED]))
