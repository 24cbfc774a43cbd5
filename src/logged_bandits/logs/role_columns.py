"""Reading and checking the columns that are not features."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.hashing import hash_texts
from logged_bandits.base.wording import quoted
from logged_bandits.logs.feature import Feature
from logged_bandits.logs.sample import OutcomeHistory
from logged_bandits.tables.arrow_types import is_text
from logged_bandits.tables.labels import NO, PLAIN_INTEGER, YES, key_of, position_of
from logged_bandits.tables.numbers import Numbers, is_number
from logged_bandits.tables.odd_values import amounts_behind, is_no_answer, written_as_none
from logged_bandits.tables.table import Table

_PLAIN_ID = r"^[\w-]*\d[\w-]*$"
NO_GROUP = np.iinfo(np.int64).min
# Beyond these, the squares of weighted outcomes overflow.
LARGEST_NUMBER, LEAST_PROPENSITY = 1e30, 1e-30
_ROUNDING_PER_ACTION = 0.005  # Probabilities saved with two decimals.


def refuse_rows(table: Table, name: str, bad: np.ndarray, complaint: str) -> None:
    if bad.any():
        raise InputError(f"{table.place(name, int(bad.argmax()))} {complaint}")


class Outcome(NamedTuple):
    values: np.ndarray  # NaN where missing.
    labels: dict[str, int]  # The rows of each, if one of them counts as a success.
    history: OutcomeHistory | None = None
    own: Any = None  # Further counts that the kind of outcome makes over all rows, dropped ones included.

    def take(self, rows: np.ndarray) -> Self:
        return self._replace(values=self.values[rows], history=self.history and self.history.take(rows))


def read_outcome(
    table: Table, name: str, success: str | None, limits: tuple[float, float] | None, *, is_score: bool = False
) -> Outcome:
    """With `limits`, or if it `is_score`, the codes behind value labels are the outcome."""
    if success is None and _may_be_numbers(table, name, has_range=is_score or limits is not None):
        numbers = table.numbers(name)
        strays = np.count_nonzero(numbers.unreadable)
        style = table.style(name)
        if (style and style.kind == "number") or strays <= np.count_nonzero(~np.isnan(numbers.values)):
            cure = "Correct or empty the cell; for a text outcome, name the label that counts as 1 with --success."
            refuse_rows(table, name, numbers.unreadable, f"is not a finite number. {cure}")
            advice = " Or give the ends of the scale with --outcome-range: a labelled value beyond them is missing."
            amounts = _without_odd_values(table, name, numbers, limits, "" if is_score else advice)
            return Outcome(_of_usable_size(amounts, table, name), {})
    labels = table.labels(name)
    keys = [key_of(label) for label in labels.names]
    if success is None and not set(keys) <= YES | NO:
        as_score = " To use the codes behind the labels as a score, give --outcome-range."
        raise InputError(
            f"The outcome {name!r} is text: {quoted(labels.names)}. "
            "Name the label that counts as 1 with --success (and add --minimize if it is the bad one)."
            f"{as_score if name in table.label_codes else ''}"
        )
    ones = YES if success is None else {key_of(success)}
    values = np.array([*(key in ones for key in keys), np.nan])[labels.codes]
    return Outcome(values, {} if success is None else labels.uses)


def refuse_codes(table: Table, name: str) -> None:
    """For a column that must hold amounts."""
    if (codes := table.label_codes.get(name)) and amounts_behind(codes) is None:
        raise InputError(
            f"Column {name!r} has value labels, such as {quoted(codes, 4)}, that are not all numbers in one unit, and "
            "the codes behind them may not be amounts. Save the amounts themselves, without labels."
        )


def read_amounts(table: Table, name: str, numbers: Numbers) -> np.ndarray:
    refuse_codes(table, name)
    return _without_odd_values(table, name, numbers)


def _without_odd_values(
    table: Table, name: str, numbers: Numbers, limits: tuple[float, float] | None = None, advice: str = ""
) -> np.ndarray:
    """Refuse a cell that could be either an amount or missing. With `limits`, a code outside them is missing."""
    values = numbers.values
    may_be_zero = "may mean 0, or that it is not known. Write 0, or leave the cell empty if it is missing."
    if table.is_text(name) and np.isnan(values).any():
        refuse_rows(table, name, written_as_none(table.column(name)), may_be_zero)
    for code, label in table.odd_values.get(name, {}).items():
        if np.isnan(code):
            refuse_rows(table, name, np.isnan(values), f"may be one that the file had as {label!r}. That {may_be_zero}")
        elif limits is None:
            complaint = (
                f"is labelled {label!r}, so it may not be an amount. Declare it missing in the file, or unlabel it."
            )
            refuse_rows(table, name, values == code, complaint + advice)
        elif not limits[0] <= code <= limits[1]:
            values = np.where(values == code, np.nan, values)
    return values


def _may_be_numbers(table: Table, name: str, *, has_range: bool) -> bool:
    """Value labels may state amounts. Their codes are arbitrary, unless they are 0 and 1 or are declared a score."""
    if codes := table.label_codes.get(name):
        is_yes_or_no = set(map(key_of, codes)) <= YES | NO
        are_amounts = all(is_number(label) or is_no_answer(label) for label in codes) and amounts_behind(codes)
        return not is_yes_or_no and bool(has_range or are_amounts or set(codes.values()) == {"0", "1"})
    return not pa.types.is_boolean(table.column(name).type)


def _of_usable_size(values: np.ndarray, table: Table, name: str) -> np.ndarray:
    if not -LARGEST_NUMBER <= values.min(initial=0) <= values.max(initial=0) <= LARGEST_NUMBER:
        complaint = f"is beyond {LARGEST_NUMBER:g}, the limit. Correct it, or use a larger unit."
        refuse_rows(table, name, np.abs(values) > LARGEST_NUMBER, complaint)
    return values


def read_probabilities(table: Table, name: str, *, zero_allowed: bool, cure: str) -> np.ndarray:
    numbers = table.numbers(name)
    values = numbers.values
    if not numbers.unit and values.min(initial=1) > 0 and values.max(initial=1) <= 1:
        return values
    interval = "[0, 1]" if zero_allowed else "(0, 1]"
    bad = ~(((values >= 0) if zero_allowed else (values > 0)) & (values <= 1))  # Negated, so that NaN fails too.
    if numbers.unit == "%" or (np.mean(values > 1) > 0.25 and np.nanmax(values) <= 100):
        bad |= bool(numbers.unit)
        cure = "The values look like percentages: divide them by 100."
    refuse_rows(table, name, bad, f"is not a probability in {interval}. {cure}")
    return values


def read_distributions(table: Table, columns: Sequence[str | None], option: str) -> np.ndarray:
    """(n, k) probabilities, from one column per action. An action without a column has probability 0."""
    cure = f"Each column of {option} holds one action's probability."
    matrix = np.zeros((len(table), len(columns)))
    for index, name in enumerate(columns):
        if name is not None:
            matrix[:, index] = read_probabilities(table, name, zero_allowed=True, cure=cure)
    totals = matrix.sum(axis=1)
    named = [name for name in columns if name is not None]
    off = np.abs(totals - 1) > min(_ROUNDING_PER_ACTION * len(named), 0.05) + 1e-9
    complaint = f"and the rest of {quoted(named)} sum to {totals[off.argmax()] if off.any() else 1:.4g}, not 1. {cure}"
    refuse_rows(table, named[0], off, complaint)
    return matrix


def columns_by_action(table: Table, prefix: str, actions: Sequence[str], option: str) -> list[str | None]:
    """For each action, the column `<prefix><label>`, if there is one."""
    found = table.with_prefix(prefix)
    if not found:
        raise InputError(
            f"No column starts with {prefix!r} (for {option}). Expected {quoted(prefix + label for label in actions)}."
        )
    labels = list(found)
    return [None if (at := position_of(label, labels)) is None else found[labels[at]] for label in actions]


def read_availability(table: Table, columns: Sequence[str | None]) -> np.ndarray:
    """(n, k) bool. An action without a column is open to every row."""
    available = np.ones((len(table), len(columns)), bool)
    for index, name in enumerate(columns):
        if name is not None:
            labels = table.labels(name)
            keys = [*map(key_of, labels.names), ""]
            if _may_be_numbers(table, name, has_range=False) and (codes := table.label_codes.get(name)):
                keys = [*(codes[label] for label in labels.names), ""]
            unclear = np.array([key not in YES | NO for key in keys])[labels.codes]
            refuse_rows(
                table, name, unclear, "does not say if the case may get the action. Write 1 or 0, or yes or no."
            )
            available[:, index] = np.array([key in YES for key in keys])[labels.codes]
    return available


def read_costs(
    table: Table,
    sources: Sequence[float | str],
    n_actions: int,
    as_logged: Sequence[Feature] = (),
    notices: list[Notice] | None = None,
) -> np.ndarray:
    """(n, k), from a number or a column for each action; or zeros, from none.

    The columns in `as_logged` are read as the log wrote them, and `notices` gains what that assumed.
    """
    if not any(isinstance(source, str) for source in sources):
        return np.broadcast_to(np.array(sources or [0.0] * n_actions, float), (len(table), n_actions))
    costs = np.empty((len(table), n_actions))
    for action, source in enumerate(sources):
        if isinstance(source, str):
            column = table.require(source, "each case's cost")
            feature = next((one for one in as_logged if one.name == source), None)
            if feature is None:
                refuse_codes(table, column)
            costs[:, action], assumed = feature.read(table, column) if feature else (table.numbers(column).values, [])
            if notices is not None:
                notices += [notice for notice in assumed if notice not in notices]
            refuse_rows(table, column, np.isnan(costs[:, action]), "is not a cost. Give every row a number.")
            _of_usable_size(costs[:, action], table, column)
        else:
            costs[:, action] = source
    return costs


def read_weights(table: Table, name: str) -> np.ndarray:
    refuse_codes(table, name)
    values = table.numbers(name).values
    refuse_rows(table, name, ~(values >= 0), "is not a sampling weight. Give every row a number that is 0 or more.")
    return _of_usable_size(values, table, name)


def read_clusters(table: Table, name: str) -> np.ndarray:
    ids = read_groups(table, name)
    complaint = "does not name a cluster. Fill it in; a row on its own needs a value of its own."
    refuse_rows(table, name, ids == NO_GROUP, complaint)
    return ids


def read_groups(table: Table, name: str) -> np.ndarray:
    """An ID for each row's group that is the same in any batch: its number, or else a hash of its label."""
    column = table.column(name)
    if pa.types.is_integer(column.type) and not column.null_count:
        return column.to_numpy().astype(np.int64)
    # There may be millions of IDs. Where they are plain, their keys need no loop over them.
    if is_text(column) and pc.all(pc.match_substring_regex(column, _PLAIN_ID), skip_nulls=False).as_py():
        return _group_ids(pc.ascii_lower(column))
    labels = table.labels(name)
    return np.r_[_group_ids(pa.chunked_array([list(map(key_of, labels.names))], pa.string())), NO_GROUP][labels.codes]


def _group_ids(keys: pa.ChunkedArray) -> np.ndarray:
    if not len(keys):
        return np.zeros(0, np.int64)
    texts = keys.cast(pa.large_string()).combine_chunks()
    _, offsets, content = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    ids = hash_texts(np.frombuffer(content or b"", np.uint8), bounds).view(np.int64)
    is_number = pc.match_substring_regex(texts, PLAIN_INTEGER).to_numpy(zero_copy_only=False)
    ids[is_number] = texts.filter(is_number).cast(pa.int64()).to_numpy()
    return ids


def check_success(column: str, success: str | None, labels: Collection[str]) -> None:
    if success is not None and position_of(success, list(labels)) is None:
        raise InputError(f"--success {success!r} is not in column {column!r}. Name one of {quoted(labels)}.")


def read_time(table: Table, name: str) -> np.ndarray:
    values = (table.days(name) if table.kind(name) == "date" else table.numbers(name)).values
    refuse_rows(table, name, np.isnan(values), "is not a date or a number. Give every row its time.")
    return values
