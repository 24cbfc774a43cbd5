"""Policies that stand in for a model on the rows that it was learned from, where its own score would flatter it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.learners.base import Learner
from logged_bandits.learners.constant import CONSTANT
from logged_bandits.learners.constraints import Constraints
from logged_bandits.learners.item_procedure import ItemProcedure
from logged_bandits.learners.outcome import OutcomePolicy
from logged_bandits.learners.procedure import PolicyProcedure
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.logs.log import Log
from logged_bandits.methods.split_log import SplitLog
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.policies.item_policy import ItemPolicy
from logged_bandits.policies.item_rule import ItemRule
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.sketch import Matches
from logged_bandits.predictors.decision_tree import DecisionTree, leaves
from logged_bandits.sources.holdout import USUAL_HOLDOUT, hold_out


def can_be_relearned(model: Policy, log: Log, matches: dict[str, Matches]) -> bool:
    """A model keeps only what its limits or its caution came to, and another aim would give another policy."""
    same_kind = isinstance(model, ItemPolicy) if log.items else not isinstance(model.rule, ItemRule)
    return same_kind and model.training_rows.has_same_aim(log, matches) and not (model.rule.prices or model.rule.guard)


def stand_ins(model: Policy, modelled: ModelledLog, models: NuisanceModels) -> Iterator[tuple[np.ndarray, Policy]]:
    """Each block of a forward test, with what the model's method learns from the rows before it."""
    read = [name for name in map(modelled.log.table.find, model.features) if name in modelled.log.features]
    source = modelled.source.deciding_on(read)
    log = source.log
    learner = _learner(model, models)
    procedure: PolicyProcedure | ItemProcedure = ItemProcedure(learner)
    if not log.items:
        constraints = Constraints.of(
            log, cost={}, budget=None, capacity={}, outcome_worth=None, at_most={}, at_least={}
        )
        procedure = PolicyProcedure(
            learner=learner, chooses=model.method == CONSTANT, constraints=constraints, cautious=False
        )
    split = SplitLog(replace(modelled, source=source), hold_out(source, USUAL_HOLDOUT, models.seed, forward=True))
    yield from _of_blocks(split, procedure)


def _of_blocks(split: SplitLog, procedure: Any) -> Iterator[tuple[np.ndarray, Policy]]:
    fit = split.fit(procedure, procedure.task(split), refit=False)
    for block in fit.blocks:
        masks = block.holdout.masks(split.log)
        of_block = replace(fit, saved=block.fitted, saved_rows=np.flatnonzero(masks.training))
        yield masks.held_out, procedure.saved_policy(of_block, split.log, None)


def _learner(model: Policy, models: NuisanceModels) -> Learner:
    """A model of effects takes the best predicted action, as the outcome method does."""
    options = vars(models).copy()
    if isinstance(tree := model.rule.scorer, DecisionTree):
        options["depth"] = max(1, *(len(path) for path, _ in leaves(tree.root)))
    return LEARNERS.get(model.method, OutcomePolicy)(**options)
