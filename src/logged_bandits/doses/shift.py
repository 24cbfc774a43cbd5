"""Everyone's dose moved by one amount, or scaled by one factor (Diaz and van der Laan 2012).

The weight of a logged dose is the density of the doses that arrive there, over its own. From a level or a spike, many
cases would arrive at one amount that nobody got. So they are spread about it, with that amount as their mean: over the
two levels beside it, or over a window that is no wider than the shift.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.doses.grid import DoseGrid, tidy
from logged_bandits.doses.logged import LoggedDoses, doses_of, logged_doses
from logged_bandits.doses.nuisances import density_at
from logged_bandits.doses.targets import AppliedDoses, amounts_of, bands_of
from logged_bandits.doses.windows import Windows
from logged_bandits.evaluation.applied_policy import AppliedPolicy, Assignment, Origin, SpacePolicy
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.support import LARGEST_WEIGHT

_ROUNDING = 0.25  # Of the bandwidth, and of the move. Amounts that were rounded by less are still that move.


@dataclass(frozen=True)
class Shift(SpacePolicy):
    """The policy that gives every case this much more than the log did, unless that leaves the range of doses."""

    amount: float

    def applied(self, log: Log) -> "AppliedShift":
        (amount,) = amounts_of([self.amount], "--shift", log)
        return Move(1.0, float(amount), keeps_to_range=True).applied(log)


@dataclass(frozen=True)
class Move(SpacePolicy):
    """From each logged dose to `factor` times it, plus `amount`."""

    factor: float
    amount: float
    keeps_to_range: bool  # Whether a dose that would leave the range stays as it is, or else lacks support.
    origin: Origin = field(default_factory=Origin)

    @classmethod
    def of(cls, policy: AppliedPolicy) -> Self | None:
        """If a user's amounts are only the logged doses moved. Taken for a rule, each would miss its own row's dose."""
        if not isinstance(policy, AppliedDoses) or policy.reads_logged_action or policy.origin.training:
            return None
        doses = logged_doses(policy.log)
        if not np.ptp(doses.given) or not np.ptp(policy.means):
            return None
        factor, amount = np.polyfit(doses.given, policy.means, 1)
        fitted = factor * doses.given + amount
        size = np.sqrt(np.mean((fitted - doses.given) ** 2))
        last_digits = 3e-6 * np.abs(fitted).max()  # Which `tidy` drops.
        tolerance = _ROUNDING * min(doses.bandwidth, size) + last_digits
        # Rounding keeps the doses' order, which a change that reads the features does not.
        in_order = np.all(np.diff(policy.means[np.lexsort((-policy.means, doses.given))]) >= -last_digits)
        if factor <= 0 or not in_order or np.abs(fitted - policy.means).max() > tolerance:
            if in_order and len(np.unique(policy.means)) > 2:
                raise InputError(
                    "A policy's amounts follow from the logged doses, but not as one shift or multiple of them. A "
                    "floor, a cap or coarse rounding piles cases on amounts that few got, which cannot be evaluated. "
                    "Use --shift, which leaves a dose as it was where it would leave the range."
                )
            return None
        return cls(round(float(factor), 6), round(float(amount), 6) + 0.0, False, policy.origin)

    def applied(self, log: Log) -> "AppliedShift":
        doses = logged_doses(log)
        moved = self.moved(doses.given, doses.grid)
        return AppliedShift(log, 0, origin=self.origin, means=moved, bands=bands_of(moved, doses), move=self)

    @property
    def is_still(self) -> bool:
        return (self.factor, self.amount) == (1, 0)

    def moved(self, doses: np.ndarray, grid: DoseGrid) -> np.ndarray:
        return np.where(self.stays(doses, grid), doses, tidy(self.factor * doses + self.amount))

    def stays(self, doses: np.ndarray, grid: DoseGrid) -> np.ndarray:
        moved = tidy(self.factor * doses + self.amount)
        return self.is_still | (self.keeps_to_range & ((moved < grid.low) | (moved > grid.high)))


@dataclass(frozen=True, eq=False, kw_only=True)
class AppliedShift(AppliedDoses):
    """Its probabilities are filled in by `placed`, once the rows' evidence is known."""

    reads_logged_action = True

    move: Move

    def placed(self, evidence: Evidence) -> Self:
        found = shift_assignment(self.move, evidence)
        return replace(self, actions=found.probabilities, of_logged=found.of_logged, supported=found.supported)

    def own_sums(self) -> dict[str, float]:
        doses, weight = logged_doses(self.log), self.log.sample.weight
        unshifted = self.move.stays(doses.given, doses.grid) & (not self.move.is_still)
        asked = (self.move.factor - 1) * doses.given
        return super().own_sums() | {"unshifted": float(weight @ unshifted), "scaled": float(weight @ asked)}

    def figures(self, means: Mapping[str, float]) -> dict[str, float]:
        return {"mean_dose": means["mean_dose"], "shift": self.move.amount + means["scaled"]}

    def own_notices(self, subject: str, means: Mapping[str, float]) -> list[Notice]:
        log = self.log
        grid = logged_doses(log).grid
        notices = []
        if not self.move.keeps_to_range:
            message = (
                f"{subject} gives each case {self.move.factor:.3g} times its logged dose, plus {self.move.amount:.3g}, "
                "so it is evaluated as that change to current practice."
            )
            notices.append(Notice("policy_moves_dose", message))
        if means["unshifted"]:
            message = (
                f"{subject} would take {max(means['unshifted'], 0.001):.1%} of cases outside the range of the doses, "
                f"{grid.low:g} to {grid.high:g}. Those cases keep their logged dose, so the gain comes from the "
                "others. Report that with the result, or use a smaller shift."
            )
            notices.append(Notice("shift_leaves_range", message))
        if log.roles.records_propensities:
            message = (
                f"{subject} needs the density of doses that were not given. That density was estimated, so the result "
                "assumes no unmeasured confounding."
            )
            notices.append(Notice("other_propensities_estimated", message))
        return notices


