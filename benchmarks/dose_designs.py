"""Logs of a dose whose truth is known. In each, the mean outcome is a prognosis plus `effect` times a response."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

_TRUTH_ROWS = 100_000
_WINDOW_POINTS = 40


class World(NamedTuple):
    x: np.ndarray  # (d, n)
    dose: np.ndarray
    mean: Callable[[Any], np.ndarray]  # Of each case's outcome, at these doses.
    columns: dict[str, np.ndarray] = {}  # noqa: RUF012


def kennedy(rng: np.random.Generator, rows: int, effect: float) -> World:
    """After Kennedy, Ma, McHugh and Small (2017). The density is unbounded at both ends."""
    x = rng.normal(size=(4, rows))
    share = expit(-0.8 + np.array([0.1, 0.1, -0.1, 0.2]) @ x)
    prognosis = 1 + np.array([0.2, 0.2, 0.3, -0.1]) @ x
    slope = 0.1 - 0.1 * x[0] + 0.1 * x[2]
    return World(x, 20 * rng.beta(share, 1 - share), lambda a: expit(prognosis + effect * a * (slope - 0.13**3 * a**2)))


def hirano_imbens(rng: np.random.Generator, rows: int, effect: float) -> World:
    """Hirano and Imbens (2004), with the doses cut off at 6. They are very skewed."""
    x = rng.exponential(size=(2, rows))
    rate = x.sum(axis=0)
    dose = -np.log1p(-rng.random(rows) * -np.expm1(-6 * rate)) / rate
    return World(x, dose, lambda a: rate + effect * (a + rate * np.expm1(-a * rate)))


def _confounded(rng: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features, doses from 0 to 10, and a prognosis. A step and a product drive both."""
    x = rng.normal(size=(6, rows))
    sick = 0.6 * x[0] + 0.8 * (x[1] > 0) - 0.4 + 0.3 * x[2] * x[3]
    share = expit(0.5 * sick.clip(-2, 2))
    return x, 10 * rng.beta(4 * share, 4 * (1 - share)), -1.5 * sick + 0.5 * np.sin(x[4])


def peak(rng: np.random.Generator, rows: int, effect: float) -> World:
    """The response has a kink, at a dose that differs between cases."""
    x, dose, prognosis = _confounded(rng, rows)
    return World(x, dose, lambda a: prognosis - effect * 0.4 * np.abs(a - 6.5 - 0.6 * x[5]))


def spike(rng: np.random.Generator, rows: int, effect: float) -> World:
    """Two in five get nothing, and any dose at all has an effect of its own."""
    x, dose, prognosis = _confounded(rng, rows)
    dose *= rng.random(rows) > expit(-0.4 - 0.8 * x[0])
    return World(x, dose, lambda a: prognosis + effect * (0.4 * (a > 0) + 0.8 * a / (a + 2) * (1 + 0.3 * x[5])))


def levels(rng: np.random.Generator, rows: int, effect: float) -> World:
    x, dose, prognosis = _confounded(rng, rows)
    return World(x, dose.round(), lambda a: prognosis - effect * 0.05 * (a - 7 - x[5]) ** 2)


def protocol(rng: np.random.Generator, rows: int, effect: float) -> World:
    """Each dose is within 2 of a formula's. Beyond that, where the log has no rows, the drug does harm."""
    x = rng.normal(size=(6, rows))
    formula = 5 + (0.9 * x[0] + 0.5 * x[1]).clip(-2.5, 2.5)

    def mean(a: Any) -> np.ndarray:
        return -formula + 0.5 * x[2] + effect * (0.4 * a - 2 * (a > formula + 2))

    return World(x, formula + rng.uniform(-2, 2, rows), mean)


def sites(rng: np.random.Generator, rows: int, effect: float) -> World:
    """Sites of 40 rows differ in both their doses and their outcomes."""
    x = rng.normal(size=(6, rows))
    site = np.arange(rows) // 40
    habit = rng.normal(size=site[-1] + 1)[site]
    share = expit(0.3 * x[0] + 0.35 * habit)
    dose = 10 * rng.beta(3 * share, 3 * (1 - share))
    return World(x, dose, lambda a: x[0] + habit - effect * 0.05 * (a - 7) ** 2, {"site": site})


@dataclass(frozen=True)
class DoseDesign:
    world: Callable[[np.random.Generator, int, float], World]
    high: float  # The doses start at 0.
    always: float
    shift: float
    binary: bool = False
    rows: int = 2000
    more_options: dict[str, Any] = field(default_factory=dict)

    @property
    def options(self) -> dict[str, Any]:
        return {"action": "dose", "outcome": "y", "dose": True, "dose_range": (0, self.high), **self.more_options}

    def table(self, seed: int, effect: float) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        world = self.world(rng, self.rows, effect)
        mean = world.mean(world.dose)
        outcome = rng.binomial(1, mean) if self.binary else rng.normal(mean)
        return pd.DataFrame(world.x.T).add_prefix("x").assign(**world.columns, dose=world.dose, y=outcome)

    def population(self) -> World:
        return self.world(np.random.default_rng(2**31), _TRUTH_ROWS, 1.0)

    def around(self, world: World, centres: Any, bandwidth: float) -> np.ndarray:
        """Each case's mean outcome, at a dose that is drawn evenly from the window around its centre."""
        start, end = np.maximum(centres - bandwidth, 0), np.minimum(centres + bandwidth, self.high)
        shares = (np.arange(_WINDOW_POINTS) + 0.5) / _WINDOW_POINTS
        return np.mean([world.mean(start + share * (end - start)) for share in shares], axis=0)

    def shifted(self, world: World, bandwidth: float, spikes: list[float]) -> np.ndarray:
        moved = world.dose + self.shift
        means = world.mean(np.where((moved >= 0) & (moved <= self.high), moved, world.dose))
        spread = self.around(world, moved, min(bandwidth, self.shift))
        return np.where(np.isin(world.dose, spikes), spread, means)


DOSE_DESIGNS = {
    "Kennedy et al.": DoseDesign(kennedy, 20, 4, 2, binary=True),
    "Hirano and Imbens": DoseDesign(hirano_imbens, 6, 0.8, 0.3),
    "A moving peak": DoseDesign(peak, 10, 6, 1),
    "Many at 0": DoseDesign(spike, 10, 6, 2),
    "Eleven levels": DoseDesign(levels, 10, 7, 1),
    "A strict protocol": DoseDesign(protocol, 10, 5.5, 0.5),
    "50 sites, `--cluster`": DoseDesign(sites, 10, 7, 1, more_options={"cluster": "site"}),
}
