"""Finding a user's files, and telling their kinds."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, wraps
from pathlib import Path, PurePath, PurePosixPath
from typing import Literal, TypeVar

import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.base.passwords import without_passwords
from logged_bandits.io.databases import is_address, needs_query
from logged_bandits.io.objects import File, StoredObject, is_in_storage, stored_objects
from logged_bandits.tables.labels import natural_order

Found = TypeVar("Found")
FileKind = Literal["parquet", "workbook", "json lines", "statistical", "delimited"]

_KINDS: dict[str, FileKind] = {
    **dict.fromkeys((".parquet", ".pq", ".parq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xls", ".xlsm", ".xlsb", ".ods"), "workbook"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json lines"),
    **dict.fromkeys((".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt"), "statistical"),
}
_DATABASES = frozenset({".duckdb", ".ddb", ".sqlite", ".sqlite3", ".db", ".db3"})
_ARCHIVES = frozenset({".zip", ".7z", ".rar", ".tar", ".tgz"})
_OTHER_FORMATS = frozenset(
    {".rds", ".rda", ".rdata", ".fst", ".feather", ".arrow", ".ipc", ".orc", ".avro", ".sas7bcat"}
    | {".pkl", ".pickle", ".npy", ".npz", ".h5", ".hdf5", ".mat", ".mdb", ".accdb"}
)
# Arrow's name for each compression, if it can unpack that as a stream.
_CODECS = {
    **dict.fromkeys((".gz", ".gzip"), "gzip"),
    **dict.fromkeys((".zst", ".zstd"), "zstd"),
    **dict.fromkeys((".br", ".brotli"), "brotli"),
    ".bz2": "bz2",
    ".lz4": "lz4",
    **dict.fromkeys((".xz", ".lzma", ".snappy", ".sz", ".z")),
}
_PARQUET_START = b"PAR1"
_SMALL_FILE_BYTES = 1_000_000
_WORKING_FOLDERS = frozenset({"_temporary", "_delta_log", "_spark_metadata"})
_TABLE_LOGS = ("_delta_log", ".hoodie", "metadata/*.metadata.json")  # Of Delta Lake, Hudi and Iceberg.


def find_files(source: str) -> list[File]:
    """The files that a path, a folder of Parquet or a pattern stands for, each once."""
    if is_address(source):
        raise needs_query(source)
    found = _stored_files(source) if is_in_storage(source) else _local_files(source)
    if not found:
        raise InputError(f"There is no file {without_passwords(source)}. Check the path.")
    distinct: dict[object, File] = {}
    for path in sorted(found, key=lambda path: natural_order(str(path))):
        distinct.setdefault(os.path.realpath(path) if isinstance(path, Path) else path, path)
    return list(distinct.values())


def _local_files(source: str) -> Sequence[File]:
    return [path for match in matches_of(source) for path in (_dataset_files(match) if match.is_dir() else [match])]


def _stored_files(source: str) -> Sequence[File]:
    objects, folders = stored_objects(source)
    pattern = PurePosixPath(source)
    found: list[File] = [one for one in objects if _is_wanted(one.place, pattern)]
    for folder, inside in folders.items():
        if _is_wanted(folder, pattern):
            found += _stored_dataset(f"{source.partition(':')[0]}://{folder}", folder, inside)
    return found


def _stored_dataset(name: str, folder: PurePosixPath, inside: list[StoredObject]) -> Sequence[File]:
    root = next(place for place in (folder, *folder.parents) if "=" not in place.name)
    if inside and any(inside[0].is_beside(root / log) for log in _TABLE_LOGS):
        raise _is_table_format(name)
    # As in Arrow's datasets.
    shown = [one for one in inside if not any(part[0] in "._" for part in one.place.relative_to(folder).parts)]
    return _only_parquet(shown, name)


def matches_of(source: str) -> list[Path]:
    """The files, and the folders that are read whole."""
    pattern = os.path.expanduser(source)  # noqa: PTH111  Unlike Path's, it raises nothing for an unknown user.
    if os.path.exists(pattern):  # noqa: PTH110
        return [Path(pattern)]
    paths = map(Path, glob.glob(re.sub(r"(\*\*/)+", "**/", pattern), recursive=True))  # noqa: PTH207
    wanted = (path for path in paths if _is_wanted(path, Path(pattern)))
    return [path for path in wanted if not (pattern.endswith("**") and path.is_dir())]


def _is_wanted(path: PurePath, pattern: PurePath) -> bool:
    """Spark leaves an empty _SUCCESS beside its files."""
    return (_WORKING_FOLDERS - set(pattern.parts)).isdisjoint(path.parts) and not re.fullmatch(r"_[^.]*", path.name)


def _dataset_files(folder: Path) -> Sequence[File]:
    import pyarrow.dataset

    root = next(place for place in (folder, *folder.absolute().parents) if "=" not in place.name)
    if any(next(root.glob(name), None) for name in _TABLE_LOGS):
        raise _is_table_format(str(root))
    with reading(folder):
        files = pyarrow.dataset.dataset(folder.absolute(), schema=pa.schema([]), format="parquet").files
    return _only_parquet([folder / os.path.relpath(file, folder) for file in files], str(folder))


def _is_table_format(folder: str) -> InputError:
    return InputError(
        f"{folder} is a Delta Lake, Hudi or Iceberg table, whose files include rows that were since replaced. "
        "Export the table as plain Parquet."
    )


def _only_parquet(paths: Sequence[File], folder: str) -> Sequence[File]:
    if not paths or any(_KINDS.get(_format_suffix(path)) != "parquet" for path in paths):
        folder = folder.rstrip("/")
        raise InputError(
            f"{folder} is a folder, and not one of Parquet files alone. Name a file, or several with a pattern such "
            f"as '{folder}/*.csv' or '{folder}/**/*.parquet'."
        )
    return paths


def kind_of(path: File) -> FileKind:
    suffix = _format_suffix(path)
    if suffix in _DATABASES:
        raise needs_query(path)
    if suffix in _ARCHIVES:
        raise InputError(f"{path}: {suffix} files cannot be read. Unpack it, and name the table inside.")
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path}: {suffix} files cannot be read. Save the table as CSV or Parquet.")
    kind = _KINDS.get(suffix, "delimited")
    is_packed = path.suffix.lower() in _CODECS and not (kind == "parquet" and _is_plain_parquet(path))
    if is_packed and kind not in ("delimited", "json lines"):
        raise InputError(f"{path} is compressed, and a {suffix} file cannot be read so. Unpack it first.")
    return kind


def check_file_options(
    source: object, items: object, *, format: str | None, sheet: str | None, encoding: str, query: str | None = None
) -> None:
    """Refuse options that no file would be read with. `sheet` is for `source` alone; `encoding` is for `items` too."""
    if query is not None:
        if not (isinstance(source, str | os.PathLike) and isinstance(query, str) and query.strip()):
            raise InputError("--query takes a SELECT statement, beside the path or the address of a database.")
        if format:
            raise InputError("--format would have no effect: --query reads no text file. Leave it out.")
        source = None
    if sheet is not None and (format or not isinstance(source, str | os.PathLike)):
        raise InputError("--sheet would have no effect: no workbook is read. Leave it out.")
    if format or re.fullmatch(r"utf[-_]?8", str(encoding), re.IGNORECASE):
        return
    paths = [
        path for one in (source, items) if isinstance(one, str | os.PathLike) for path in find_files(os.fspath(one))
    ]
    if all(kind_of(path) in ("parquet", "workbook") for path in paths):
        raise InputError("--encoding would have no effect: no text file is read. Leave it out.")


def codec_of(path: File) -> str | None:
    """Of a text file."""
    suffix = path.suffix.lower()
    if _CODECS.get(suffix, "") is None or suffix in _ARCHIVES:
        raise InputError(f"{path}: {suffix} compression cannot be read. Unpack it first, or compress it with gzip.")
    return _CODECS.get(suffix)


def _format_suffix(path: File) -> str:
    return (Path(path.stem) if path.suffix.lower() in _CODECS else path).suffix.lower()


def _is_plain_parquet(path: File) -> bool:
    """A name such as `log.parquet.gzip` usually tells how the pages inside the file are compressed."""
    with reading(path), pa.input_stream(arrow_source(path), None) as file:
        return file.read(len(_PARQUET_START)) == _PARQUET_START


def arrow_source(path: File) -> Path | pa.NativeFile:
    return path.opened() if isinstance(path, StoredObject) else path


def stamp_of(path: File) -> tuple[int, ...] | None:
    """What changes when a file is rewritten. None if it is gone."""
    try:
        if isinstance(path, StoredObject):
            return path.current_stamp()
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def cached_while_unchanged(files: int) -> Callable[[Callable[..., Found]], Callable[..., Found]]:
    """Cache up to `files` results of a function of a path and other hashable arguments, until the file changes."""

    def decorate(function: Callable[..., Found]) -> Callable[..., Found]:
        cached = lru_cache(files)(lambda _stamp, *arguments: function(*arguments))

        @wraps(function)
        def of_file(path: File, *arguments: object) -> Found:
            if isinstance(path, StoredObject):  # It holds its own stamp.
                return cached(None, path, *arguments)
            # A small file can be rewritten within one tick of the clock, and is quick to read again.
            is_small = path.stat().st_size < _SMALL_FILE_BYTES
            return function(path, *arguments) if is_small else cached(stamp_of(path), path, *arguments)

        return of_file

    return decorate


@contextmanager
def reading(path: File) -> Iterator[None]:
    """Report a failure to read as bad input."""
    try:
        if not (path.stamp[0] if isinstance(path, StoredObject) else path.stat().st_size or not path.is_file()):
            raise InputError(f"{path} is empty. Give a table with a header and one row per case.")
        if isinstance(path, Path) and path.is_fifo():
            raise InputError(f"{path} is a pipe, which cannot be read twice. Save it as a file first.")
        yield
    except (OSError, UnicodeError, pa.ArrowException) as error:
        reason = str(error).partition("\n")[0][:200]
        raise InputError(f"{path} cannot be read ({reason!r}). Check that it is whole, or export it again.") from error
