"""Cells among numbers that may be no amounts: a code for "Refused", or the word none."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.tables.arrow_types import is_text
from logged_bandits.tables.numbers import read_numbers

_NO_ANSWER = re.compile(r"refus|know|missing|applicable|answer|skip|declin|not\b.*\b(asked|stated)|^(n/?a|dk)$", re.I)


def is_no_answer(label: str) -> bool:
    return bool(_NO_ANSWER.search(label))


def stated_amount(label: str) -> float:
    """In whatever unit it has. NaN if it is no number, or only a code in brackets, which stands for a blank label."""
    return np.nan if label.startswith("(") else float(read_numbers(pa.chunked_array([[label]]), None).values[0])


def codes_of_no_answer(labels: Mapping[float, str]) -> dict[float, str]:
    return {code: label for code, label in labels.items() if is_no_answer(label)}


def codes_off_scale(labels: Mapping[float, str], values: np.ndarray) -> dict[float, str]:
    """Of a column's labelled values, those that name no point on the scale of its other `values`, as its ends do.

    A label that states another number than its code, as `4 mg` for 3, names none.
    """
    scale = np.setdiff1d(values, list(labels))
    step = np.diff(scale).max(initial=0) or 1
    beyond = {code: label for code, label in labels.items() if not scale[0] - step <= code <= scale[-1] + step}
    misstated = {code: label for code, label in labels.items() if abs(stated_amount(label) - code) > 0}
    return beyond | misstated | codes_of_no_answer(labels)


def written_as_none(column: pa.ChunkedArray) -> np.ndarray:
    """(n,) bool. In a feature the word is a gap, but of a dose or an amount spent it may mean 0."""
    if not is_text(column):
        return np.zeros(len(column), bool)
    return pc.match_substring_regex(column, r"^\s*none\s*$", ignore_case=True).fill_null(False).to_numpy()
