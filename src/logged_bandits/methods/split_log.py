"""The one fit behind `learn` and `effects`: learn on the training rows, refit on all, and score the held-out ones.

A forward test does so block by block. A single split is a test of one block.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.merging import Summary
from logged_bandits.base.wording import quoted
from logged_bandits.evaluation.modelled_log import ModelledLog, Scorer
from logged_bandits.logs.feature import FEW_RARE_ROWS
from logged_bandits.logs.log import Log
from logged_bandits.methods.task import AnyTask, Task, with_outcome_models
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.parallel.progress import stage
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.policies.training_rows import LogHashes, TrainingRows
from logged_bandits.sources.holdout import Holdout, HoldoutMasks, SetAside
from logged_bandits.sources.source import LogSource, Scores, Summed

_TIMESTAMP = re.compile(r"timestamp|epoch|unix_?time", re.IGNORECASE)

GivenTask = TypeVar("GivenTask", bound=Task, contravariant=True)
Fitted = TypeVar("Fitted")


class Procedure(Protocol[GivenTask, Fitted]):
    def learn(self, task: GivenTask) -> Fitted:
        """Choose, tune and fit on the task's rows alone."""

    def relearn(self, task: GivenTask, tested: Fitted) -> Fitted:
        """Fit again on more rows, or return `tested` if it is to be saved as it is."""

    def narrowed(self, task: Any) -> Any:
        """The task of a block, perhaps without some of its training rows."""
        return task


@dataclass(frozen=True, eq=False)
class Block(Generic[AnyTask, Fitted]):
    """Held-out rows, with what was learned without them."""

    holdout: Holdout
    task: AnyTask  # The training rows.
    fitted: Fitted


@dataclass(frozen=True, eq=False, kw_only=True)
class SplitFit(Generic[AnyTask, Fitted]):
    blocks: list[Block[AnyTask, Fitted]]  # One, unless the test is forward.
    saved: Fitted
    saved_rows: np.ndarray  # The positions of the rows in memory whose outcomes shaped `saved`.
    whole: AnyTask | None = None  # All the rows, ready to be learned from, if `saved` was to be refitted on them.

    @property
    def task(self) -> AnyTask:
        """The training rows of `tested`."""
        return self.blocks[-1].task

    @property
    def tested(self) -> Fitted:
        """The last that was tested."""
        return self.blocks[-1].fitted

    @property
    def refitted(self) -> bool:
        return self.saved is not self.tested


@dataclass(frozen=True, eq=False)
class SplitLog:
    """A modelled log with rows set aside."""

    modelled: ModelledLog
    rows: SetAside

    @classmethod
    def of(cls, source: LogSource, models: NuisanceModels, rows: SetAside, **wanted: bool) -> Self:
        """The keywords are those of `ModelledLog.of`."""
        return cls(ModelledLog.of(source, models, predictions=None, **wanted), rows)

    @property
    def log(self) -> Log:
        return self.modelled.log

    @property
    def holdout(self) -> Holdout:
        """The last block's holdout."""
        return self.rows.holdouts[-1]

    @cached_property
    def masks(self) -> HoldoutMasks:
        """Which rows in memory are training rows, and which held out, in the last block."""
        return self.holdout.masks(self.log)

    @property
    def notices(self) -> list[Notice]:
        return [*self.rows.notices, *_date_notices(self.log), *_rare_level_notices(self.log)]

    def in_other_orders(self) -> Iterator[Self]:
        for order in self.rows.other_orders:
            if holdouts := order():
                yield replace(self, rows=self.rows._replace(holdouts=holdouts))

    def fit(self, procedure: Procedure[AnyTask, Fitted], whole: AnyTask, *, refit: bool) -> SplitFit[AnyTask, Fitted]:
        """`whole` has all the rows in memory. A sample is not refitted on, since nearly all of it is training rows."""
        refit = bool(refit) and self.log.scope == "whole"
        tasks = [whole.take(holdout.masks(self.log).training) for holdout in self.rows.holdouts] + [whole] * refit
        tasks = parallel_map(lambda task: task.complete_cases(), tasks)
        if self.rows.test == "forward":
            tasks = with_outcome_models(tasks)
        tasks = list(map(procedure.narrowed, tasks))
        blocks = []
        with stage("Learning from the training rows", len(self.rows.holdouts)) as advance:
            for holdout, task in zip(self.rows.holdouts, tasks, strict=False):
                task = replace(task, reports=holdout is self.holdout)
                blocks.append(Block(holdout, task, procedure.learn(task)))
                advance()
        fit = SplitFit(blocks=blocks, saved=blocks[-1].fitted, saved_rows=np.flatnonzero(self.masks.training))
        return self.refitted(procedure, fit, tasks[-1]) if refit else fit

    def refitted(
        self, procedure: Procedure[AnyTask, Fitted], fit: SplitFit[AnyTask, Fitted], whole: AnyTask
    ) -> SplitFit[AnyTask, Fitted]:
        with stage("Refitting on all rows"):
            saved = procedure.relearn(whole, fit.tested)
        used = self.masks.training | (saved is not fit.tested)
        return replace(fit, saved=saved, saved_rows=np.flatnonzero(used), whole=whole)

    def total(self, scorer: Scorer[Scores, Summary], scores_in_memory: Scores) -> Summed[tuple[Summary, LogHashes]]:
        """`ModelledLog.total`, with the hashes by which the saved model will recognise this log."""
        holdout = self.holdout  # The task must not refer to `self`, or each worker would be sent the sample.
        training_rows = int(np.sum(self.masks.training & self.log.sample.observed))

        def summarise(log: Log, scores: Scores) -> tuple[Summary, LogHashes]:
            hashes = TrainingRows.batch_hashes(log, holdout.masks(log).training, training_rows)
            return scorer.summarise(log, scores), hashes

        score = self.modelled.on_batches(scorer.score)
        return self.modelled.source.total(score, summarise, scores_in_memory=scores_in_memory, columns=scorer.columns)


def _rare_level_notices(log: Log) -> list[Notice]:
    is_rare = log.marks_rare_level
    notices = []
    for name in log.policy_features if is_rare.any() else ():
        rows = int(log.sample.x[:, is_rare & np.equal(log.encoder.owners, name)].any(axis=1).sum())
        message = (
            f"In {name!r}, many rows have a level with under ten cases, which a saved model leaves out for privacy. "
            "The estimates adjust for those levels, but decisions cannot use them. If decisions should, merge them "
            "into larger levels."
        )
        notices += [Notice.counting("rare_levels", message, name, rows)] * (rows > FEW_RARE_ROWS * log.cases)
    return notices


def _date_notices(log: Log) -> list[Notice]:
    """A model that reads when a row was logged meets only later dates in use."""
    dates = [one.name for one in log.policy_encoder.features if one.kind == "date" or _TIMESTAMP.search(one.name)]
    if log.time is not None or not dates:
        return []
    message = (
        f"The model's features include {quoted(dates)}. If such a date is when the action was taken, every new case "
        f"will be later than the log, and the model will extrapolate. Give it as --time {dates[0]!r}, which adjusts "
        "for it and keeps it out of the decisions."
    )
    return [Notice("date_as_feature", message, dates[0] if len(dates) == 1 else None)]
