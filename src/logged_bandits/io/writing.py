"""Writing a table as CSV or Parquet."""

import io
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import counted
from logged_bandits.io.atomic import ContentError, Writer
from logged_bandits.tables.arrow_types import plain
from logged_bandits.tables.labels import written

_FORMULA_START = r"^\s*[=@+-]"
_SIGNED_NUMBER = r"^\s*[+-]+[$€£¥]?[\d\s.,%]*([eE][+-]?\d+)?$"


def check_table_path(path: Path, flag: str = "--out") -> None:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{flag} {path} must end in .csv or .parquet.")


def table_writer(batches: Iterable[pa.Table], path: Path, notices: list[Notice]) -> Writer:
    """Of one or more batches of one schema, in the format that `path` names. Writing adds to the `notices`."""

    def write(file: BinaryIO) -> None:
        rest = _made(batches)
        first = next(rest)
        if path.suffix.lower() == ".parquet":
            try:
                writer = pyarrow.parquet.ParquetWriter(file, first.schema)
            except pa.ArrowNotImplementedError as error:
                raise InputError(f"Parquet cannot hold one of the columns ({error}). Write .csv instead.") from error
            with writer:
                for cells in itertools.chain([first], rest):
                    writer.write_table(cells)
        elif defused := _write_csv(first.column_names, itertools.chain([first], rest), file):
            message = (
                f"Put an apostrophe before {counted(defused, 'cell')} that a spreadsheet would run as a formula. "
                "Write .parquet to keep them unchanged."
            )
            notices.append(Notice("formulas_defused", message))

    return write


def _made(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    try:
        yield from batches
    except OSError as error:
        raise ContentError(error) from error


def as_csv(table: pa.Table) -> bytes:
    file = io.BytesIO()
    _write_csv(table.column_names, [table], file)
    return file.getvalue()


def without_defusing(cells: pa.Table) -> pa.Table:
    """Of text that was read from a file which `table_writer` wrote."""

    def restored(text: pa.ChunkedArray) -> pa.ChunkedArray:
        if not pc.any(pc.starts_with(text, "'")).as_py():
            return text
        return pc.replace_substring_regex(text, f"^'({_FORMULA_START[1:]})", r"\1")

    names = restored(pa.chunked_array([cells.column_names], pa.string())).to_pylist()
    return pa.table(list(map(restored, cells.columns)), names=names)


def _write_csv(names: list[str], batches: Iterable[pa.Table], file: BinaryIO) -> int:
    """Arrow's own writer quotes all text or none, so the lines are joined here. Returns the cells defused."""
    defused = 0
    header = [pa.array([name]) for name in names]
    blocks = (block.columns for cells in batches for block in cells.to_batches(max_chunksize=16_384))
    for columns in itertools.chain([header], blocks):
        fields = []
        for column in columns:
            text, count = _csv_fields(column)
            fields.append(text)
            defused += count
        lines = pc.binary_join_element_wise(*fields, ",").to_pylist()
        file.write("".join(f"{line}\n" for line in lines).encode())
    return defused


def _csv_fields(column: pa.Array) -> tuple[pa.Array, int]:
    column = plain(pa.chunked_array([column])).combine_chunks()
    if pa.types.is_decimal(column.type):
        return pa.array(["" if value is None else written(value) for value in column.to_pylist()], pa.string()), 0
    try:
        text = pc.cast(column, pa.string()).fill_null("")
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # Lists and records.
        text = pa.array(["" if value is None else str(value) for value in column.to_pylist()], pa.string())
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return text, 0
    formula = pc.and_not(pc.match_substring_regex(text, _FORMULA_START), pc.match_substring_regex(text, _SIGNED_NUMBER))
    text = pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
    # Semicolons and tabs too, since some spreadsheets split at them.
    in_quotes = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, r'[",;\t\r\n]'), in_quotes, text), pc.sum(formula).as_py() or 0
