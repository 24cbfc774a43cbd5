"""Opening a text file, plain or compressed."""

import io
from collections.abc import Iterator

import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.io.files import arrow_source, codec_of
from logged_bandits.io.objects import File, StoredObject

LONGEST_LINE = 4_000_000
_REQUEST_BYTES = 2**22  # Each read of an object is a request to its server.
BATCH_BYTES = 32_000_000  # A batch of any file ends at about this size, however few its rows.


def open_bytes(path: File) -> pa.NativeFile:
    buffer = _REQUEST_BYTES if isinstance(path, StoredObject) else None
    return pa.input_stream(arrow_source(path), codec_of(path), buffer)


def unpacked_size(path: File, most: int) -> int:
    """In bytes, or some number above `most`."""
    with open_bytes(path) as stream:
        return stream.size() if stream.seekable() else len(stream.read_buffer(most + 1))


def read_lines(path: File, encoding: str) -> Iterator[str]:
    """With their line ends, and without a byte-order mark."""
    try:
        with io.TextIOWrapper(open_bytes(path), encoding, newline="") as text:
            for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE + 2), ""), 1):
                if len(line) > LONGEST_LINE and len(line.rstrip("\r\n")) > LONGEST_LINE:
                    raise InputError(
                        f"{path} has a line of over {LONGEST_LINE:,} characters (line {number}). Give one row a line."
                    )
                yield line if number > 1 else line.removeprefix("\ufeff")
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text. Save it as CSV in UTF-8, or name its encoding with --encoding "
            "(cp1252 for Western Windows, utf-16 for Excel's Unicode text)."
        ) from error
    except LookupError as error:
        raise InputError(f"--encoding {encoding!r} is not known. Try utf-8, cp1252 or utf-16.") from error
