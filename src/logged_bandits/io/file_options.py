"""Refusing the options about files where no file would be read with them."""

import os
import re

from logged_bandits.base.errors import InputError
from logged_bandits.io.files import find_files, kind_of


def check_file_options(source: object, items: object, *, format: str | None, sheet: str | None, encoding: str) -> None:
    """`sheet` is of the source alone, while `encoding` is also that of the items."""
    if sheet is not None and (format or not isinstance(source, str | os.PathLike)):
        raise InputError("--sheet would have no effect: no workbook is read. Leave it out.")
    if format or re.fullmatch(r"utf[-_]?8", str(encoding), re.IGNORECASE):
        return
    paths = [
        path for one in (source, items) if isinstance(one, str | os.PathLike) for path in find_files(os.fspath(one))
    ]
    if all(kind_of(path) in ("parquet", "workbook") for path in paths):
        raise InputError("--encoding would have no effect: no text file is read. Leave it out.")
