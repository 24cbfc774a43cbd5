"""What a file held, for a column that was given a type. Whoever reads the column as something else starts from that."""

from collections.abc import Sequence
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc


class Originals(str):
    """The cell behind each distinct value, so that it holds for any of the rows, in any order.

    It also goes in a frame's `attrs`. As empty text, it can be saved with the frame, and then counts for nothing.
    """

    values: pa.ChunkedArray
    cells: pa.ChunkedArray

    @classmethod
    def of(cls, values: pa.ChunkedArray, cells: pa.ChunkedArray) -> Self:
        first_rows = pc.index_in(pc.unique(values).drop_null(), value_set=values)
        noted = cls()
        noted.values, noted.cells = values.take(first_rows), cells.take(first_rows)
        return noted

    @classmethod
    def joined(cls, parts: Sequence[Self], kind: pa.DataType) -> Self:
        """Of several files, whose column has this type."""
        values = pa.chunked_array([chunk for part in parts for chunk in part.values.cast(kind).chunks], kind)
        cells = pa.chunked_array([chunk for part in parts for chunk in part.cells.chunks], parts[0].cells.type)
        return cls.of(values, cells)

    def __deepcopy__(self, _memo: object) -> Self:
        return self  # pandas copies `attrs` at every step.

    def behind(self, column: pa.ChunkedArray) -> pa.ChunkedArray | None:
        """None if the column has since been given other values."""
        try:
            places = pc.index_in(column.cast(self.values.type), value_set=self.values)
        except pa.ArrowException:
            return None
        return self.cells.take(places) if places.null_count == column.null_count else None
