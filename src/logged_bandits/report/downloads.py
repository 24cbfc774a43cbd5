"""Links that save a table or a figure alone. The file is in the link, so the page needs no script or server."""

import base64
import re

import pyarrow as pa

from logged_bandits.base.estimate import LEVEL
from logged_bandits.io.writing import as_csv
from logged_bandits.report.tables import Cell, Table, text_of

_SVG_NAMESPACE = "http://www.w3.org/2000/svg"


def csv_link(table: Table) -> str:
    """A column of estimates becomes three columns of numbers, unrounded."""
    names = []
    columns = []
    for heading, *cells in zip(*table, strict=True):
        estimates = [cell.estimate if isinstance(cell, Cell) else None for cell in cells]
        name = text_of(heading).removesuffix(f" ({LEVEL} CI)").replace(f", {LEVEL} CI)", ")")
        if not any(estimates):
            names.append(name)
            columns.append(pa.array([text_of(cell).strip() for cell in cells], pa.string()))
            continue
        for key, suffix in (("value", ""), ("low", ", lower limit"), ("high", ", upper limit")):
            names.append(name + suffix)
            columns.append(pa.array([one and one[key] for one in estimates], pa.float64()))
    # Without the byte order mark, Excel misreads UTF-8.
    return _link("text/csv", "\ufeff".encode() + as_csv(pa.table(columns, names=names)))


def svg_link(svg: str) -> str:
    return _link("image/svg+xml", f"{svg}".strip().replace("<svg ", f'<svg xmlns="{_SVG_NAMESPACE}" ', 1).encode())


def file_name(title: str) -> str:
    return "-".join(re.findall(r"\w+", title.lower()))[:60] or "saved"


def _link(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
