"""A few unrelated actions, each with a column of its own in every model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from logged_bandits.base.chunks import is_broadcast
from logged_bandits.base.errors import Notice
from logged_bandits.diagnostics.check import CheckInputs, CheckResult
from logged_bandits.diagnostics.registry import run_checks
from logged_bandits.evaluation.applied_policy import AppliedPolicy, BlackBox, Refuse
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.row_scores import scores_by_label
from logged_bandits.learners.base import Learner
from logged_bandits.learners.options import LearningOptions
from logged_bandits.learners.procedure import LearningProcedure, PolicyProcedure
from logged_bandits.learners.task import PolicyTask
from logged_bandits.logs.action_space import ActionSpace, ReadActions
from logged_bandits.logs.census import Census
from logged_bandits.logs.log import Log
from logged_bandits.logs.propensities import with_propensities
from logged_bandits.nuisance.estimates import FittedNuisances, NuisanceFit, Nuisances
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.planning.next_logger import chances_of_model, exploring_evenly
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.recommender import NO_ACTION, ActionChances, Recommender
from logged_bandits.screening.groups import ActionResiduals
from logged_bandits.screening.repeats import ActionScores, label_scores
from logged_bandits.tables.labels import key_of, position_of
from logged_bandits.tables.table import Table


@dataclass(frozen=True, eq=False)
class LabelSpace(ActionSpace):
    # Each sign is a test of whether the labels are really another kind of action.
    signs: tuple[Callable[[Census], list[Notice]], ...] = field(default=(), kw_only=True)

    def cautions(self, census: Census) -> list[Notice]:
        return [notice for sign in self.signs for notice in sign(census)]

    def completed(self, log: Log, read: ReadActions) -> Log:
        return with_propensities(log)

    def action_scores(
        self, log: Log, column: str | None, unit: np.ndarray, residuals_of: ActionResiduals
    ) -> ActionScores:
        return label_scores(log, column, unit, residuals_of, ordered=self.reads_amounts)

    def fit_nuisances(self, log: Log, models: NuisanceModels, **wanted: bool) -> tuple[Nuisances, FittedNuisances]:
        return NuisanceFit.of(log, models, **wanted)

    def check(self, inputs: CheckInputs) -> CheckResult:
        return run_checks(inputs)

    def evidence(self, nuisances: Nuisances, own_predictions: np.ndarray | None, **fields: Any) -> Evidence:
        return Evidence(predicted=nuisances.outcomes if own_predictions is None else own_predictions, **fields)

    def from_mixture(self, log: Log, names: Sequence[str], chances: np.ndarray) -> AppliedPolicy:
        places = self.places_of(log, names)
        if tuple(names) == log.actions:
            return AppliedPolicy(log, chances)
        if len(names) == 1 and places[0] != NO_ACTION and is_broadcast(chances):
            return AppliedPolicy(log, int(places[0]))
        probabilities = np.zeros((log.cases, len(log.actions) + 1))
        for place, column in zip(places, chances.T, strict=True):
            probabilities[:, place] += column
        return AppliedPolicy(log, probabilities[:, :-1], tuple(compress(names, (places < 0) & chances.any(axis=0))))

    def from_column(self, log: Log, table: Table, column: str, refuse: Refuse) -> AppliedPolicy:
        chosen = table.labels(column)
        if chosen.counts.sum() < log.cases:
            refuse(int(chosen.codes.argmin()))
        action = chosen.recode(log.actions, unknown=-1, missing=-1)
        known = set(map(key_of, log.actions))
        if not (never_logged := tuple(label for label in chosen.names if key_of(label) not in known)):
            return AppliedPolicy(log, action)
        return AppliedPolicy(log, (action[:, None] == np.arange(len(log.actions))).astype(float), never_logged)

    def on_evidence(
        self, policies: Sequence[AppliedPolicy], evidence: Evidence
    ) -> tuple[list[AppliedPolicy], Evidence]:
        return [_spread(one, evidence) if isinstance(one, BlackBox) else one for one in policies], evidence

    def exploring(self, given: Any, compared: Sequence[AppliedPolicy], share: float) -> AppliedPolicy:
        policy, log = compared[0], compared[0].log
        if isinstance(given, Recommender):
            blocks = list(chances_of_model(given, log, share, partial(self.places_of, log)))
        else:
            actions = np.broadcast_to(np.arange(len(log.actions)), log.sample.available.shape)
            own = ActionChances(np.arange(log.cases), actions, policy.probabilities)
            blocks = [exploring_evenly(own, log.sample.permitted, share)]
        matrix = np.zeros((log.cases, len(log.actions) + 1))
        for rows, places, chances in blocks:
            np.add.at(matrix, (rows[:, None], places), chances)
        return AppliedPolicy(log, matrix[:, :-1])

    def places_of(self, log: Log, names: Sequence[str]) -> np.ndarray:
        """Each name's position among the log's actions, or NO_ACTION."""
        return np.array([NO_ACTION if (place := position_of(name, log.actions)) is None else place for name in names])

    def score_columns(self, log: Log, evidence: Evidence, scored: np.ndarray) -> dict[str, Any]:
        return {
            f"{name}:{label}": values[:, action]
            for name, values in scores_by_label(log, evidence, scored).items()
            if values is not None
            for action, label in enumerate(log.actions)
        }

    def procedure(self, log: Log, options: LearningOptions) -> LearningProcedure:
        return PolicyProcedure.of(log, options)

    def fit_policy(self, log: Log, learner: Learner) -> Policy:
        task = PolicyTask.of(log, self.fit_nuisances(log, learner.models)[0], learner.models)
        return Policy.of(log, learner.learn(task.complete_cases()).rule, method=learner.name, rows=np.arange(log.cases))


def _spread(black_box: BlackBox, evidence: Evidence) -> AppliedPolicy:
    """Weighting needs only the logged action's probability. The rest goes to other supported actions, if any."""
    logged = evidence.sample.logged
    others = np.where(evidence.supported, 1.0, 1e-12)
    others[logged] = 0
    probabilities = others / others.sum(axis=1, keepdims=True) * (1 - black_box.of_logged)[:, None]
    probabilities[probabilities < 1e-9 * (1 - black_box.of_logged)[:, None]] = 0
    probabilities[logged] = black_box.of_logged
    return replace(black_box, actions=probabilities)
