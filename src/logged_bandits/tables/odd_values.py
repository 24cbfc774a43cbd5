"""Cells among numbers that may be no amounts: a code for "Refused", or the word none."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.tables.arrow_types import is_text

_NO_ANSWER = re.compile(r"refus|know|missing|applicable|answer|skip|declin|not\b.*\b(asked|stated)|^(n/?a|dk)$", re.I)


def codes_of_no_answer(labels: Mapping[float, str]) -> dict[float, str]:
    return {code: label for code, label in labels.items() if _NO_ANSWER.search(label)}


def codes_off_scale(labels: Mapping[float, str], values: np.ndarray) -> dict[float, str]:
    """Of a column's labelled values, those that name no point on the scale of its other `values`, as its ends do."""
    scale = np.setdiff1d(values, list(labels))
    step = np.diff(scale).max(initial=0) or 1
    beyond = {code: label for code, label in labels.items() if not scale[0] - step <= code <= scale[-1] + step}
    return beyond | codes_of_no_answer(labels)


def written_as_none(column: pa.ChunkedArray) -> np.ndarray:
    """(n,) bool. In a feature the word is a gap, but of a dose or an amount spent it may mean 0."""
    if not is_text(column):
        return np.zeros(len(column), bool)
    return pc.match_substring_regex(column, r"^\s*none\s*$", ignore_case=True).fill_null(False).to_numpy()
