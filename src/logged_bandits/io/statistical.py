"""Stata, SPSS and SAS files, with their value labels. Their missing codes are read as missing."""

import re
from collections import Counter
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.libraries import required
from logged_bandits.tables.columns import from_columns
from logged_bandits.tables.labels import key_of, written
from logged_bandits.tables.odd_values import codes_of_no_answer, codes_off_scale
from logged_bandits.tables.table import Table

_READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def read_statistical(path: Path, encoding: str) -> Table:
    """A column whose every value has a label holds the labels. Any other keeps its values."""
    if (reader := _READERS.get(path.suffix.lower())) is None:
        raise InputError(f"{path} is compressed. Unpack it first.")
    cure = "Install the extra: pip install 'logged-bandits[stats]'."
    pyreadstat = required("pyreadstat", needed_by=f"Reading {path}", cure=cure)
    options = {} if encoding == "utf-8" or reader == "read_por" else {"encoding": encoding}  # Most name their own.
    try:
        frame, about = getattr(pyreadstat, reader)(path, **options)
        label_sets = about.value_labels or (_catalog(pyreadstat, path) if reader == "read_sas7bdat" else {})
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise InputError(
            f"{path} cannot be read ({str(error)[:200]!r}). Check that it is whole, and --encoding if it is old."
        ) from error
    columns = dict(frame.items())
    label_codes = {}
    odd_values = {}
    notices = []
    for name, label_set in about.variable_to_label.items():
        without_width = re.sub(r"\d*\.\d*$", "", label_set)  # A SAS column names the format ARM as ARM8.
        labels = _distinct_labels(label_sets.get(label_set) or label_sets.get(without_width, {}))
        values = {value for value in frame[name].dropna().unique().tolist() if value != ""}
        if labels and values <= labels.keys():
            columns[name] = pa.array(list(map(labels.get, frame[name].tolist())), pa.string())
            label_codes[name] = {label: written(code) for code, label in labels.items()}
            if frame[name].dtype.kind in "iuf":
                odd_values[name] = codes_of_no_answer({float(code): labels[code] for code in values})
        elif labelled := [f"{written(code)} is {labels[code]!r}" for code in labels if code in values]:
            message = (
                f"In {name!r}, only some values have labels ({', '.join(labelled[:5])}), so all are read without "
                "them. If one stands for a missing value, declare it missing in the file."
            )
            notices.append(Notice("partly_labelled", message, name))
            if frame[name].dtype.kind in "iuf":
                used = {float(code): label for code, label in labels.items() if code in values}
                odd_values[name] = codes_off_scale(used, np.array(list(values), float))
    cells = from_columns(columns.items(), len(frame))
    return Table(cells, default_mark=".", notices=tuple(notices), label_codes=label_codes, odd_values=odd_values)


def _catalog(pyreadstat: ModuleType, path: Path) -> dict[str, dict[Any, str]]:
    """SAS keeps its value labels in a file of their own."""
    for catalog in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if catalog.exists():
            return pyreadstat.read_sas7bcat(catalog)[1].value_labels
    return {}


def _distinct_labels(labels: dict[Any, str]) -> dict[Any, str]:
    """Codes that share a label, or have a blank one, stay apart."""
    uses = Counter(map(key_of, labels.values()))
    return {
        code: label.strip() if label.strip() and uses[key_of(label)] == 1 else f"{label} ({written(code)})".strip()
        for code, label in labels.items()
    }
