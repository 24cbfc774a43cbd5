"""Whether each case received the treatment, and the outcomes that follow from that."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from logged_bandits.logs.log import Log


@dataclass(frozen=True)
class Received:
    """As an outcome, it is 1 for the treated."""

    column: str
    labels: tuple[str, str]  # Untreated, and treated.

    @property
    def name(self) -> str:
        return f"{self.column} = {self.labels[1]}"

    @property
    def columns(self) -> Sequence[str]:
        return []

    def values(self, log: Log) -> np.ndarray:
        codes = log.table.labels(self.column).recode(self.labels, unknown=-1, missing=-1)
        return np.where(codes < 0, np.nan, codes)


@dataclass(frozen=True)
class OutcomeIfTreated:
    """The outcome's height above the bottom of its range, or 0 for the untreated."""

    received: Received

    @property
    def name(self) -> str:
        return f"the outcome where {self.received.name}"

    @property
    def columns(self) -> Sequence[str]:
        return []

    def values(self, log: Log) -> np.ndarray:
        return (log.sample.outcome - log.outcome_range[0]) * self.received.values(log)
