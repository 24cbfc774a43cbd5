"""What every policy learner learns from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.effort import Effort
from logged_bandits.base.errors import InputError
from logged_bandits.base.moments import Moments
from logged_bandits.logs.log import Log
from logged_bandits.logs.other_outcomes import OtherOutcome
from logged_bandits.logs.sample import Sample
from logged_bandits.methods.task import Task
from logged_bandits.nuisance.estimates import Nuisances
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.other_outcomes import completeness_weights
from logged_bandits.nuisance.scores import doubly_robust_scores
from logged_bandits.policies.regions import Gap
from logged_bandits.policies.rule import Rule, allowed_actions
from logged_bandits.predictors.linear import Constant
from logged_bandits.predictors.protocol import Predictor


class Cases(NamedTuple):
    """What limits need of some rows. It holds no outcome."""

    x: np.ndarray
    available: np.ndarray
    weight: np.ndarray
    costs: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class PolicyTask(Task):
    row_arrays = (*Task.row_arrays, "propensity", "supported", "costs", "other_values", "other_responses", "is_new")

    owners: tuple[str, ...]  # The name of each encoded column that the policy may read.
    propensity: np.ndarray  # (n,) of the logged action.
    supported: np.ndarray  # (n, k) bool
    gaps: Sequence[Gap]  # Where new cases lack support.
    costs: np.ndarray  # (n, k)
    price_of_cost: float = 0.0  # In the outcome's units. Above 0, the policy is to maximise the net.
    avoided: np.ndarray  # (k,) bool: actions too rare to take, or whose outcome is too seldom observable.
    sign: int
    caution: float | None = None  # The gain under which to defer to current practice.
    priced_cases: Cases | None = None  # The cases on which limits are to be met, if not the task's own.
    is_brief: bool = False  # Whether what is learned is only tried or tested, and never saved or shown.
    other_outcomes: Sequence[OtherOutcome] = ()  # Those that `--at-most` or `--at-least` limits.
    other_values: np.ndarray | None = None  # (n, other outcomes), as are
    other_responses: np.ndarray | None = None  # the chances of having them.
    is_new: np.ndarray | None = None  # (n,) bool, if a baseline was learned from the other rows.
    leaves_out_old_rows: bool = False

    @classmethod
    def of(cls, log: Log, nuisances: Nuisances, models: NuisanceModels) -> Self:
        """Without costs."""
        logging = nuisances.for_evidence
        return cls(
            **cls.rows_of(log, nuisances),
            models=models,
            owners=log.policy_encoder.owners,
            propensity=logging.propensity,
            supported=logging.supported,
            gaps=nuisances.logging.gaps_for_new_cases(log),
            costs=np.broadcast_to(0.0, logging.supported.shape),
            avoided=_avoided(log, nuisances),
            sign=log.sign,
        )

    def with_other_outcomes(self, log: Log, nuisances: Nuisances, columns: Collection[str]) -> Self:
        """`log` has the task's rows."""
        others = [one for one in log.other_outcomes if one.column in columns]
        if not others:
            return self
        if unseen := [one.column for one in others if nuisances.others[one.column].doubt == "never seen"]:
            raise InputError(
                f"No limit on {unseen[0]!r} can be kept: it is practically never recorded for some actions or kinds of "
                "case. Fill it in, or remove those rows."
            )
        values, responses = [], []
        for other in others:
            response, weight = (
                nuisances.others[other.column].response,
                completeness_weights(log, nuisances, other.column),
            )
            weight = np.ones(log.cases) if weight is None else weight
            values.append(np.where(weight > 0, log.other_values[other.column], np.nan))
            responses.append((1.0 if response is None else response) / np.where(weight > 0, weight, 1))
        return replace(
            self,
            other_outcomes=others,
            other_values=np.column_stack(values),
            other_responses=np.column_stack(responses),
        )

    @cached_property
    def other_tasks(self) -> dict[str, tuple[Self, np.ndarray]]:
        """By column, the task of modelling that outcome, and a mask of the rows that have it."""
        assert self.other_values is not None
        assert self.other_responses is not None
        models = self.models.for_other_outcomes()
        plain = replace(self, models=models, fitted_outcome=None, outcome_range=None, sign=1, price_of_cost=0.0)
        tasks = {}
        for other, values, response in zip(
            self.other_outcomes, self.other_values.T, self.other_responses.T, strict=True
        ):
            sample = replace(self.sample, outcome=values, binary=other.binary)
            if not sample.observed.any():
                raise InputError(f"The first rows to learn from have no {other.column!r}. Remove the rows without it.")
            tasks[other.column] = replace(plain, sample=sample, response=response).complete_cases(), sample.observed
        return tasks

    @property
    def effort(self) -> Effort:
        if not self.is_brief:
            return self.models.effort
        return "normal" if self.models.effort == "thorough" else "quick"

    @property
    def cases(self) -> Cases:
        """The cases on which limits are to be met."""
        return self.priced_cases or Cases(self.sample.x, self.sample.permitted, self.sample.weight, self.costs)

    @property
    def reward(self) -> np.ndarray:
        """(n,) the logged outcome, net of priced costs, with more being better."""
        return self.sign * self.sample.outcome - self.price_of_cost * self.costs[self.sample.logged]

    def as_rewards(self, outcomes: np.ndarray) -> np.ndarray:
        rewards = self.sign * outcomes
        return rewards - self.price_of_cost * self.costs if self.price_of_cost else rewards

    @cached_property
    def scores(self) -> np.ndarray:
        """(n, k) doubly robust rewards. Weights are capped: a little bias harms training less than one wild row."""
        cap = max(np.sqrt(len(self.sample)), 2 * self.sample.n_actions)
        scores = doubly_robust_scores(self.sample, self.propensity, self.outcome.out_of_fold, least_propensity=1 / cap)
        return self.as_rewards(scores)

    @property
    def allowed(self) -> np.ndarray:
        """(n, k) bool: the actions that a policy may take."""
        return allowed_actions(self.sample.permitted, self.avoided)

    def rule(self, scorer: Predictor) -> Rule:
        """The rule that takes the allowed action with the highest score."""
        return Rule(scorer, self.avoided)

    @cached_property
    def best_single_action(self) -> tuple[int, Rule]:
        """The action with the best doubly robust value, and a rule that takes the next best where it is unavailable."""
        advantage = self.scores - self.reward[:, None]
        weight = self.sample.weight[:, None] * self.sample.permitted
        # Against the logged outcome, so that an action open only to easy cases does not look better for that.
        values = (weight * advantage).sum(axis=0) / weight.sum(axis=0).clip(min=1e-12)
        rule = self.rule(Constant(values))
        return int(rule.best(values[None], weight.sum(axis=0, keepdims=True) > 0)[0]), rule


def _avoided(log: Log, nuisances: Nuisances) -> np.ndarray:
    if nuisances.correction is None:
        return log.rare_actions
    avoided = log.rare_actions | (nuisances.correction.observable.mean(axis=0) < 0.5)
    return log.rare_actions if avoided.all() else avoided


def errors_ahead(
    sample: Sample, scores: np.ndarray, chosen: np.ndarray, other: np.ndarray, emphasis: np.ndarray | float = 1.0
) -> float:
    """The lead of one set of choices over another, in standard errors."""
    rows = np.arange(len(sample))
    leads = sample.weight * emphasis * (scores[rows, chosen] - scores[rows, other])
    moments = Moments.of({"lead": leads}, sample.group)
    lead = moments.mean("lead")
    error = moments.std_error(lead)
    return lead.value / error if error > 0 else np.inf if lead.value > 0 else 0.0
