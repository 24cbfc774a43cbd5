"""The rows that a policy learner or an effect learner learns from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from logged_bandits.logs.feature import FEW_RARE_ROWS
from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import Layout, Sample
from logged_bandits.nuisance.estimates import Nuisances
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.parallel.progress import stage
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.predictors.combined import Clipped
from logged_bandits.regression.outcome import OutcomeFit

_CELLS_OF_ROW, _AVERAGED_CELLS = 3, (5000, 60_000)
_MOST_ROWS_SIDE_BY_SIDE = 50_000  # Each fit holds its own copies of the rows.

AnyTask = TypeVar("AnyTask", bound="Task")


@dataclass(frozen=True, eq=False, kw_only=True)
class Task:
    """Training rows, in two views. The outcome model is fitted on these rows alone, once, when it is first needed."""

    row_arrays: ClassVar[tuple[str, ...]] = ("adjusting_x", "response")  # The fields with an entry per row, or None.

    sample: Sample  # With what the learned model may read.
    models: NuisanceModels
    adjusting_x: np.ndarray | None = None  # What the outcome model reads, if that is more.
    adjusting_layout: Layout = Layout()  # noqa: RUF009  It is immutable.
    response: np.ndarray | None = None  # The chance of having an outcome, until `complete_cases` has been taken.
    fitted_outcome: OutcomeFit | None = None  # The outcome model of these rows, if it is already at hand.
    reports: bool = True  # Whether the learner's comparisons and diagnostics will be shown, and so are worth making.
    outcome_range: tuple[float, float] | None = None  # Of the true outcome, if corrected outcomes can fall outside it.

    @staticmethod
    def rows_of(log: Log, nuisances: Nuisances) -> dict[str, Any]:
        """The fields that every task takes from a log."""
        sample = log.for_models(log.deciding)
        x = log.adjusting.x
        is_rare = log.marks_rare_level
        # A second outcome model is not worth its error for a few rows' rare levels. The evidence adjusts for them.
        needless = is_rare.sum() * (log.sample.x[:, is_rare].any(axis=1).mean() <= FEW_RARE_ROWS)
        adjusting_x = x if x.shape[1] > sample.x.shape[1] + needless else None
        return {
            "sample": sample,
            "adjusting_x": adjusting_x,
            "adjusting_layout": log.sample.layout,
            "response": nuisances.response,
        }

    @property
    def adjusting(self) -> Sample:
        """The rows with all that adjusts."""
        return (
            self.sample
            if self.adjusting_x is None
            else replace(self.sample, x=self.adjusting_x, layout=self.adjusting_layout)
        )

    @cached_property
    def outcome(self) -> OutcomeFit:
        if self.fitted_outcome is not None:
            return self.fitted_outcome
        with stage("Modelling the outcome"):
            return self.fit_outcome()

    def fit_outcome(self) -> OutcomeFit:
        fit = self.models.fit_outcome(self.adjusting)
        if self.outcome_range is None:
            return fit
        clipped = Clipped(fit.predictor, *self.outcome_range)
        return replace(fit, predictor=clipped, out_of_fold=fit.out_of_fold.clip(*self.outcome_range))

    @property
    def is_corrected(self) -> bool:
        """Whether the outcomes were corrected, because some were seen only in part."""
        return self.outcome_range is not None

    @property
    def range_of_means(self) -> tuple[float, float] | None:
        return (0.0, 1.0) if self.sample.binary else self.outcome_range

    @cached_property
    def visible_outcome(self) -> OutcomeFit:
        """Expected outcomes given only what the learned model may read: the full model's, averaged over the rest."""
        if self.adjusting_x is None:
            return self.outcome
        n, k = self.sample.available.shape
        # The full model's predictions hold little noise, so a few actions for each row will do.
        count = max(n, np.clip(_CELLS_OF_ROW * n, *_AVERAGED_CELLS))
        cells = np.random.default_rng(self.models.seed).permutation(n * k)[:count]
        rows, actions = np.divmod(np.sort(cells), k)
        cases = replace(
            self.sample.take(rows), action=actions, outcome=self.outcome.out_of_fold[rows, actions], binary=False
        )
        structure = cases.structure and cases.structure.at_columns(actions)
        cases = replace(cases, available=np.ones_like(cases.available), structure=structure)
        predictor = replace(self.models, outcome_model=None).outcome_predictor(cases)
        if self.range_of_means:
            predictor = Clipped(predictor, *self.range_of_means)
        return OutcomeFit(predictor, predictor.predict(self.sample.x))

    def complete_cases(self) -> Self:
        """What can be learned from: the rows that have an outcome, corrected where it was seen only in part."""
        task = self._observed()
        history = task.sample.history
        if history is None or not task.sample.needs_correction:
            return task if history is None else replace(task, sample=replace(task.sample, history=None))
        corrected = history.corrected(task.adjusting, self.models.seed)
        return replace(
            task, sample=replace(corrected, x=task.sample.x, layout=task.sample.layout), outcome_range=history.range
        )

    def _observed(self) -> Self:
        """The rows that have an outcome, weighted by 1 / their chance of having one."""
        if self.response is None:
            return self
        weight = self.sample.weight / self.response
        weight *= self.sample.weight.mean() / weight[self.sample.observed].mean()
        return replace(self, sample=replace(self.sample, weight=weight), response=None).take(self.sample.observed)

    def take(self, rows: np.ndarray) -> Self:
        taken = {name: values[rows] for name in self.row_arrays if (values := getattr(self, name)) is not None}
        return replace(self, sample=self.sample.take(rows), fitted_outcome=None, **taken)

    def varied(self, **changes: Any) -> Self:
        """The task with these fields changed, without fitting the outcome model again."""
        return replace(self, fitted_outcome=self.outcome, **changes)


def with_outcome_models(tasks: list[AnyTask]) -> list[AnyTask]:
    """Fitted side by side, the largest first. A small fit has too few folds to keep the threads busy on its own."""
    largest = tasks[-1]
    is_ours = largest.models.outcome_model is None and largest.sample.n_actions > 1  # One column has its own model.
    if not is_ours or len(largest.sample) > _MOST_ROWS_SIDE_BY_SIDE:
        return tasks
    with stage("Modelling the outcome"):
        fits = parallel_map(lambda task: task.fit_outcome(), tasks[::-1])
    return [replace(task, fitted_outcome=fit) for task, fit in zip(tasks, fits[::-1], strict=True)]
