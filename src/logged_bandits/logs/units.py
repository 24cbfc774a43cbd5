"""What tells a log's independent units apart, where no cluster was declared."""

from dataclasses import dataclass

import numpy as np

from logged_bandits.base.hashing import row_keys, scramble
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.role_columns import read_groups
from logged_bandits.tables.table import Table


@dataclass(frozen=True)
class UnitKey:
    """Rows are one unit if they share an ID, or else some features. It serves any batch, and reads no outcome."""

    column: str | None = None
    features: Encoder | None = None
    with_time: bool = False
    shared: tuple[int, ...] = ()  # Keys that many unrelated rows share, such as a guest ID or an empty cell.

    @property
    def names(self) -> list[str]:
        return self.features.names if self.features else [str(self.column)]

    def keys(self, table: Table, time: np.ndarray | None) -> np.ndarray:
        if self.features is None:
            return read_groups(table, str(self.column))
        x = self.features.transform(table)[0]
        return row_keys(np.column_stack([x, time]) if self.with_time and time is not None else x)

    def units(self, table: Table, time: np.ndarray | None, position: np.ndarray) -> np.ndarray:
        keys = self.keys(table, time)
        return np.where(np.isin(keys, self.shared), scramble(position).view(np.int64), keys)
