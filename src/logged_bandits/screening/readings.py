"""One rule for a log that can be read in two ways: where their answers differ, the user must say which holds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logged_bandits.base.estimate import CRITICAL_Z, Estimate
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.finding import Finding
from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import Sample


class Reading(NamedTuple):
    sample: Sample  # The rows that have an outcome, with all that is adjusted for.
    propensity: np.ndarray | None  # The recorded ones, or None to have them estimated.


def with_doubts_settled(log: Log, gains_under: Callable[[Reading], Sequence[Estimate]]) -> tuple[Finding, ...]:
    """The log's findings. `gains_under` gives the gain of each action for all, over current practice."""
    doubted = [one for one in log.findings if one.doubt]
    if not doubted:
        return log.findings
    answers: str | None = ""
    if log.space.compares_labels:
        later, confounding = map(gains_under, _readings(log, doubted))
        answers = _difference(log, later, confounding)
    return tuple(
        replace(one, message=one.message + answers, no_verdict_reason=one.doubt.question, doubt=None)
        if one.doubt and answers is not None
        else replace(one, doubt=None)
        for one in log.findings
    )


def _readings(log: Log, doubted: Sequence[Finding]) -> tuple[Reading, Reading]:
    """The doubted columns left out, and then adjusted for. Recorded propensities would not adjust for them."""
    names = {one.column for one in doubted}
    columns = log.encoder.columns_of(list(filter(None, names)))
    time = np.empty((log.cases, 0)) if log.time is None else log.time[:, None]
    others = np.delete(log.sample.x, columns, axis=1)
    own = Encoder.of(one.doubt.feature for one in doubted if one.doubt and one.doubt.feature).transform(log.table)[0]
    rows = log.sample.observed

    def sample(*parts: np.ndarray) -> Sample:
        return replace(log.sample, x=np.hstack(parts), history=None).take(rows)

    propensity = None if log.propensity is None else log.propensity[rows]
    without = sample(others) if log.roles.time in names else sample(others, time)
    return Reading(without, propensity), Reading(sample(others, time, own), None)


def _difference(log: Log, later: Sequence[Estimate], confounding: Sequence[Estimate]) -> str | None:
    """A sentence, if some gain moves by over a standard error, or is shown under only one reading."""
    values = np.array([[one.value for one in gains] for gains in (later, confounding)], float)
    errors = np.array([[one.std_error for one in gains] for gains in (later, confounding)], float).min(axis=0) + 1e-300
    moves = np.abs(values[0] - values[1]) / errors
    shown = np.abs(values) > CRITICAL_Z * errors
    differ = (log.census.observed_rows > 1) & ((moves > 1) | (shown[0] != shown[1]))
    if not differ.any():
        return None
    action = int(np.argmax(np.where(differ, moves, -1)))
    without, adjusted = log.sign * values[:, action]
    return (
        f" The answer depends on it: giving everyone {log.actions[action]!r} gains about {without:+.2g} if the column "
        f"is left out, and {adjusted:+.2g} if it is adjusted for."
    )