def shift_assignment(move: Move, evidence: Evidence) -> Assignment:
    doses = doses_of(evidence.sample)
    estimated = evidence.every_propensity
    assert estimated is not None
    grid = doses.grid
    largest_step = np.abs((move.factor - 1) * grid.amounts + move.amount).max()
    windows = Windows(grid, min(doses.bandwidth, largest_step))
    sources = np.flatnonzero(grid.exact)
    targets = move.moved(grid.amounts[sources], grid)
    lands_exactly = grid.exact_place(targets) >= 0

    of_exact = np.where(lands_exactly[:, None], grid.amounts == targets[:, None], _spread_about(targets, windows))

    def arriving(at: LoggedDoses, cells: np.ndarray) -> np.ndarray:
        """(n,) the density of the shifted doses, from the (n, k) probabilities of the cells before the shift."""
        onto = of_exact[:, at.place].T
        if grid.has_levels:
            return np.sum(cells * onto, axis=1)
        onto = np.where(lands_exactly, onto, windows.of_logged(targets[None], at))
        from_spikes = np.sum(cells[:, sources] * onto, axis=1) / grid.widths[at.place]
        return from_spikes + _from_continuum(at, cells, move)

    rows = len(doses.given)
    moved = LoggedDoses(grid, move.moved(doses.given, grid))
    probabilities = np.zeros(estimated.shape)
    is_exact = grid.exact[doses.place]
    if not grid.has_levels:
        lower, upper, share = grid.between(moved.given)
        covered = grid.covers(moved.given) & ~is_exact
        probabilities[np.arange(rows), lower] = covered * (1 - share)
        probabilities[np.arange(rows), upper] = covered * share
    probabilities[is_exact] = of_exact[np.searchsorted(sources, doses.place[is_exact])]

    k = len(grid)
    from_each_cell = [arriving(LoggedDoses(grid, np.full(k, amount)), np.eye(k)) for amount in grid.amounts]
    at_amounts = estimated @ np.column_stack(from_each_cell)
    supported = (estimated > 0) & (at_amounts * grid.widths <= LARGEST_WEIGHT * estimated)
    if carrying := evidence.carrying:
        supported |= evidence.supported & carrying.lacking[:, grid.band]
    weight = (arriving(doses, estimated) / density_at(estimated, doses).clip(min=1e-300)).clip(max=LARGEST_WEIGHT)
    return Assignment(probabilities, np.zeros(rows), weight * evidence.propensity, supported)


def _spread_about(targets: np.ndarray, windows: Windows) -> np.ndarray:
    """(m, k)"""
    grid = windows.grid
    if not grid.has_levels:
        return windows.probabilities(targets)
    # A declared range may reach beyond the levels, where the log has nothing.
    return np.column_stack([np.interp(targets, grid.amounts, one, left=0, right=0) for one in np.eye(len(grid))])


def _from_continuum(at: LoggedDoses, estimated: np.ndarray, move: Move) -> np.ndarray:
    grid = at.grid
    density = estimated / grid.widths
    rows = np.arange(len(estimated))

    def continuum_at(doses: np.ndarray) -> np.ndarray:
        lower, upper, share = grid.between(doses)
        return grid.covers(doses) * ((1 - share) * density[rows, lower] + share * density[rows, upper])

    stays = move.stays(at.given, grid)
    arrives = 0.0 if move.is_still else continuum_at((at.given - move.amount) / move.factor) / move.factor
    return ~grid.exact[at.place] * (arrives + stays * continuum_at(at.given))
