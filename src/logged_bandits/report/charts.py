"""The geometry of the page's charts. The templates draw them, and escape their labels."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from logged_bandits.report.words import decimals_for

Row = tuple[str, Mapping[str, Any]]  # A label and an estimate.


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]

    @classmethod
    def over(cls, values: Iterable[float | None]) -> Self:
        """A range that holds the values, with a few round ticks."""
        known = [value for value in values if value is not None] or [0.0]
        low = min(known)
        high = max(known)
        margin = 0.04 * (high - low) if high - low > 1e-9 * max(abs(low), abs(high)) else abs(low) / 10 or 1.0
        return cls.between(low - margin, high + margin)

    @classmethod
    def between(cls, low: float, high: float) -> Self:
        power = 10.0 ** math.floor(math.log10((high - low) / 4))
        step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) <= 5)
        decimals = max(-math.floor(math.log10(step) + 1e-9), 0)
        ticks = (step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1))
        return cls(low, high, tuple((tick, f"{tick:z,.{decimals}f}") for tick in ticks))

    def at(self, value: float, start: float = 0, end: float = 100) -> float:
        """Its place between the axis's two ends: by default, as a percentage."""
        return round(start + (end - start) * (value - self.low) / (self.high - self.low), 2)


PROBABILITIES = Axis(0, 1, tuple((tick / 4, f"{tick / 4:g}") for tick in range(5)))


def interval_axis(estimates: Iterable[Mapping[str, Any]], reference: float | None) -> Axis:
    return Axis.over([reference, *(one[key] for one in estimates for key in ("low", "value", "high"))])


def points(x: Iterable[float], y: Iterable[float | None]) -> list[tuple[float, float]]:
    return [(across, up) for across, up in zip(x, y, strict=False) if up is not None]


def common_decimals(rows: Sequence[Row]) -> int:
    decimals = sorted(decimals_for(estimate) for _, estimate in rows if estimate["std_error"])
    return decimals[(len(decimals) - 1) // 2] if decimals else 2


def pairs(items: Iterable[Mapping[str, Any]], label: str, estimate: str) -> list[Row]:
    return [(item[label], item[estimate]) for item in items]


def group_rows(groups: Iterable[Mapping[str, Any]], action: str) -> list[Row]:
    return [(f"{group['group']} ({group['rows']:,} rows)", group["effects"][action]) for group in groups]


def group_gain_rows(policy: Mapping[str, Any]) -> list[Row]:
    return [(f"{group} ({policy['rows_by'][group]:,} rows)", gain) for group, gain in policy["gains_by"].items()]


def block_rows(blocks: Iterable[Mapping[str, Any]]) -> list[Row]:
    return [(f"Learned from {one['training_rows']:,} rows ({one['method']})", one["gain"]) for one in blocks]


def quantile_rows(groups: Iterable[Mapping[str, Any]]) -> list[Row]:
    return [(f"Predicted {group['predicted']:+.2g}", group["effect"]) for group in groups]


def bounds_rows(sensitivity: Mapping[str, Any], estimate: Mapping[str, Any]) -> list[Row]:
    side = "lower" if estimate["value"] >= 0 else "upper"
    return [
        (f"Up to {one['gamma']:g}-fold", {**one, "value": one[side], "std_error": None})
        for one in sensitivity["bounds"]
    ]
