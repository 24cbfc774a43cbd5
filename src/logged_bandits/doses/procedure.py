"""Fitting a policy that recommends an amount. It picks the best expected outcome among the case's usual amounts."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import PER_UNIT, quoted
from logged_bandits.doses.logged import DoseSummary, LoggedDoses, doses_of, logged_doses
from logged_bandits.doses.nuisances import floors
from logged_bandits.doses.rule import DoseLimit, DoseRule, UsualAmounts
from logged_bandits.doses.targets import around
from logged_bandits.doses.windows import Windows
from logged_bandits.evaluation.applied_policy import Assignment
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.learners.behaviour import Behaviour, probabilities_on
from logged_bandits.learners.block_scorer import BlockScorer
from logged_bandits.learners.constraints import Constraints, Spending
from logged_bandits.learners.held_out import HeldOutRows, PolicyColumns
from logged_bandits.learners.options import Costs, LearningOptions, cost_sources
from logged_bandits.learners.procedure import PolicyFit, PolicyProcedure
from logged_bandits.learners.task import PolicyTask
from logged_bandits.logs.agreement import rows_per_choice
from logged_bandits.logs.census import FEWEST_ROWS_OF_ACTION
from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import Sample
from logged_bandits.methods.split_log import SplitLog
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.support import SURPRISE, find_gaps, regions_by
from logged_bandits.parallel.progress import stage
from logged_bandits.policies.limits import Limits
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.regions import covered
from logged_bandits.policies.rule import Rule
from logged_bandits.predictors.linear import Constant
from logged_bandits.tables.labels import key_of

_POLICY_MARGIN = 2.0  # Times the floor, so that the evaluation's own models also find the policy's amounts supported.


@dataclass(frozen=True, eq=False, kw_only=True)
class UnitCosts(Constraints):
    """Costs in proportion to the dose. The `sources` give the cost of one unit."""

    units: np.ndarray  # (k,) in each amount,
    priced_units: np.ndarray  # and those that the limits charge for it.

    @classmethod
    def of(cls, log: Log, options: LearningOptions) -> Self:
        per_cost = options.price_of_cost("X, the cost of one unit")
        doses = logged_doses(log)
        grid = doses.grid
        sources = cost_sources(log, [_of_one_unit(log, options.cost)] * len(log.actions))[:1] if options.cost else ()
        # At an end of the range a window is one-sided. Both its mean and the amount itself keep to the budget.
        tested = Windows(grid, doses.bandwidth).of_amounts @ grid.amounts
        priced = grid.amounts if options.budget is None else np.maximum(grid.amounts, tested)
        limits = Limits(options.budget, np.ones(len(grid)), per_cost)
        return cls(
            grid.labels, sources * len(grid), limits, options.outcome_worth, units=grid.amounts, priced_units=priced
        )

    def costs(self, log: Log) -> np.ndarray:
        return super().costs(log) * self.units

    def priced_costs(self, log: Log) -> np.ndarray:
        return super().costs(log) * self.priced_units

    def spending(self, *arguments: Any) -> Spending | None:
        found = super().spending(*arguments)
        return found and replace(found, costs={PER_UNIT: self.sources[0]}, shares={})


@dataclass(frozen=True, eq=False, kw_only=True)
class DoseProcedure(PolicyProcedure):
    constraints: UnitCosts
    usual: UsualAmounts  # Fitted without outcomes, so every block can share it.
    permitted: np.ndarray  # (n, k) the amounts that `usual` allows the rows in memory.

    @classmethod
    def of(cls, log: Log, options: LearningOptions) -> Self:
        constraints = UnitCosts.of(log, options)
        with stage("Finding the amounts that similar cases get"):
            usual = usual_amounts(log, options.learner.models)
            permitted = usual.open_to(log.deciding.x)
        constraints.check_budget(log, permitted, "lowest amounts that the log can judge")
        learner = options.learner
        return cls(
            learner=learner, chooses=False, constraints=constraints, cautious=False, usual=usual, permitted=permitted
        )

    def task(self, split: SplitLog, is_new: np.ndarray | None) -> PolicyTask:
        task = super().task(split, is_new)
        grid = doses_of(task.sample).grid
        rare = grid.exact & (grid.rows < FEWEST_ROWS_OF_ACTION)
        cases = task.priced_cases and task.priced_cases._replace(available=self.permitted)
        sample = replace(task.sample, allowed=self.permitted)
        return replace(task, sample=sample, priced_cases=cases, avoided=rare & ~rare.all())

    def untailored(self, task: PolicyTask) -> tuple[int, Rule]:
        """The best single amount by the outcome model, since the few rows near each amount are too noisy."""
        values = np.average(task.as_rewards(task.outcome.out_of_fold), axis=0, weights=task.sample.weight)
        rule = task.rule(Constant(values))
        chosen = rule.best(np.tile(values, (len(task.sample), 1)), task.sample.permitted)
        return int(np.bincount(chosen, task.sample.weight).argmax()), rule

    def scorer(self, split: SplitLog, fit: PolicyFit, **compared: Any) -> BlockScorer:
        return _DoseScorer(**vars(super().scorer(split, fit, **compared)), usual=self.usual)

    def behaviour(self, fit: PolicyFit, whole: PolicyTask, log: Log, groups: Subgroups | None) -> Behaviour:
        doses, weight = logged_doses(log), whole.sample.weight
        grid = doses.grid
        saved, tested = probabilities_on(whole, fit)
        near = doses.bandwidth * (1 + 1e-6) + 1e-9 * np.ptp(grid.amounts)  # Amounts agree within the bandwidth.
        return Behaviour.of(
            lambda rows: weight[rows] @ saved[rows] @ grid.in_band,
            log,
            groups,
            best_action=grid.labels[fit.saved.best_action],
            refit_agreement=None if tested is None else float(np.mean(np.abs((saved - tested) @ grid.amounts) <= near)),
            recommended_doses=DoseSummary.of(grid.amounts, weight @ saved),
        )

    def policy_of(self, log: Log, rule: Rule, **parts: Any) -> Policy:
        grid = logged_doses(log).grid
        stored = DoseRule(rule, grid, self.usual, self.constraints.priced_units + 0.0)
        return Policy.of(
            log, stored, **parts, actions=grid.labels, label_type="float", available_columns=(None,) * len(grid)
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class _DoseScorer(BlockScorer):
    usual: UsualAmounts

    def permitting(self, evidence: Evidence, x: np.ndarray) -> Evidence:
        return replace(evidence, sample=replace(evidence.sample, allowed=self.usual.open_to(x)))

    def as_tested(self, probabilities: np.ndarray, evidence: Evidence) -> Assignment:
        """An amount is tested give or take the bandwidth."""
        return around(probabilities, doses_of(evidence.sample))

    def policy_columns(self, log: Log) -> PolicyColumns:
        return {
            "policy_dose": (pa.float64(), lambda rows: rows.own.probabilities @ logged_doses(log).grid.amounts),
            "policy_score": (pa.float64(), HeldOutRows.policy_scores),
        }


def _of_one_unit(log: Log, cost: Costs) -> Any:
    """The cost of one unit, which the user may have labelled with the name of the dose's column."""
    names = {PER_UNIT, "dose", key_of(log.roles.action)}
    if len(cost) > 1 or not all(key_of(label) in names for label in cost):
        raise InputError(
            f"--cost names {quoted(cost)}. With --dose, give once the cost of one unit of {log.roles.action!r}, as in "
            "--cost 0.5."
        )
    return next(iter(cost.values()), 0.0)


