"""`--scores`: what the estimates were made of, row by row, for the user's own tools."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from logged_bandits.evaluation.baseline import Baseline
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.modelled_log import Batch, ModelledLog
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.scores import doubly_robust_scores


class OwnColumns(NamedTuple):
    """What a question, such as `learn`, adds to a batch's scores, beyond the log's nuisance models."""

    evidence: Evidence
    scored: np.ndarray  # (n,) bool: the rows that have expected outcomes.
    columns: dict[str, Any]


class QuestionColumns(Protocol):
    @property
    def reads(self) -> Sequence[str]:
        """The log's columns that it needs, beside the roles and the features."""

    def of(self, batch: Batch) -> OwnColumns: ...


@dataclass(frozen=True, eq=False)
class ComparedRows:
    """In `evaluate`, the rows that a baseline was learned from have no weight."""

    baseline: Baseline
    reads: Sequence[str]

    def of(self, batch: Batch) -> OwnColumns:
        return OwnColumns(self.baseline.on(batch.log).of(batch.evidence), np.ones(batch.log.cases, bool), {})


@dataclass(frozen=True, eq=False)
class RowScores:
    modelled: ModelledLog
    question: QuestionColumns | None = None

    def tables(self) -> Iterator[pa.Table]:
        """The scores of each batch, in the log's order. A streamed log is read again."""
        question = self.question  # The task must not refer to `self`, or each worker would be sent the sample.
        return self.modelled.each_batch(lambda batch: _table(batch, question), question.reads if question else ())

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled result holds none of the log's rows."""
        return type(None), ()

    def __deepcopy__(self, memo: object) -> "RowScores":
        return self


def _table(batch: Batch, question: QuestionColumns | None) -> pa.Table:
    log = batch.log
    evidence, scored, own = question.of(batch) if question else (batch.evidence, np.ones(log.cases, bool), {})
    table, history = log.table, log.sample.history
    places = np.arange(log.cases) if table.source_rows is None else np.asarray(table.source_rows)
    columns = {
        "file": pa.repeat(table.part_of, log.cases) if log.scope == "part" and table.part_of else None,
        "row": places + 1,
        "action": pa.array(log.actions).take(log.logged),
        "outcome": evidence.outcome if history else log.sample.outcome,
        "censored": history.censored if history else None,
        "weight": 1 / evidence.propensity,
        "sampling_weight": evidence.sample.weight,
        "cluster": table.cells[log.unit_column].cast(pa.string()) if log.unit_column else None,
    }
    columns |= log.space.score_columns(log, evidence, scored) | own
    return pa.table({name: _column(values) for name, values in columns.items() if values is not None})


def scores_by_label(log: Log, evidence: Evidence, scored: np.ndarray) -> dict[str, Any]:
    """(n, labels) arrays, or None."""
    sample = evidence.sample
    expected = np.zeros(sample.available.shape) if evidence.predicted is None else evidence.predicted
    scores = doubly_robust_scores(
        replace(sample, outcome=evidence.outcome), evidence.propensity, expected, least_propensity=0
    )
    if carrying := evidence.carrying:
        residual = (evidence.outcome - expected[sample.logged])[:, None]
        scores = expected + (scores - expected) * carrying.raised[:, None] + carrying.coefficients * residual
    return {
        "propensity": _every_propensity(log, evidence),
        "expected": None if evidence.predicted is None else np.where(scored[:, None], expected, np.nan),
        # A row says nothing of an action that lacks support, so the model's guess stands there.
        "score": np.where(scored[:, None], np.where(evidence.supported, scores, expected), np.nan),
        "supported": evidence.supported,
        "compared": log.comparable,
    }


def _every_propensity(log: Log, evidence: Evidence) -> np.ndarray:
    """NaN where a propensity is neither recorded nor estimated."""
    known = log.all_propensities if evidence.every_propensity is None else evidence.every_propensity
    if known is not None:
        return known
    logged_only = np.full(evidence.sample.available.shape, np.nan)
    logged_only[evidence.sample.logged] = evidence.propensity
    return logged_only


def _column(values: Any) -> Any:
    return pa.array(np.ascontiguousarray(values), from_pandas=True) if isinstance(values, np.ndarray) else values
