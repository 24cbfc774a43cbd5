"""Logs of a time to an event, in which censoring depends on the action and the features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit


class World(NamedTuple):
    x: np.ndarray  # (d, n)
    chance: np.ndarray  # Of B.
    event: np.ndarray  # (2, n) its time under A and under B, as are the next two.
    censoring: np.ndarray
    competing: np.ndarray | None = None


_ARM = np.array([[0], [1]])


def proportional(rng: np.random.Generator, rows: int, effect: float) -> World:
    """The sick get B, and leave early on it, which flatters B."""
    x = rng.normal(size=(5, rows))
    event = rng.exponential(size=rows) / np.exp(-1 + 0.8 * x[0] + 0.4 * x[1] - effect * _ARM)
    censoring = rng.exponential(size=rows) / np.exp(-2.2 + (0.3 + 0.4 * _ARM) * x[0].clip(-2, 1.5) + 0.7 * _ARM)
    return World(x, expit(0.6 * x[0]), event, censoring)


def crossing(rng: np.random.Generator, rows: int, effect: float) -> World:
    """No hazard is proportional or linear, and a corner of the features drops out of B."""
    x = rng.normal(size=(5, rows))
    frail = (x[0] > 0) & (x[1] > 0)
    event = np.exp(1 - 1.2 * frail - 0.3 * x[2] ** 2 + effect * _ARM + (0.6 + 0.6 * (x[3] > 0)) * rng.normal(size=rows))
    censoring = np.exp(1.6 - 1.2 * frail * _ARM - 0.3 * np.abs(x[2]) + rng.normal(size=rows))
    return World(x, expit(0.5 * x[1] - 0.5 * x[2]), event, censoring)


def competing(rng: np.random.Generator, rows: int, effect: float) -> World:
    world = proportional(rng, rows, effect)
    other = rng.exponential(size=rows) / np.exp(-1.8 + 0.5 * world.x[0] + 0.5 * world.x[2])
    return world._replace(competing=np.array([other, other]))


def visits(rng: np.random.Generator, rows: int, effect: float) -> World:
    """An event is found only at the next of four visits."""
    world = proportional(rng, rows, effect)
    return world._replace(event=np.ceil(2 * world.event) / 2)


def rare(rng: np.random.Generator, rows: int, effect: float) -> World:
    world = proportional(rng, rows, effect)
    return world._replace(event=25 * world.event)


def late_entry(rng: np.random.Generator, rows: int, effect: float) -> World:
    """The study closes before the last tenth reach the horizon, and their events come later than the others'."""
    world = proportional(rng, rows, effect)
    entry = rng.uniform(0, 10, rows)
    event = np.where((entry > 9) & (world.event > 11 - entry), np.minimum(world.event, 1.99), world.event)
    return World(np.vstack([world.x, entry]), world.chance, event, np.minimum(world.censoring, 11 - entry))


def cui(rng: np.random.Generator, rows: int, effect: float) -> World:
    """After the third setting of Cui, Kosorok, Sverdrup, Wager and Zhu (2023), with B's dropout raised."""
    x = rng.random((5, rows))
    gain = 2 * effect * np.sqrt(x[0]) * _ARM
    event = rng.poisson(x[1] ** 2 + x[2] + 6 + gain) * 2 / 7
    censoring = rng.poisson(12 + np.log1p(np.exp(x[2])) - (2 + 3 * (1 - x[2])) * _ARM) * 2 / 7
    return World(x, (1 + 20 * x[0] * (1 - x[0]) ** 3) / 4, event, censoring)


@dataclass(frozen=True)
class CensoredDesign:
    draw: Callable[[np.random.Generator, int, float], World]
    effect: float
    measure: str = "survival"
    rows: int = 1500
    horizon: float = 2.0

    def table(self, seed: int, effect: float) -> pd.DataFrame:
        """Its columns that start with "true_" are for judging alone."""
        rng = np.random.default_rng(seed)
        world = self.draw(rng, self.rows, effect)
        arm = 1 * (rng.random(self.rows) < world.chance)
        other = np.full(world.event.shape, np.inf) if world.competing is None else world.competing
        times = np.array([world.event, other, world.censoring])[:, arm, np.arange(self.rows)]
        outcomes = self._outcomes(world)
        columns = {"action": np.array(["A", "B"])[arm], "time": times.min(axis=0), "status": (times.argmin(0) + 1) % 3}
        return pd.DataFrame(world.x.T).add_prefix("x").assign(**columns, true_a=outcomes[0], true_b=outcomes[1])

    @property
    def options(self) -> dict[str, Any]:
        roles = {"action": "action", "outcome": "time", "event": "status", "success": 1, "ignore": "true_*"}
        return roles | {"horizon": self.horizon, "measure": self.measure}

    @cache  # noqa: B019  The designs live as long as the process.
    def truth(self) -> dict[str, float]:
        """The value and the gain of B for all, and its average effect."""
        world = self.draw(np.random.default_rng(10**6), 10**6, self.effect)
        under_a, under_b = self._outcomes(world)
        effect = under_b - under_a
        return {"value": under_b.mean(), "gain": np.mean(effect * (1 - world.chance)), "effect": effect.mean()}

    def _outcomes(self, world: World) -> np.ndarray:
        event = (
            world.event if world.competing is None else np.where(world.event <= world.competing, world.event, np.inf)
        )
        return 1.0 * (event > self.horizon) if self.measure == "survival" else np.minimum(event, self.horizon)


CENSORED_DESIGNS = {
    "Proportional hazards": CensoredDesign(proportional, 0.3),
    "The same, restricted mean": CensoredDesign(proportional, 0.3, "time"),
    "Crossing hazards": CensoredDesign(crossing, 0.2),
    "Competing events": CensoredDesign(competing, 0.3),
    "Events found at visits": CensoredDesign(visits, 0.3, "time"),
    "Rare events": CensoredDesign(rare, 0.8),
    "Late entry": CensoredDesign(late_entry, 0.9),
    "Cui et al., whole times": CensoredDesign(cui, 0.4),
}
