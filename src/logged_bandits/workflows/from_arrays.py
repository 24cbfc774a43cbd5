"""Joining separate arrays into the one table that a log is built from."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.doses.reading import with_dose_grid
from logged_bandits.logs.counts import expanded
from logged_bandits.logs.log import Log
from logged_bandits.options.refusals import check_combination
from logged_bandits.options.values import check_numbers, given_options
from logged_bandits.sources.building import build_log
from logged_bandits.tables.columns import as_array, field_names, to_column, without_wide_integers
from logged_bandits.tables.labels import Labels, natural_order
from logged_bandits.tables.table import Table
from logged_bandits.workflows.kinds import roles_of

_ARRAYS = ("action", "outcome", "cluster", "weight", "time", "count", "event")


def log_from_arrays(x: Any, propensity: Any, **arguments: Any) -> Log:
    """Takes the arguments of `Log.from_arrays`."""
    columns = {
        role: arguments[role] for role in _ARRAYS if role in ("action", "outcome") or arguments[role] is not None
    }
    options = given_options(Log.from_arrays, {name: arguments[name] for name in arguments.keys() - _ARRAYS})
    given = {"x": x, **columns, "propensity": propensity}
    arrays = _aligned({role: without_wide_integers(values) for role, values in given.items()})
    x = arrays.pop("x")
    propensity = arrays.pop("propensity")
    rows = len(arrays["action"])
    if x is None:
        x = np.empty((rows, 0))
    elif not isinstance(x, dict) and not hasattr(x, "columns") and np.ndim(x) == 1 and not field_names(x):
        x = as_array(x)[:, None]
    features = Table.of(x)
    if len(features) != rows:
        raise InputError(f"x has {len(features):,} rows, but action has {rows:,}. Give one row per decision.")

    if np.ndim(propensity) == 1:
        arrays["propensity"] = propensity
    elif propensity is not None and np.ndim(propensity) == 0:
        check_numbers({"propensity": propensity})
        options["propensity"] = float(propensity)
    # Brackets keep these names apart from the features' own, should one be called "weight" or "time".
    names: dict[str, Any] = {role: role if features.find(role) is None else f"({role})" for role in arrays}
    added = {names[role]: _column(role, values, rows) for role, values in arrays.items()}
    if np.ndim(propensity) == 2:
        actions = sorted(Labels.of(pa.chunked_array([added[names["action"]]])).names, key=natural_order)
        if np.shape(propensity)[1] != len(actions):
            raise InputError(
                f"propensity has {np.shape(propensity)[1]} columns, but the log has {len(actions)} actions. "
                "Give one column per logged action, or just the (n,) probabilities of the logged actions."
            )
        options["propensity_prefix"] = "(propensity) "
        for label, values in zip(actions, as_array(propensity).T, strict=True):
            added[f"(propensity) {label}"] = _column("propensity", values, rows)
    cells = pa.table({**dict(zip(features.names, features.cells.columns, strict=True)), **added})
    width = len(features.names) if features.origin == "array" else None
    table = replace(features, cells=cells)
    check_combination("from_arrays", options | names)
    roles = roles_of(options | names, table)
    cases = expanded(table, roles.count) if roles.count else table
    if not isinstance(cases, Table):
        raise InputError("count adds up to more cases than fit in memory. Give one table to read_log, which streams.")
    roles = with_dose_grid(roles, cases, options.get("dose_range")) if "dose" in options else roles
    return build_log(cases, roles, array_width=width)


def _column(role: str, values: Any, rows: int) -> pa.Array:
    if np.shape(values) == (rows, 1):
        values = as_array(values)[:, 0]
    if np.shape(values) != (rows,):
        raise InputError(f"{role} has shape {np.shape(values)}. Give one value for each of the {rows:,} rows.")
    return to_column(values)


def _aligned(arrays: dict[str, Any]) -> dict[str, Any]:
    """Put pandas objects in the first one's order, since their rows are paired by index."""
    indexed = {role: values for role, values in arrays.items() if hasattr(values, "reindex")}
    if not indexed:
        return arrays
    first, index = next((role, values.index) for role, values in indexed.items())
    has_plain_arrays = any(role not in indexed and np.ndim(values) > 0 for role, values in arrays.items())
    for role, values in indexed.items():
        if values.index.equals(index):
            continue
        same_rows = index.is_unique and values.index.is_unique and index.symmetric_difference(values.index).empty
        if has_plain_arrays or not same_rows:
            raise InputError(
                f"{role} and {first} have different pandas indexes, so their rows cannot be paired safely. "
                "Give them the same index, or pass .to_numpy() to pair them by position."
            )
        arrays = {**arrays, role: values.reindex(index)}
    return arrays
