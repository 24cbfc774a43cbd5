"""Opening a text file, plain or gzipped."""

import io
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from logged_bandits.base.errors import InputError

LONGEST_LINE = 4_000_000


def open_bytes(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression="gzip" if path.suffix.lower() == ".gz" else "detect")


def not_text(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path} is not {encoding} text. Save it as CSV in UTF-8, or name its encoding with --encoding "
        "(cp1252 for Western Windows, utf-16 for Excel's Unicode text)."
    )


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """With their line ends, and without a byte-order mark."""
    try:
        with io.TextIOWrapper(open_bytes(path), encoding, newline="") as text:
            for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), "")):
                if len(line) >= LONGEST_LINE:
                    raise InputError(f"{path} has a line of over {LONGEST_LINE:,} characters. Give it one row a line.")
                yield line if number else line.removeprefix("\ufeff")
    except UnicodeError as error:
        raise not_text(path, encoding) from error
    except LookupError as error:
        raise InputError(f"--encoding {encoding!r} is not known. Try utf-8, cp1252 or utf-16.") from error
