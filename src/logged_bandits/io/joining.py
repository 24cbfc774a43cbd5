"""Several files as one table: their common columns, and those that the names of their folders hold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import quoted
from logged_bandits.io.files import reading
from logged_bandits.io.objects import File
from logged_bandits.tables.arrow_types import common_type
from logged_bandits.tables.labels import PLAIN_INTEGER, key_of
from logged_bandits.tables.served_columns import CHOSEN_ACTION, served_columns
from logged_bandits.tables.table import Table


@dataclass(frozen=True, eq=False)
class FileColumns:
    """Where one file keeps each column of the whole table."""

    schema: pa.Schema  # Of the whole table.
    spellings: dict[str, str]  # The file's own name for each column that it holds.
    constants: dict[str, pa.Scalar]  # The others: empty, or from its folders.

    def held(self, names: Sequence[str]) -> list[str]:
        return [self.spellings[name] for name in names if name in self.spellings]

    def conformed(self, table: Table, names: Sequence[str]) -> Table:
        """Rows of the file, with these columns under the whole table's names and types."""
        if table.names == names and table.cells.schema == self.schema:
            return table
        coded = {name: self.schema.field(name).type for name in names if self.spellings.get(name) in table.coded}

        def column(name: str) -> pa.ChunkedArray | pa.Array:
            if name not in self.spellings:
                return pa.repeat(self.constants[name], len(table))
            cells = table.cells[self.spellings[name]]
            return cells if name in coded else cells.cast(self.schema.field(name).type)

        cells = pa.table(list(map(column, names)), names=list(names)) if names else table.cells.select([])
        return replace(table, cells=cells, coded=coded)


def columns_of_files(tables: Sequence[Table], paths: Sequence[File]) -> list[FileColumns]:
    """From some rows of each file."""
    first = tables[0]
    types = dict(zip(first.names, first.cells.schema.types, strict=True))
    # Each model writes its own columns beside its choices, so only some files may have those.
    optional = {key_of(name) for table in tables for name in served_columns(table.names)} - {CHOSEN_ACTION}
    spellings = [{name: name for name in first.names}]
    for table, path in zip(tables[1:], paths[1:], strict=True):
        own = {name: found for name in types if (found := table.find(name)) is not None}
        added = [name for name in table.names if name not in own.values()]
        if odd := [name for name in (*types, *added) if name not in own and key_of(name) not in optional]:
            raise InputError(f"{path} and {paths[0]} differ in the columns {quoted(odd)}. Give files of one layout.")
        for name, spelling in own.items():
            kind = common_type(types[name], table.cells[spelling].type)
            if kind is None or _meaning(first, name) != _meaning(table, spelling):
                raise InputError(f"{path} and {paths[0]} differ in the type of {name!r}. Give files of one layout.")
            types[name] = kind
        types |= {name: table.cells[name].type for name in added}
        spellings.append(own | {name: name for name in added})
    of_folders = {name: values for name, values in _folder_columns(paths).items() if first.find(name) is None}
    schema = pa.schema(types | {name: values.type for name, values in of_folders.items()})
    empty = {name: pa.scalar(None, kind) for name, kind in types.items() if key_of(name) in optional}
    return [
        FileColumns(schema, own, empty | {name: values[place] for name, values in of_folders.items()})
        for place, own in enumerate(spellings)
    ]


def _meaning(table: Table, name: str) -> tuple[object, object]:
    return table.units.get(name), table.label_codes.get(name)


def _folder_columns(paths: Sequence[File]) -> dict[str, pa.Array]:
    """For each key of folders named `key=value`, each file's value."""
    keys = dict.fromkeys(
        unquote(part.partition("=")[0]) for path in paths for part in path.parent.parts if part.find("=") > 0
    )
    if not keys:
        return {}
    import pyarrow.dataset

    partitioning = pyarrow.dataset.HivePartitioning(pa.schema(dict.fromkeys(keys, pa.string())))
    found = []
    for path in paths:
        with reading(path):
            found.append(pyarrow.dataset.get_partition_keys(partitioning.parse(f"{path.parent.as_posix()}/")))
    columns = {key: pa.array([of_file.get(key) for of_file in found], pa.string()) for key in keys}
    for key, values in columns.items():
        if pc.all(pc.match_substring_regex(values, PLAIN_INTEGER), min_count=0).as_py():
            columns[key] = values.cast(pa.int64())
    return columns


def check_marks(first: Table, other: Table, path: File) -> None:
    """Files are read as one table, by one decimal mark."""
    if first.decimal_mark in (None, other.decimal_mark):
        return
    if first.decimal_mark == "," and other.decimal_mark is None:
        return
    rival = r"^\W*\d+,\d+\W*$" if first.decimal_mark == "." else r"^\W*\d+\.\d+\W*$"
    texts = [column for column in other.cells.slice(0, 200).columns if pa.types.is_string(column.type)]
    if any(pc.any(pc.match_substring_regex(column, rival)).as_py() for column in texts):
        raise InputError(f"{path} may use another decimal mark than the files before it. Save them all alike.")
