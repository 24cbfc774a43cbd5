"""What every effect learner learns from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import quoted
from logged_bandits.effects.kernel_fitting import FittedKernel
from logged_bandits.logs.log import Log
from logged_bandits.methods.task import Task
from logged_bandits.nuisance.estimates import Nuisances
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.scores import doubly_robust_scores
from logged_bandits.nuisance.support import propensity_floor
from logged_bandits.nuisance.user_models import is_classifier
from logged_bandits.tables.labels import key_of, position_of

_CONTROL = re.compile(r"(control|placebo|none|no|nothing|untreated|false|0|usual care|holdout)(?![\w.])")


@dataclass(frozen=True, eq=False, kw_only=True)
class EffectTask(Task):
    row_arrays = (*Task.row_arrays, "propensities")

    propensities: np.ndarray  # (n, k) cross-fitted or recorded.
    reference: int
    tested_kernel: FittedKernel | None = None  # Of the training rows, if this is the refit on all.

    @classmethod
    def of(cls, log: Log, nuisances: Nuisances, models: NuisanceModels, reference: int) -> Self:
        assert nuisances.every_propensity is not None
        rows = cls.rows_of(log, nuisances)
        return cls(**rows, models=models, propensities=nuisances.every_propensity, reference=reference)

    def adjusted(self) -> Self:
        """The task with its outcomes less the part that is explained only by columns that the model cannot read."""
        if self.adjusting_x is None:
            return self
        sample = self.sample
        hidden_part = (self.outcome.out_of_fold - self.visible_outcome.out_of_fold)[sample.logged]
        takes_numbers = not is_classifier(self.models.outcome_model)
        return replace(
            self,
            sample=replace(sample, outcome=sample.outcome - hidden_part, binary=False),
            models=self.models if takes_numbers else replace(self.models, outcome_model=None),
            adjusting_x=None,
        )

    @property
    def others(self) -> list[int]:
        return [action for action in range(self.sample.n_actions) if action != self.reference]

    def against_reference(self, outcomes: np.ndarray) -> np.ndarray:
        return outcomes - outcomes[:, [self.reference]]

    def pseudo_effects(self, outcomes: np.ndarray) -> np.ndarray:
        """(n, k) doubly robust differences D, whose expectation given x is the effect."""
        sample = self.sample
        floor = propensity_floor(sample.n_actions)
        scores = doubly_robust_scores(sample, self.propensities[sample.logged], outcomes, least_propensity=floor)
        return self.against_reference(scores)


def reference_action(log: Log, label: object) -> int:
    """The named action; by default, the first that is named like a control, or else the first."""
    if label is None:
        return control_among(log.actions)
    if (position := position_of(label, log.actions)) is None:
        raise InputError(f"--reference {str(label)!r} is not an action of this log. Name one of {quoted(log.actions)}.")
    return position


def control_among(labels: Sequence[str]) -> int:
    return next((index for index, name in enumerate(labels) if _CONTROL.match(key_of(name).replace("_", " "))), 0)
