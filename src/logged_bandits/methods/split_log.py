"""The one fit behind `learn` and `effects`: learn on the training rows, refit on all, and score the held-out ones."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.merging import Summary
from logged_bandits.base.wording import quoted
from logged_bandits.evaluation.modelled_log import Batch, ModelledLog, Scorer
from logged_bandits.logs.log import Log
from logged_bandits.methods.task import Task
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.parallel.progress import stage
from logged_bandits.policies.training_rows import LogHashes, TrainingRows
from logged_bandits.sources.holdout import Holdout, HoldoutMasks, hold_out
from logged_bandits.sources.source import LogSource, Scores, Summed

_TIMESTAMP = re.compile(r"timestamp|epoch|unix_?time", re.IGNORECASE)

AnyTask = TypeVar("AnyTask", bound=Task)
GivenTask = TypeVar("GivenTask", bound=Task, contravariant=True)
Fitted = TypeVar("Fitted")


class Procedure(Protocol[GivenTask, Fitted]):
    def learn(self, task: GivenTask) -> Fitted:
        """Choose, tune and fit on the task's rows alone."""

    def relearn(self, task: GivenTask, tested: Fitted) -> Fitted:
        """Fit again on more rows, or return `tested` if it is to be saved as it is."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SplitFit(Generic[AnyTask, Fitted]):
    task: AnyTask  # The training rows.
    tested: Fitted
    saved: Fitted
    saved_rows: np.ndarray  # The positions of the rows in memory whose outcomes shaped `saved`.

    @property
    def refitted(self) -> bool:
        return self.saved is not self.tested


@dataclass(frozen=True, eq=False)
class SplitLog:
    """A modelled log with rows set aside."""

    modelled: ModelledLog
    holdout: Holdout
    masks: HoldoutMasks  # Of the rows in memory.
    notices: list[Notice]

    @classmethod
    def of(
        cls,
        source: LogSource,
        models: NuisanceModels,
        share: float,
        *,
        outcomes: bool = False,
        every_propensity: bool = False,
    ) -> Self:
        """Hold out `share` of the log, before any model is fitted. The keywords are those of `ModelledLog.of`."""
        holdout, notices = hold_out(source, share, models.seed)
        modelled = ModelledLog.of(source, models, outcomes=outcomes, every_propensity=every_propensity)
        return cls(modelled, holdout, holdout.masks(source.log), [*notices, *_date_notices(source.log)])

    @property
    def log(self) -> Log:
        return self.modelled.log

    def fit(self, procedure: Procedure[AnyTask, Fitted], whole: AnyTask, *, refit: bool) -> SplitFit[AnyTask, Fitted]:
        """`whole` has all the rows in memory. A sample is never refitted on: it is nearly all training rows already."""
        task = whole.take(self.masks.training).complete_cases()
        with stage("Learning from the training rows"):
            tested = procedure.learn(task)
        saved = tested
        if refit and self.log.scope == "whole":
            with stage("Refitting on all rows"):
                saved = procedure.relearn(whole.complete_cases(), tested)
        used = self.masks.training | (saved is not tested)
        return SplitFit(task=task, tested=tested, saved=saved, saved_rows=np.flatnonzero(used))

    def total(self, scorer: Scorer[Scores, Summary], scores_in_memory: Scores) -> Summed[tuple[Summary, LogHashes]]:
        """`ModelledLog.total`, with the hashes by which the saved model will recognise this log."""
        hashing = _HashingScorer(scorer, self.holdout, int(np.sum(self.masks.training & self.log.sample.observed)))
        return self.modelled.total(hashing, scores_in_memory)


@dataclass(frozen=True, eq=False)
class _HashingScorer(Generic[Scores, Summary]):
    scorer: Scorer[Scores, Summary]
    holdout: Holdout
    training_rows: int

    @property
    def columns(self) -> Sequence[str]:
        return self.scorer.columns

    def score(self, batch: Batch) -> Scores:
        return self.scorer.score(batch)

    def summarise(self, log: Log, scores: Scores) -> tuple[Summary, LogHashes]:
        hashes = TrainingRows.batch_hashes(log, self.holdout.masks(log).training, self.training_rows)
        return self.scorer.summarise(log, scores), hashes


def _date_notices(log: Log) -> list[Notice]:
    """A model that reads when a row was logged meets only later dates in use."""
    dates = [one.name for one in log.policy_encoder.features if one.kind == "date" or _TIMESTAMP.search(one.name)]
    if log.time is not None or not dates:
        return []
    message = (
        f"The model reads {quoted(dates)}. If that is when the action was taken, every new case lies beyond the log: "
        f"give it as --time {dates[0]!r}, which adjusts for it without deciding on it."
    )
    return [Notice("date_as_feature", message)]
