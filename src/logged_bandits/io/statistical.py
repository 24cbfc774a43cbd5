"""Stata, SPSS and SAS files, with their value labels. Their missing codes are read as missing."""

import codecs
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa

from logged_bandits.base.disclosure import FEWEST_CASES
from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.libraries import required
from logged_bandits.io.time_formats import Program, typed_times
from logged_bandits.tables.columns import Originals, from_columns
from logged_bandits.tables.labels import key_of, written
from logged_bandits.tables.odd_values import codes_of_no_answer, codes_off_scale
from logged_bandits.tables.table import Table
from logged_bandits.tables.units import FRACTION

_READERS: dict[str, tuple[str, Program]] = {
    ".dta": ("read_dta", "stata"),
    ".sav": ("read_sav", "spss"),
    ".zsav": ("read_sav", "spss"),
    ".por": ("read_por", "spss"),
    ".sas7bdat": ("read_sas7bdat", "sas"),
    ".xpt": ("read_xport", "sas"),
}
_PERCENT_FORMATS = {"spss": {"PCT": "%"}, "sas": {"PERCENT": FRACTION, "PERCENTN": FRACTION, "NLPCT": FRACTION}}
_ICONV_NAMES = {"mac-roman": "macintosh", "utf-8": None, "utf-8-sig": None}  # With None, the file names its own.


def read_statistical(path: Path, encoding: str) -> Table:
    """A column whose every value has a label holds the labels. Any other keeps its values."""
    reader, program = _READERS[path.suffix.lower()]
    cure = "Install the extra: pip install 'logged-bandits[stats]'."
    pyreadstat = required("pyreadstat", needed_by=f"Reading {path}", cure=cure)
    named = _iconv_name(encoding)
    options = {"encoding": named} if named and reader != "read_por" else {}
    try:
        frame, about = getattr(pyreadstat, reader)(path, disable_datetime_conversion=True, **options)
        label_sets = about.value_labels or (_catalog(pyreadstat, path, options) if reader == "read_sas7bdat" else {})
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
        elif labelled := [code for code in labels if code in values][:5]:
            listed = f" ({', '.join(f'{written(code)} is {labels[code]!r}' for code in labelled)})"
            message = (
                f"In {name!r}, only some values have labels{listed}, so all are read without them. If one stands for "
                "a missing value, declare it missing in the file."
            )
            is_rare = frame[name].value_counts()[labelled].min() < FEWEST_CASES
            notices.append(Notice("partly_labelled", message, name, withheld=(listed, "" if is_rare else listed)))
            if frame[name].dtype.kind in "iuf":
                used = {float(code): label for code, label in labels.items() if code in values}
                odd_values[name] = codes_off_scale(used, np.array(list(values), float))
    cells = from_columns(columns.items(), len(frame))
    table = Table(cells, default_mark=".", notices=tuple(notices), label_codes=label_codes, odd_values=odd_values)
    return _with_formats(table, about.original_variable_types, program)


def _with_formats(table: Table, formats: Mapping[str, str | None], program: Program) -> Table:
    """Numbers that are shown as dates, durations or percentages are those."""
    cells, units, originals = table.cells, {}, {}
    for place, name in enumerate(table.names):
        if not (shown_as := formats.get(name)) or table.is_text(name):
            continue
        numbers = table.numbers(name).values
        if unit := _PERCENT_FORMATS.get(program, {}).get(shown_as.upper().rstrip("0123456789.")):
            units[name] = unit
        elif (times := typed_times(numbers, shown_as, program, name)) is not None:
            cells = cells.set_column(place, name, times)
        else:
            continue
        originals[name] = Originals.of(cells[name], pa.chunked_array([numbers]))
    return replace(table, cells=cells, units=units, originals=originals)


def _iconv_name(encoding: str) -> str | None:
    """The library takes iconv's names, which has `latin1` but not Python's `latin-1`."""
    try:
        name = codecs.lookup(encoding).name.replace("_", "-")
    except LookupError:
        return encoding
    return _ICONV_NAMES.get(name, name)


def _catalog(pyreadstat: ModuleType, path: Path, options: Mapping[str, object]) -> dict[str, dict[Any, str]]:
    """SAS keeps its value labels in a file of their own."""
    for catalog in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if catalog.exists():
            return pyreadstat.read_sas7bcat(catalog, **options)[1].value_labels
    return {}


def _distinct_labels(labels: dict[Any, str]) -> dict[Any, str]:
    """Codes that share a label, or have a blank one, stay apart."""
    uses = Counter(map(key_of, labels.values()))
    return {
        code: label.strip() if label.strip() and uses[key_of(label)] == 1 else f"{label} ({written(code)})".strip()
        for code, label in labels.items()
    }
