"""`--scores`: what the estimates were made of, row by row, for the user's own tools."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from logged_bandits.evaluation.baseline import Baseline
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.modelled_log import Batch, ModelledLog
from logged_bandits.evaluation.scores import doubly_robust_scores
from logged_bandits.logs.log import Log
from logged_bandits.logs.logged_items import ANY_ITEM


class OwnColumns(NamedTuple):
    """What a question knows of a batch, beyond the log's nuisance models."""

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
        """Of each batch, in the log's order. A streamed log is read again."""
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
    sample = evidence.sample
    if sample.doses:
        return _written(_of_doses(log, evidence, scored) | own)
    expected = np.zeros(sample.available.shape) if evidence.predicted is None else evidence.predicted
    scores = doubly_robust_scores(
        replace(sample, outcome=evidence.outcome), evidence.propensity, expected, least_propensity=0
    )
    if carrying := evidence.carrying:
        residual = (evidence.outcome - expected[sample.logged])[:, None]
        scores = expected + (scores - expected) * carrying.raised[:, None] + carrying.coefficients * residual
    by_action = {
        "propensity": _every_propensity(log, evidence),
        "expected": None if evidence.predicted is None else np.where(scored[:, None], expected, np.nan),
        # A row says nothing of an action that lacks support, so the model's guess stands there.
        "score": np.where(scored[:, None], np.where(evidence.supported, scores, expected), np.nan),
        "supported": evidence.supported,
        "compared": log.comparable,
    }
    of_actions: dict[str, Any] = {
        f"{name}:{label}": values[:, action]
        for name, values in by_action.items()
        if values is not None
        for action, label in enumerate(log.census.actions)
    }
    if log.items:  # Of the logged item alone.
        of_actions = {name: of_actions.get(f"{name}:{ANY_ITEM}") for name in ("propensity", "expected", "supported")}
    columns = {
        **_identity(log),
        "outcome": log.sample.outcome,
        **(
            {}
            if log.sample.follow_up is None
            else {"outcome": evidence.outcome, "censored": log.sample.follow_up.censored}
        ),
        "weight": 1 / evidence.propensity,
        "sampling_weight": sample.weight,
        "cluster": _clusters(log),
        **of_actions,
        **own,
    }
    return _written(columns)


def _of_doses(log: Log, evidence: Evidence, scored: np.ndarray) -> dict[str, Any]:
    """Of the logged dose alone. Its propensity is a density, unless it is a level or a spike."""
    sample = evidence.sample
    assert sample.doses is not None
    density = evidence.propensity / sample.doses.grid.widths[sample.action]
    return _identity(log) | {
        "action": sample.doses.given,
        "outcome": log.sample.outcome,
        "weight": 1 / density,
        "sampling_weight": sample.weight,
        "cluster": _clusters(log),
        "propensity": density,
        "expected": None if evidence.predicted is None else np.where(scored, evidence.expected, np.nan),
        "supported": evidence.supported[sample.logged],
    }


def _clusters(log: Log) -> pa.ChunkedArray | None:
    return log.table.cells[log.unit_column].cast(pa.string()) if log.unit_column else None


def _written(columns: dict[str, Any]) -> pa.Table:
    return pa.table({name: _column(values) for name, values in columns.items() if values is not None})


def _identity(log: Log) -> dict[str, Any]:
    table = log.table
    places = np.arange(log.cases) if table.source_rows is None else np.asarray(table.source_rows)
    return {
        "file": pa.repeat(table.part_of, log.cases) if log.scope == "part" and table.part_of else None,
        "row": places + 1,
        "action": pa.array(log.actions).take(log.logged),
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
