"""Cohorts with late entry, spells or late treatment, and trials in which people do not comply."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

HORIZON, GRACE = 365, 180
FOLLOW_UP = {"action": "action", "outcome": "time", "event": "died", "horizon": HORIZON}
OFFERS = {"instrument": "offer", "action": "took", "outcome": "y"}


@dataclass(frozen=True)
class Cohort:
    """`draw` takes a generator, a number of cases, the treatment's hazard ratio, and a strategy or None.

    It gives the true times of the event, and the table that would be logged.
    """

    draw: Callable[[np.random.Generator, int, float, bool | None], tuple[np.ndarray, pd.DataFrame]]
    options: dict[str, Any]
    cases: int = 2000

    def table(self, seed: int, hazard_ratio: float, cases: int | None = None) -> pd.DataFrame:
        return self.draw(np.random.default_rng([seed, 30]), cases or self.cases, hazard_ratio, None)[1]

    def event_times(self, hazard_ratio: float, treats: bool | None) -> np.ndarray:
        return self.draw(np.random.default_rng(0), 1_000_000, hazard_ratio, treats)[0]


def _logged(
    rng: np.random.Generator, x: np.ndarray, treated: np.ndarray, time: np.ndarray, lost: Any = np.inf
) -> pd.DataFrame:
    end = np.minimum(rng.uniform(400, 1500, len(x)), lost)
    columns = {"x": x, "idle": rng.normal(size=len(x)), "action": np.where(treated, "B", "A")}
    return pd.DataFrame(columns | {"time": np.minimum(time, end), "died": 1 * (time <= end)})


def late_entry(*, confounding: float, at_start: float) -> Callable[..., Any]:
    """Cases enter later under B. With confounding, the frail also get B less, enter later and drop out more."""

    def draw(rng: np.random.Generator, cases: int, hazard_ratio: float, treats: bool | None) -> Any:
        x = rng.normal(size=cases)
        treated = rng.random(cases) < (expit(-confounding * x) if treats is None else treats)
        time = rng.exponential(600 * np.exp(-(0.4 + confounding / 2) * x) / hazard_ratio**treated)
        entry = rng.exponential(np.where(treated, 120, 30) * np.exp(confounding * x / 2)) * (
            rng.random(cases) > at_start
        )
        lost = entry + rng.exponential(900 * np.exp(-x / 2)) if confounding else np.inf
        return time, _logged(rng, x, treated, time, lost).assign(entry=entry).query("time > entry")

    return draw


def late_treatment(*, confounding: float) -> Callable[..., Any]:
    """Some wait for B, and get it if they last. With confounding, the frail wait less often, some wait beyond the grace
    period, and many drop out.
    """

    def draw(rng: np.random.Generator, cases: int, hazard_ratio: float, treats: bool | None) -> Any:
        x = rng.normal(size=cases)

        def waits() -> np.ndarray:
            wait = rng.uniform(0, 240, cases) if confounding else rng.uniform(60, GRACE, cases)
            return np.where(rng.random(cases) < expit(confounding * (0.5 - x)), wait, np.inf)

        wait = waits()
        while treats is not None and np.mean(strays := (wait <= GRACE) != treats) > 1e-3:
            wait = np.where(strays, waits(), wait)
        untreated = rng.exponential(600 * np.exp(-(0.4 + confounding / 2) * x))
        time = np.minimum(untreated, wait) + (untreated - np.minimum(untreated, wait)) / hazard_ratio
        table = _logged(rng, x, wait < 0, time, rng.exponential(900 * np.exp(-x / 2)) if confounding else np.inf)
        got = wait <= table.time
        return time, table.assign(action=np.where(got, "B", "A"), operated=np.where(got, wait, np.nan))

    return draw


def in_spells(table: pd.DataFrame, length: float = 200) -> pd.DataFrame:
    """Each case's follow-up, cut at every multiple of that length."""
    first, last = (table.entry // length).astype(int), np.ceil(table.time / length).astype(int) - 1
    rows = table.assign(id=np.arange(len(table))).loc[table.index.repeat(last - first + 1)]
    start = length * (first[rows.index] + rows.groupby("id").cumcount()).to_numpy()
    stop = np.minimum(start + length, rows.time)
    return rows.assign(entry=np.maximum(start, rows.entry), died=rows.died * (stop == rows.time), time=stop)


def changing_spells(rng: np.random.Generator, cases: int, hazard_ratio: float, treats: bool | None) -> Any:
    """At each of three visits, the frailer get B more often."""
    x, time, rows = rng.normal(size=cases), np.full(cases, np.inf), []
    for start in (0, 125, 250):
        treated = rng.random(cases) < (expit(x / 2) if treats is None else treats)
        event = start + rng.exponential(600 * np.exp(-0.5 * x) / hazard_ratio**treated)
        spell = {"id": np.arange(cases), "x": x, "action": np.where(treated, "B", "A"), "entry": start}
        ending = {"time": np.minimum(event, start + 125), "died": 1 * (event <= start + 125)}
        rows.append(pd.DataFrame(spell | ending)[np.isinf(time)])
        time = np.where(np.isinf(time) & (event <= start + 125), event, time)
        x = rng.normal(0.7 * x, 0.7)
    return time, pd.concat(rows)


def _entry_in_spells(*arguments: Any) -> Any:
    time, table = late_entry(confounding=0, at_start=0.2)(*arguments)
    return time, in_spells(table[:20_000])


ENTRY, WAITS = FOLLOW_UP | {"entry": "entry"}, FOLLOW_UP | {"treated_at": "operated", "grace": GRACE}
COHORTS = {
    "Late entry": Cohort(late_entry(confounding=0, at_start=0.2), ENTRY),
    "Late entry, confounded": Cohort(late_entry(confounding=0.8, at_start=0.1), ENTRY),
    "Spells": Cohort(_entry_in_spells, ENTRY | {"unit": "id"}),
    "Spells whose action changes": Cohort(changing_spells, ENTRY | {"unit": "id"}),
    "Late treatment": Cohort(late_treatment(confounding=0), WAITS),
    "Late treatment, confounded": Cohort(late_treatment(confounding=0.8), WAITS),
}


@dataclass(frozen=True)
class Encouragement:
    """Keener people take the treatment more, fare better anyway, and gain more from it."""

    strength: float  # What the offer adds to the log odds of taking it.
    confounding: float = 0.0  # Of the offer, by the first feature.
    is_binary: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    cases: int = 2000

    def people(self, seed: int, effect: float, cases: int | None = None) -> pd.DataFrame:
        """With the columns that start with `true_`, for judging alone."""
        rng, cases = np.random.default_rng([seed, 21]), cases or self.cases
        x, idle, keen = rng.normal(size=(3, cases))
        offer = 1 * (rng.random(cases) < expit(self.confounding * x))
        urge = keen + 0.5 * x - 1.5 + rng.logistic(size=cases)
        takes = np.array([urge > 0, urge + self.strength > 0])
        outcomes = np.array([0, effect])[:, None] * (1 + 0.5 * keen) + x + keen + rng.normal(size=cases)
        outcomes = 1.0 * (outcomes > 1) if self.is_binary else outcomes
        rows, gain = np.arange(cases), outcomes[1] - outcomes[0]
        took = 1 * takes[offer, rows]
        truth = {"true_gain": gain, "true_complier": takes[1] & ~takes[0]}
        return pd.DataFrame({"x": x, "idle": idle, "offer": offer, "took": took, "y": outcomes[took, rows], **truth})

    def table(self, seed: int, effect: float, cases: int | None = None) -> pd.DataFrame:
        return self.people(seed, effect, cases).filter(regex="^(?!true_)")


ENCOURAGEMENTS = {
    "A strong instrument": Encouragement(3, options={"propensity": 0.5}),
    "Random only given a feature": Encouragement(3, confounding=0.8),
    "A yes/no outcome": Encouragement(3, is_binary=True, options={"randomised": True}),
    "A weak instrument": Encouragement(0.35, options={"propensity": 0.5}),
}
