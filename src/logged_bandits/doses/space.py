"""An amount as an action space. Its labels are a few bands of the doses, and its columns the amounts of a grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from logged_bandits.base.disclosure import blurred
from logged_bandits.base.errors import Notice
from logged_bandits.diagnostics.check import CheckInputs, CheckResult
from logged_bandits.doses import targets
from logged_bandits.doses.checks import check_doses, odd_dose_notices
from logged_bandits.doses.density import fit_dose_density
from logged_bandits.doses.grid import DoseGrid
from logged_bandits.doses.logged import DoseSummary, LoggedDoses, as_bands, logged_doses, read_densities, read_doses
from logged_bandits.doses.nuisances import DoseNuisanceFit
from logged_bandits.doses.outcome_model import fit_dose_outcome
from logged_bandits.doses.procedure import DoseProcedure
from logged_bandits.doses.shift import AppliedShift
from logged_bandits.evaluation.applied_policy import AppliedPolicy, Refuse
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.labels.space import LabelSpace
from logged_bandits.learners.options import LearningOptions
from logged_bandits.learners.procedure import LearningProcedure
from logged_bandits.logs.action_space import ReadActions
from logged_bandits.logs.census import Census
from logged_bandits.logs.log import Log
from logged_bandits.logs.propensities import check_followed
from logged_bandits.logs.roles import Roles
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.estimates import FittedNuisances, Nuisances
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.tables.table import Table


@dataclass(frozen=True, kw_only=True)
class DoseFacts(DoseSummary):
    range: tuple[float, float]
    levels: bool
    spikes: list[float]
    amounts: list[float]
    edges: list[float]
    rows: list[int]


class ModelledDoses(LoggedDoses):
    """An `ActionStructure`, whose models share evidence between nearby amounts."""

    fit_outcome = staticmethod(fit_dose_outcome)
    fit_propensity = staticmethod(fit_dose_density)


@dataclass(frozen=True, eq=False)
class DoseSpace(LabelSpace):
    reads_amounts = True

    grid: DoseGrid
    declared_range: tuple[float, float] | None
    bandwidth: float = 0.0  # Each question sets its own.

    @property
    def options(self) -> dict[str, Any]:
        return {"dose": True} | ({"dose_range": self.declared_range} if self.declared_range else {})

    def read(self, table: Table, roles: Roles) -> ReadActions:
        given = read_doses(table, roles.action)
        return ReadActions(as_bands(given, self.grid), given)

    def labels(self, census: Census) -> tuple[str, ...]:
        return self.grid.band_labels

    def cautions(self, census: Census) -> list[Notice]:
        return odd_dose_notices(self.grid, census.roles.action)

    def width(self, census: Census, head: Table) -> int:
        return len(self.grid)

    def completed(self, log: Log, read: ReadActions) -> Log:
        """A recorded propensity is a density, and so stays with the doses."""
        table, roles = log.table, log.roles
        doses = ModelledDoses(self.grid, read.own)
        if chosen := roles.chosen_column(table):
            check_followed(table, roles, chosen)
        if roles.propensity is not None:
            doses = replace(doses, recorded=read_densities(table, roles.propensity, doses))
        return replace(log, own_actions=doses, sample=replace(log.sample, action_x=doses.given[:, None]))

    def for_models(self, log: Log, sample: Sample) -> Sample:
        doses = cast(ModelledDoses, logged_doses(log))
        available = sample.available[:, self.grid.band]
        return replace(sample, action=doses.place, available=available, offset=None, structure=doses)

    def label_of_column(self, log: Log) -> np.ndarray:
        return self.grid.band

    def fit_nuisances(self, log: Log, models: NuisanceModels, **wanted: bool) -> tuple[Nuisances, FittedNuisances]:
        return DoseNuisanceFit.of(log, models, **wanted)

    def check(self, inputs: CheckInputs) -> CheckResult:
        return check_doses(inputs)

    def from_mixture(self, log: Log, names: Sequence[str], chances: np.ndarray) -> AppliedPolicy:
        return targets.from_mixture(targets.amounts_of(names, "A policy", log), chances, log)

    def from_column(self, log: Log, table: Table, column: str, refuse: Refuse) -> AppliedPolicy:
        return targets.from_column(table, column, log, refuse)

    def on_evidence(
        self, policies: Sequence[AppliedPolicy], evidence: Evidence
    ) -> tuple[list[AppliedPolicy], Evidence]:
        return [one.placed(evidence) if isinstance(one, AppliedShift) else one for one in policies], evidence

    def score_columns(self, log: Log, evidence: Evidence, scored: np.ndarray) -> dict[str, Any]:
        """The scores of the logged dose alone. Its propensity is a density, unless it is a level or a spike."""
        density = evidence.propensity / self.grid.widths[evidence.sample.action]
        return {
            "action": logged_doses(log).given,
            "weight": 1 / density,
            "propensity": density,
            "expected": None if evidence.predicted is None else np.where(scored, evidence.expected, np.nan),
            "supported": evidence.supported[evidence.sample.logged],
        }

    def facts(self, log: Log) -> dict[str, Any]:
        grid, given, unit = self.grid, logged_doses(log).given, log.sample.group
        summary = DoseSummary.of(given, log.sample.weight)
        lowest, highest = log.extremes_of(given, unit).tolist()
        doses = DoseFacts(
            mean=summary.mean,
            lowest=lowest,
            quartiles=blurred(np.array(summary.quartiles), given, unit).tolist(),
            highest=highest,
            range=(grid.low, grid.high),
            levels=grid.has_levels,
            spikes=grid.amounts[grid.spikes].tolist(),
            amounts=grid.amounts.tolist(),
            edges=grid.edges.tolist(),
            rows=grid.rows.tolist(),
        )
        return {"doses": doses, "bandwidth": self.bandwidth}

    def procedure(self, log: Log, options: LearningOptions) -> LearningProcedure:
        return DoseProcedure.of(log, options)
