"""What the workbook library does not tell of an .xlsx or .ods sheet: how far it reaches, and its percent cells."""

import posixpath
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

from logged_bandits.tables.labels import key_of

_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})(\d+)"(?: s="(\d+)")?(?: t="([^n"]))?[^>/]*>\s*<[^/]')
_BUILT_IN_PERCENTS = {"9", "10"}
_CHUNK_BYTES = 2**22
_MOST_SHEET_COLUMNS = 16_384


class SheetCells(NamedTuple):
    filled: int
    last_row: int
    columns: int
    percent_columns: frozenset[int]  # From 0.

    @property
    def spanned(self) -> int:
        return self.last_row * self.columns

    @property
    def corner(self) -> str:
        letters, rest = "", self.columns
        while rest:
            rest, place = divmod(rest - 1, 26)
            letters = chr(ord("A") + place) + letters
        return f"{letters}{self.last_row}"


def cells_by_sheet(archive: zipfile.ZipFile, wanted: str | None) -> dict[str, SheetCells]:
    """Of the sheets that the library loads to give the `wanted` one, or all. Other kinds of workbook give none."""
    if "content.xml" in archive.namelist():
        return dict(_of_ods(archive))
    members = _members(archive).items()
    return {
        name: _of_xlsx(archive, member) for name, member in members if wanted is None or key_of(name) == key_of(wanted)
    }


def _of_xlsx(archive: zipfile.ZipFile, member: str) -> SheetCells:
    cells: Counter[tuple[bytes, bytes, bytes]] = Counter()
    last_row = 0
    for chunk in _whole_rows(archive, member):
        if found := _FILLED_CELL.findall(chunk):
            letters, rows, styles, other_types = zip(*found, strict=True)
            cells.update(zip(letters, styles, other_types, strict=True))
            last_row = max(last_row, *map(int, set(rows)))
    percent_styles = _percent_styles(archive)
    lead: Counter[int] = Counter()
    for (column, style, is_no_number), count in cells.items():
        lead[_position(column.decode())] += (
            0 if is_no_number else count if int(style or 0) in percent_styles else -count
        )
    return _summary(cells.total(), last_row, lead)


def _of_ods(archive: zipfile.ZipFile) -> Iterator[tuple[str, SheetCells]]:
    lead: Counter[int] = Counter()
    filled = rows = last_row = 0
    with archive.open("content.xml") as file:
        for _, element in ElementTree.iterparse(file):
            if element.tag.endswith("}table"):
                yield _attribute(element, "name") or "", _summary(filled, last_row, lead)
                lead, filled, rows, last_row = Counter(), 0, 0, 0
            elif element.tag.endswith("}table-row"):
                repeats = int(_attribute(element, "number-rows-repeated") or 1)
                rows, end = rows + repeats, 0
                for cell in element:
                    span = int(_attribute(cell, "number-columns-repeated") or 1)
                    end += span
                    if kind := _attribute(cell, "value-type"):
                        filled, last_row = filled + span * repeats, rows
                        for column in range(end - min(span, _MOST_SHEET_COLUMNS), end):
                            lead[column] += {"percentage": 1, "float": -1}.get(kind, 0)
                element.clear()


def _summary(filled: int, last_row: int, lead: Counter[int]) -> SheetCells:
    """`lead` has, for each column in use, its percent cells less its other numbers."""
    percents = frozenset(column for column, count in lead.items() if count > 0)
    return SheetCells(filled, last_row, max(lead, default=0) + 1, percents)


def _position(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))) - 1


def _attribute(element: ElementTree.Element, name: str) -> str | None:
    """In any namespace."""
    return next((value for key, value in element.items() if key.endswith(f"}}{name}")), None)


def _elements(archive: zipfile.ZipFile, member: str, path: str) -> list[ElementTree.Element]:
    return ElementTree.fromstring(archive.read(member)).findall(path) if member in archive.namelist() else []


def _members(archive: zipfile.ZipFile) -> dict[str, str]:
    """The archive's member for each sheet of an .xlsx file."""
    links = _elements(archive, "xl/_rels/workbook.xml.rels", "{*}Relationship")
    targets = {link.get("Id"): posixpath.normpath(posixpath.join("/xl", link.get("Target", "")))[1:] for link in links}
    sheets = _elements(archive, "xl/workbook.xml", "{*}sheets/{*}sheet")
    found = {sheet.get("name", ""): targets.get(_attribute(sheet, "id"), "") for sheet in sheets}
    return {name: member for name, member in found.items() if member in archive.namelist()}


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
