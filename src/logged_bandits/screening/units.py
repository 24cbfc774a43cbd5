"""Rows that belong together, though no cluster was declared: those of one ID, and those of one choice of action."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from logged_bandits.base.wording import quoted
from logged_bandits.logs.agreement import Agreement, plain_residuals
from logged_bandits.logs.finding import Finding
from logged_bandits.logs.log import Log
from logged_bandits.logs.role_columns import NO_GROUP
from logged_bandits.logs.units import UnitKey
from logged_bandits.screening.chance import BEYOND_DOUBT, CLEAR, FEWEST, MOST, MOST_ROWS, critical_z, numbered
from logged_bandits.screening.columns import feature_columns, named_columns
from logged_bandits.screening.identifiers import id_columns, is_id


def repeated_ids(log: Log) -> Iterator[tuple[UnitKey, np.ndarray]]:
    """The key of each ID column whose values repeat, with each row's unit by that key."""
    table = log.table
    for name in id_columns(table, log.roles):
        if name not in table.unread and is_id(name, table.kind(name), table.comparable(name, table.kind(name))):
            key, _ = _of_single_units(UnitKey(column=name), log)
            unit = numbered(key.units(table, None, log.position))
            if log.cases - unit.max() > FEWEST:
                yield key, unit


def with_repeated_id(log: Log) -> Log:
    """An ID that repeats is the cluster. Of several, it is the one whose rows agree most in their outcomes.

    An ID that --features leaves out is the cluster only if its rows agree in their actions, as a gain depends on those.
    """
    if log.roles.cluster:
        return log
    offered = set(feature_columns(log.table, log.roles)) - named_columns(log.table, log.roles)
    observed = log.sample.observed
    outcome = (log.sample.outcome[observed] - log.census.mean_outcome)[:, None]
    found = {
        key: Agreement.of(outcome, unit[observed]).z
        for key, unit in repeated_ids(log)
        if key.column in offered or Agreement.of(plain_residuals(log.sample), unit).z > critical_z(CLEAR)
    }
    if not found:
        return log
    key = max(found, key=found.__getitem__)
    log = log.with_units(key).numbered()
    message = (
        f"{key.column!r} looks like an ID, and it repeats ({log.sample.group.max() + 1:,} units in {log.cases:,} "
        f"rows). Rows that share it are treated as one cluster. Confirm that with --cluster {key.column!r} or, if "
        "they are unrelated, --ignore it."
    )
    return log.with_findings(Finding("repeated_id", message, key.column))


def with_single_choices(log: Log) -> Log:
    """Rows whose measurements are equal, and whose action is too, are one person's: the action was chosen once."""
    is_ruled = any(one.kind == "determines_action" for one in log.findings)
    if log.clustered or not log.space.compares_labels or is_ruled or not left_to_chance(log):
        return log
    head = log.take(np.arange(log.cases) < MOST_ROWS)
    residuals = plain_residuals(head.sample)
    for candidate in _measurements(head):
        key, rows = _of_single_units(candidate, head)
        keys = key.keys(head.table, None)[rows]
        if np.sum(np.bincount(numbered(keys)) > 1) >= FEWEST and got_one_action(Agreement.of(residuals[rows], keys)):
            message = (
                f"Rows that are equal in {quoted(key.names)} nearly always got the same action, as one person's "
                "visits would. They are treated as one cluster. If the log has their ID, give it as --cluster."
            )
            return log.with_units(key).numbered().with_findings(Finding("repeated_units", message))
    return log


def got_one_action(agreement: Agreement) -> bool:
    """Whether the action was given to whole groups, beyond doubt."""
    return agreement.correlation > MOST and agreement.z > critical_z(BEYOND_DOUBT)


def unit_named(column: str | None) -> str:
    return f"one {column!r}" if column else "one unit with equal features"


def left_to_chance(log: Log) -> bool:
    """False if recorded propensities near 1 already explain why a group's rows agree in their actions."""
    shares = np.bincount(log.sample.action) / log.cases
    return log.propensity is None or bool(np.mean(1 - log.propensity) > (1 - shares @ shares) / 2)


def _measurements(log: Log) -> Iterator[UnitKey]:
    """Each number with many values that repeat; then those that repeat, together; then all the features."""
    encoder = log.encoder
    distinct = {
        feature.name: len(np.unique(values))
        for values, (feature, _) in zip(log.sample.x.T, encoder.columns, strict=True)
        if feature.kind == "number"
    }
    repeating = [name for name, count in distinct.items() if count <= log.cases - FEWEST]
    many_valued = [name for name in repeating if distinct[name] >= FEWEST]
    for name in many_valued:
        yield UnitKey(features=replace(encoder, features=tuple(one for one in encoder.features if one.name == name)))
    if many_valued:
        together = encoder.without(set(encoder.names) - set(repeating))
        yield UnitKey(features=together)
        if len(repeating) == len(distinct) and together != encoder:
            yield UnitKey(features=encoder)


def _of_single_units(key: UnitKey, log: Log) -> tuple[UnitKey, np.ndarray]:
    """The key without the values that too many rows share to name one unit; and a mask of the remaining rows."""
    keys = key.keys(log.table, None)
    values, sizes = np.unique(keys, return_counts=True)
    shared = values[(sizes > max(log.cases / FEWEST, FEWEST)) | (values == NO_GROUP)]
    return replace(key, shared=tuple(shared.tolist())), ~np.isin(keys, shared)
