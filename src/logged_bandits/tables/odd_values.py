"""Which cells are amounts: a value label such as `4 mg` states one, but a code for "Refused" or "none" may not."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.tables.arrow_types import is_text
from logged_bandits.tables.numbers import Numbers, read_numbers

_NO_ANSWER = re.compile(r"refus|know|missing|applicable|answer|skip|declin|not\b.*\b(asked|stated)|^(n/?a|dk)$", re.I)


def is_no_answer(label: str) -> bool:
    return bool(_NO_ANSWER.search(label))


def stated_amount(label: str) -> float:
    """In whatever unit it has. NaN if it is no number, or only a code in brackets, which stands for a blank label."""
    return np.nan if label.startswith("(") else float(_read([label]).values[0])


def codes_of_no_answer(labels: Mapping[float, str]) -> dict[float, str]:
    return {code: label for code, label in labels.items() if is_no_answer(label)}


def codes_off_scale(labels: Mapping[float, str], values: np.ndarray) -> dict[float, str]:
    """The labelled codes that are not points on the scale of the column's other `values`. Labelled end points are.

    A code whose label states a different number, as `4 mg` for 3, is off the scale too.
    """
    scale = np.setdiff1d(values, list(labels))
    step = np.diff(scale).max(initial=0) or 1
    beyond = {code: label for code, label in labels.items() if not scale[0] - step <= code <= scale[-1] + step}
    misstated = {code: label for code, label in labels.items() if abs(stated_amount(label) - code) > 0}
    return beyond | misstated | codes_of_no_answer(labels)


def written_as_none(column: pa.ChunkedArray) -> np.ndarray:
    """(n,) bool. In a feature the word means missing, but in a column of amounts it may mean 0."""
    if not is_text(column):
        return np.zeros(len(column), bool)
    return pc.match_substring_regex(column, r"^\s*none\s*$", ignore_case=True).fill_null(False).to_numpy()


def amounts_behind(codes: Mapping[str, str]) -> Numbers | None:
    """A number for each label, given with its code. None if nothing shows that the column holds amounts.

    Labels that are all numbers in one unit are the amounts. Otherwise the codes are, if the labels that state a number
    agree with them, as in `Placebo` for 0 and `10 mg` for 10. A label such as `Refused` keeps its code.
    """
    if not codes:
        return None
    labels, of_codes = list(codes), _read(list(codes.values()))
    answers = np.array([not is_no_answer(label) for label in labels])
    of_labels = _read(labels)
    if answers.any() and not np.isnan(of_labels.values[answers]).any() and not of_labels.ambiguous:
        values = np.where(answers, of_labels.values, of_codes.values)
        return Numbers(values, np.isnan(values), of_labels.unit)
    stated = np.array(list(map(stated_amount, labels)))
    given = ~np.isnan(stated)
    agree = given.any() and np.array_equal(stated[given], of_codes.values[given])
    return replace(of_codes, unit="") if agree else None


def _read(texts: list[str]) -> Numbers:
    return read_numbers(pa.chunked_array([texts], pa.string()), None)
