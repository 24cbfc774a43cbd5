"""Why a case got its action: the runner-up, the margin over it, and each feature's part in that margin."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.logs.encoder import Encoder
from logged_bandits.policies.shapley import Function, shapley_values
from logged_bandits.tables.served_columns import MARGIN, RUNNER_UP

_MOST_REASONS = 1000
OWN_REFERENCES = Notice(
    "explained_against_table",
    "This model holds no summary of its log, so each case is compared with this table's own first rows. Learn the "
    "model again for reasons that do not depend on the table.",
)


class Contest(NamedTuple):
    """Each case's recommended action against the next best, in the units of the policy's scores."""

    runner_up: np.ndarray  # (n,) positions among the labels. It is negative where there was no choice.
    margin: np.ndarray  # (n,)
    lead: Function  # The part of the margin that the features make.
    read: np.ndarray  # (d,) bool: the encoded columns that it may depend on.
    of_costs: Mapping[str, np.ndarray] = {}  # By column: the (n,) part that a case's own cost makes, less its mean.


def checked_reasons(count: Any) -> int:
    if isinstance(count, bool) or not (isinstance(count, int | np.integer) and 1 <= count <= _MOST_REASONS):
        raise InputError(f"--explain {count!r} cannot be used. Give a number of reasons, from 1 to {_MOST_REASONS:,}.")
    return int(count)


def reason_columns(
    contest: Contest, labels: pa.Array, x: np.ndarray, references: np.ndarray, encoder: Encoder, count: int
) -> dict[str, pa.Array]:
    """The largest contributions come first, whatever their sign. A case without a choice has empty cells."""
    owners = np.array(encoder.owners, object)
    players = list(dict.fromkeys(owners[contest.read]))
    place = {name: number for number, name in enumerate(players)}
    feature_of = np.array([place.get(name, -1) for name in owners], int)
    no_choice = contest.runner_up < 0
    rows = np.flatnonzero(~no_choice)
    names = list(dict.fromkeys([*players, *encoder.names, *contest.of_costs]))
    values = np.zeros((len(x), len(names)))
    values[rows, : len(players)] = shapley_values(
        lambda mixed, cases: contest.lead(mixed, rows[cases]), x[rows], references, feature_of
    )
    for name, part in contest.of_costs.items():
        values[:, names.index(name)] += part
    values[np.abs(values) <= 1e-12 * (np.abs(values).sum(axis=1) + np.abs(contest.margin))[:, None]] = 0  # Rounding.
    order = np.argsort(-np.abs(values), axis=1, kind="stable")
    ordered = np.take_along_axis(values, order, axis=1)
    columns = {
        RUNNER_UP: labels.take(pa.array(contest.runner_up, mask=no_choice)),
        MARGIN: pa.array(contest.margin, mask=no_choice),
    }
    for rank in range(count):
        reason, contribution = pa.nulls(len(x), pa.string()), pa.nulls(len(x), pa.float64())
        if rank < len(names):
            reason = pa.array(names).take(pa.array(order[:, rank], mask=no_choice))
            contribution = pa.array(ordered[:, rank], mask=no_choice)
        columns |= {f"reason_{rank + 1}": reason, f"contribution_{rank + 1}": contribution}
    return columns
