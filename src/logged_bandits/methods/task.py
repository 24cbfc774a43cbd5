"""The rows that a policy learner or an effect learner learns from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.parallel.progress import stage
from logged_bandits.regression.outcome import OutcomeFit


@dataclass(frozen=True, eq=False, kw_only=True)
class Task:
    """Training rows, in two views. The outcome model is fitted on these rows alone, once, when it is first needed."""

    row_arrays: ClassVar[tuple[str, ...]] = ("adjusting_x",)  # The fields with an entry for each row, or None.

    sample: Sample  # With what the learned model may read.
    models: NuisanceModels
    adjusting_x: np.ndarray | None = None  # What the outcome model reads, if that is more.
    fitted_outcome: OutcomeFit | None = None  # The outcome model of these rows, if it is already at hand.

    @property
    def adjusting(self) -> Sample:
        """The rows with every feature. Unlike `Log.adjusting`, it lacks the time: only the evidence adjusts for it."""
        return self.sample if self.adjusting_x is None else replace(self.sample, x=self.adjusting_x)

    @cached_property
    def outcome(self) -> OutcomeFit:
        if self.fitted_outcome is not None:
            return self.fitted_outcome
        with stage("Modelling the outcome"):
            return self.models.fit_outcome(self.adjusting)

    def take(self, rows: np.ndarray) -> Self:
        taken = {name: values[rows] for name in self.row_arrays if (values := getattr(self, name)) is not None}
        return replace(self, sample=self.sample.take(rows), fitted_outcome=None, **taken)

    def varied(self, **changes: Any) -> Self:
        """The same rows on other terms, without fitting the outcome model again."""
        return replace(self, fitted_outcome=self.outcome, **changes)
