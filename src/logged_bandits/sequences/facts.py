"""What a result says of its log's design."""

from dataclasses import dataclass
from typing import Self

from logged_bandits.sequences.log import UnitSource


@dataclass(frozen=True, kw_only=True)
class SequenceFacts:
    unit: str
    step: str
    measure: str
    discount: float
    finished: str | None
    lost_units: int
    event: str | None
    horizon: float | None

    @classmethod
    def of(cls, source: UnitSource) -> Self:
        design = source.design
        return cls(
            unit=design.unit,
            step=design.step,
            measure=source.reader.rows.outcomes.measure,
            discount=design.discount,
            finished=design.finished,
            lost_units=source.counts.lost,
            event=design.event_column,
            horizon=design.options.get("horizon"),
        )
