"""What the workbook library does not tell of an .xlsx sheet: how far it reaches, and which columns are percentages."""

import posixpath
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})(\d+)"(?: s="(\d+)")?[^>/]*>\s*<[^/]')
_BUILT_IN_PERCENTS = {"9", "10"}
_CHUNK_BYTES = 2**22


class SheetCells(NamedTuple):
    filled: int
    last_row: int
    last_column: str
    percent_columns: frozenset[int]  # From 0.

    @property
    def spanned(self) -> int:
        return self.last_row * (_position(self.last_column) + 1)


def sheet_cells(archive: zipfile.ZipFile, sheet: str) -> SheetCells | None:
    """None for any other kind of workbook."""
    if (member := _member_of(archive, sheet)) is None:
        return None
    cells: Counter[tuple[bytes, bytes]] = Counter()
    last_row = 0
    for chunk in _whole_rows(archive, member):
        if found := _FILLED_CELL.findall(chunk):
            letters, rows, styles = zip(*found, strict=True)
            cells.update(zip(letters, styles, strict=True))
            last_row = max(last_row, *map(int, set(rows)))
    percent_styles = _percent_styles(archive)
    lead: Counter[str] = Counter()  # Of a column's percent cells over its others.
    for (letters_of_column, style), count in cells.items():
        lead[letters_of_column.decode()] += count if int(style or 0) in percent_styles else -count
    percents = frozenset(_position(column) for column, count in lead.items() if count >= 0)
    return SheetCells(cells.total(), last_row, max(lead, key=_position, default="A"), percents)


def _position(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))) - 1


def _elements(archive: zipfile.ZipFile, member: str, path: str) -> list[ElementTree.Element]:
    return ElementTree.fromstring(archive.read(member)).findall(path) if member in archive.namelist() else []


def _member_of(archive: zipfile.ZipFile, sheet: str) -> str | None:
    links = _elements(archive, "xl/_rels/workbook.xml.rels", "{*}Relationship")
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for entry in _elements(archive, "xl/workbook.xml", "{*}sheets/{*}sheet"):
        if entry.get("name") == sheet:
            link = next((value for key, value in entry.items() if key.endswith("}id")), None)
            member = posixpath.normpath(posixpath.join("/xl", targets.get(link, ""))).lstrip("/")
            return member if member in archive.namelist() else None
    return None


def _whole_rows(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    rest = b""
    with archive.open(member) as file:
        while chunk := file.read(_CHUNK_BYTES):
            rows, end, rest = (rest[-_CHUNK_BYTES:] + chunk).rpartition(b"row>")
            yield rows + end


def _percent_styles(archive: zipfile.ZipFile) -> set[int]:
    formats = _BUILT_IN_PERCENTS | {
        one.get("numFmtId")
        for one in _elements(archive, "xl/styles.xml", "{*}numFmts/{*}numFmt")
        if "%" in re.sub(r'"[^"]*"|[\\_*].', "", one.get("formatCode", ""))  # A quoted sign scales nothing.
    }
    styles = _elements(archive, "xl/styles.xml", "{*}cellXfs/{*}xf")
    return {place for place, style in enumerate(styles) if style.get("numFmtId") in formats}
