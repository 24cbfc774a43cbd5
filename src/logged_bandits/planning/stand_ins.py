"""Policies that stand in for a model on the rows that it was learned from, where its own score would flatter it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.learners.base import Learner
from logged_bandits.learners.constant import CONSTANT
from logged_bandits.learners.options import LearningOptions
from logged_bandits.learners.outcome import OutcomePolicy
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.methods.split_log import SplitLog
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.policies.policy import Policy
from logged_bandits.predictors.decision_tree import leaves
from logged_bandits.sources.holdout import USUAL_HOLDOUT, hold_out


def stand_ins(model: Policy, modelled: ModelledLog, models: NuisanceModels) -> Iterator[tuple[np.ndarray, Policy]]:
    """Each block of a forward test, with what the model's method learns from the rows before it."""
    read = [name for name in map(modelled.log.table.find, model.features) if name in modelled.log.features]
    source = modelled.source.deciding_on(read)
    procedure = source.log.space.procedure(
        source.log, LearningOptions(_learner(model, models), model.method == CONSTANT)
    )
    split = SplitLog(replace(modelled, source=source), hold_out(source, USUAL_HOLDOUT, models.seed, forward=True))
    fit = split.fit(procedure, procedure.task(split, None), refit=False)
    for block in fit.blocks:
        masks = block.holdout.masks(split.log)
        of_block = replace(fit, saved=block.fitted, saved_rows=np.flatnonzero(masks.training))
        yield masks.held_out, procedure.saved_policy(of_block, split.log, None)


def _learner(model: Policy, models: NuisanceModels) -> Learner:
    """A model of effects takes the best predicted action, as the outcome method does."""
    options = vars(models).copy()
    if tree := model.tree:
        options["depth"] = max(1, *(len(path) for path, _ in leaves(tree.root)))
    return LEARNERS.get(model.method, OutcomePolicy)(**options)