def usual_amounts(log: Log, models: NuisanceModels) -> UsualAmounts:
    """Model which amounts each kind of case was given, from the features that a policy may read."""
    sample = log.deciding
    doses = logged_doses(log)
    on_grid = log.for_models(sample)
    logits = models.fit_propensity(on_grid if doses.bandwidth else on_grid.without_rare_actions())
    return UsualAmounts(
        logits=logits,
        floors=_POLICY_MARGIN * floors(log),
        windows=Windows(doses.grid, doses.bandwidth).of_amounts,
        band=doses.grid.band,
        gaps=tuple(find_gaps(sample, None)),
        limits=find_dose_limits(sample, doses),
        amounts=doses.grid.amounts,
    )


def find_dose_limits(sample: Sample, doses: LoggedDoses) -> tuple[DoseLimit, ...]:
    """Regions that lack the highest or the lowest doses, beyond chance, with the range that they got.

    Children's doses may stop short of adults', and a smooth density would blur such an edge.
    """
    given = doses.given
    choices = 1 / rows_per_choice(sample)
    limits = {}
    # A tree on the bands would spend its depth on what shifts the doses. One on each cut looks for where they stop.
    for cut in np.unique(np.quantile(given, [0.1, 0.3, 0.5, 0.7, 0.9])):
        for conditions in regions_by(sample.x, given > cut, 2 * FEWEST_ROWS_OF_ACTION):
            inside = covered(conditions, sample.x)
            low, high = given[inside].min(), given[inside].max()
            needed = SURPRISE * len({one.column for one in conditions}) / choices[inside].sum()
            stops_below, stops_above = (-np.log(np.mean(within)) > needed for within in (given >= low, given <= high))
            if stops_below or stops_above:
                # Use amounts of the grid: a policy gives no others, and they disclose no case's dose.
                amounts = doses.grid.amounts
                top = max(np.searchsorted(amounts, high, "right") - 1, 0) if stops_above else len(amounts) - 1
                bottom = min(np.searchsorted(amounts, low), top) if stops_below else 0
                limits[conditions] = DoseLimit(conditions, float(amounts[bottom]), float(amounts[top]))
    return tuple(limits.values())
