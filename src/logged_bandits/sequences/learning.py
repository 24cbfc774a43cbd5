"""Learning a regime backwards. Each stage is a problem of one decision, under the rules of the later steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.learners.base import Learned, Learner
from logged_bandits.learners.outcome import OutcomePolicy
from logged_bandits.learners.selection import CONSTANT, Choice, choose_again
from logged_bandits.learners.task import PolicyTask, errors_ahead
from logged_bandits.learners.tree import TreePolicy
from logged_bandits.logs.census import FEWEST_ROWS_OF_ACTION
from logged_bandits.logs.folds import assign_folds
from logged_bandits.nuisance.cross_fitting import in_blocks
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.support import propensity_floor
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.policies.rule import Rule
from logged_bandits.predictors.combined import Projected
from logged_bandits.predictors.linear import Constant
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.regression.members import FEWEST_ROWS
from logged_bandits.regression.outcome import OutcomeFit
from logged_bandits.screening.chance import HINT
from logged_bandits.sequences.history import History, Stage
from logged_bandits.sequences.modelled import ModelledUnits
from logged_bandits.sequences.scorers import ByStep, UsualActions, WithinSupport, ranked_last
from logged_bandits.sequences.states import learn_by_state
from logged_bandits.sequences.steps import Steps
from logged_bandits.sequences.terms import Regime
from logged_bandits.sequences.values import ValueFitter
from logged_bandits.sequences.weights import Weights

_CHALLENGER = TreePolicy(depth=1)
_CHALLENGER_FOLDS = 3
_MOST_CHALLENGED_ROWS = 20_000  # With more, the outcome model finds a cut as sharply.


@dataclass(frozen=True, eq=False)
class LearnedRegime:
    rule: Rule  # On the history.
    methods: list[str]  # By stage.
    # By stage, what the actions lead to on the training rows: with the later steps as logged, and under the regime.
    under_practice: dict[Stage, OutcomeFit]
    under_regime: dict[Stage, OutcomeFit]
    notices: list[Notice]

    def on(self, steps: Steps, follow: float) -> Regime:
        return Regime.taking(self.rule.best(in_blocks(self.rule.scorer, steps.x), steps.available), steps, follow)

    def without_rows(self) -> Self:
        return replace(self, under_practice={}, under_regime={})


class _StageRule(NamedTuple):
    scorer: Predictor
    scores: np.ndarray  # For the stage's rows, out of fold where they would flatter themselves.
    method: str
    notices: Sequence[Notice] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class RegimeLearner:
    """It holds no rows."""

    learner: Learner | None  # None is `auto`.
    history: History
    owners: tuple[str, ...]  # The name of each column of the history.
    usual: dict[Stage, UsualActions]  # For the stages at which some actions are too unusual to take.
    avoided: np.ndarray
    sign: int
    models: NuisanceModels

    @classmethod
    def of(cls, modelled: ModelledUnits, learner: Learner | None) -> Self:
        log, history, steps = modelled.source.held.log, modelled.source.history, modelled.steps
        # Twice the floor of the evidence, so that two models' errors seldom put a chosen action below that.
        floor = 2 * propensity_floor(steps.n_actions)
        weights = modelled.weights
        is_unusual = np.any(((weights.chances < floor) | ~weights.supported) & steps.available, axis=1)

        def usual_actions(stage: Stage) -> UsualActions:
            sample = steps.before_action(stage, steps.rows_of(stage))
            sample = replace(sample, x=sample.x[:, : stage.width], is_for_evidence=False).without_rare_actions()
            logits = replace(modelled.models, propensity_model=None).fit_propensity(sample)
            return UsualActions(logits, floor, history.gated, history.width)

        stages = [stage for stage in history.stages if is_unusual[steps.rows_of(stage)].any()]
        is_rare = log.census.action_rows < FEWEST_ROWS_OF_ACTION
        return cls(
            learner=learner,
            history=history,
            owners=history.named(log.policy_encoder, log.actions, log.roles.action, log.roles.outcome).owners,
            usual=dict(zip(stages, parallel_map(usual_actions, stages), strict=True)),
            avoided=is_rare & ~is_rare.all(),
            sign=log.sign,
            models=modelled.models,
        )

    def learn(self, steps: Steps, weights: Weights) -> LearnedRegime:
        stages = self.history.stages
        if self.learner is None and (table := learn_by_state(steps, weights, self.history, self.sign)):
            practice, regime = ({stages[0]: OutcomeFit(one, one.predict(steps.x))} for one in table[1:])
            return LearnedRegime(self._rule([table.scorer]), ["state-table"], practice, regime, [])

        fitter = ValueFitter(steps, weights, self.models, is_saved=True)
        rules: dict[Stage, _StageRule] = {}
        under_practice, under_regime = {}, {}
        for stage in reversed(stages):
            rows = steps.rows_of(stage)
            usual = np.ones((len(rows), steps.n_actions), bool)
            if stage in self.usual and rows.size:
                usual = self.usual[stage].among(steps.x[rows, : stage.width])
            # Steps that share a model share a rule: first the best under current practice, then the best under that.
            for is_first in (True, False)[: 1 + stage.is_pooled]:
                under_regime[stage] = fit = fitter.fit(stage)
                if is_first and stage.is_pooled:
                    under_practice[stage] = fit
                rules[stage] = self._stage_rule(fitter, stage, fit, usual)
                chosen = Rule(fit.predictor, self.avoided).best(rules[stage].scores, steps.available[rows])
                fitter.follow(stage, Regime(np.eye(steps.n_actions)[chosen], np.ones(len(rows))))
            fitter.sweep(stage)
        found = [rules[stage] for stage in stages]
        notices = [notice for one in found for notice in one.notices]
        rule = self._rule([one.scorer for one in found])
        return LearnedRegime(rule, [one.method for one in found], under_practice, under_regime, notices)

    def _rule(self, scorers: Sequence[Predictor]) -> Rule:
        firsts, _, widths = np.array(self.history.stages).T
        return Rule(
            ByStep(self.history.step_column, firsts + 1, widths, tuple(scorers), len(self.avoided)), self.avoided
        )

    def _stage_rule(self, fitter: ValueFitter, stage: Stage, fit: OutcomeFit, usual: np.ndarray) -> _StageRule:
        steps = fitter.steps
        rows = steps.rows_of(stage)
        seen = steps.seen[rows]
        if seen.sum() < FEWEST_ROWS:  # Too few to learn from, so keep to what was mostly done.
            shares = np.bincount(steps.action[rows], minlength=steps.n_actions)
            constant = Constant(1.0 * np.argsort(np.argsort(shares, kind="stable")))
            return _StageRule(constant, constant.predict(steps.x[rows]), CONSTANT)

        task = self._task(fitter, stage, rows[seen], OutcomeFit(fit.predictor, fit.out_of_fold[seen]), usual[seen])
        learner = self.learner or _chosen(task)
        learned = learner.learn(task) if learner else Learned(task.best_single_action[1], {})
        scorer = learned.rule.scorer
        if learned.rule.sign < 0:
            scorer = Projected(scorer, -np.eye(steps.n_actions))
        is_fit = isinstance(learner, OutcomePolicy) and task.adjusting_x is None
        scores = self.sign * fit.out_of_fold if is_fit else in_blocks(scorer, steps.x[rows, : stage.width])
        if stage in self.usual and not isinstance(self.learner, TreePolicy):  # A printed rule has no exceptions.
            scorer, scores = WithinSupport(scorer, self.usual[stage]), ranked_last(scores, ~usual)
        return _StageRule(scorer, scores, learner.name if learner else CONSTANT, learned.notices)

    def _task(
        self, fitter: ValueFitter, stage: Stage, rows: np.ndarray, fit: OutcomeFit, usual: np.ndarray
    ) -> PolicyTask:
        sample = replace(fitter.targets(stage, rows), is_for_evidence=False)
        return PolicyTask(
            sample=replace(sample, x=sample.x[:, : stage.width]),
            adjusting_x=sample.x if sample.x.shape[1] > stage.width else None,
            fitted_outcome=fit,
            models=self.models,
            reports=False,
            owners=self.owners[: stage.width],
            propensity=fitter.recursion.weights.propensity[rows],
            supported=usual,
            gaps=(),
            # An unusual action is charged the outcomes' spread, so that no rule is drawn to it by a model's guess.
            costs=1.0 * ~usual,
            price_of_cost=float(sample.outcome.std()),
            avoided=self.avoided,
            sign=self.sign,
        )


def _chosen(task: PolicyTask) -> Learner | None:
    """`auto`: the outcome model, unless one action does as well, or one cut in one feature does better."""
    if (learner := choose_again(task, Choice(None, [])).learner) is None or len(task.sample) > _MOST_CHALLENGED_ROWS:
        return learner
    sample = task.sample
    fold = assign_folds(sample, _CHALLENGER_FOLDS, seed=task.models.seed, purpose="challenger")
    if not fold.any():
        return learner
    by_cut = np.empty(len(sample), int)
    for held_out in (fold == one for one in np.unique(fold)):
        fit = replace(task.outcome, out_of_fold=task.outcome.out_of_fold[~held_out])
        rule = _CHALLENGER.learn(replace(task.take(~held_out), fitted_outcome=fit)).rule
        by_cut[held_out] = rule.choose(sample.x[held_out], sample.available[held_out])
    by_model = task.best_single_action[1].best(task.as_rewards(task.visible_outcome.out_of_fold), sample.available)
    return _CHALLENGER if errors_ahead(sample, task.scores, by_cut, by_model) >= HINT else learner
