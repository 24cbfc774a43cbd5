"""Whether the value labels of a Stata, SPSS or SAS column state amounts, as `4 mg` does for the code 3."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from logged_bandits.tables.numbers import Numbers, read_numbers
from logged_bandits.tables.odd_values import is_no_answer, stated_amount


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
