"""Logs whose structure invites a wrong verdict: groups, repeated people, waiting, and columns with two readings.

Each is drawn with its true gain for the policy in the column `rule`, or else for B for all.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit


class Drawn(NamedTuple):
    table: pd.DataFrame
    gain: float
    items: pd.DataFrame | None = None


@dataclass(frozen=True)
class Structure:
    draw: Callable[[np.random.Generator], Drawn]
    options: dict[str, Any] = field(default_factory=dict)  # Of `read_log`.
    learns: bool = False  # Whether the question is `learn`, for which no policy has any gain.


def _labels(treated: np.ndarray) -> np.ndarray:
    return np.where(treated, "B", "A")


def _long(steps: list[dict[str, Any]]) -> pd.DataFrame:
    """From each step's columns, which have an entry for every user. `seen` marks those who have a row."""
    tables = [pd.DataFrame(one).assign(week=week).rename_axis("user").reset_index() for week, one in enumerate(steps)]
    table = pd.concat(tables, ignore_index=True)
    return table[table.pop("seen")] if "seen" in table else table


def lopsided_pairs(rng: np.random.Generator, *, varying: bool = False, users: int = 1000) -> Drawn:
    """Most users got B twice, so the few who got both actions have another practice than the log."""
    hidden = np.repeat(rng.normal(size=users), 2)
    x1, x2 = rng.normal(size=(2, 2 * users))
    treated = rng.random(2 * users) < expit(2.2 + 1.2 * hidden + 0.3 * x1 * varying)
    effect = 1 + 0.5 * x2 * varying
    outcome = rng.normal(x1 + effect * treated + hidden * varying, 0.7)
    rule = x2 < 0.52
    columns = {"x1": x1, "x2": x2, "action": _labels(treated), "outcome": outcome, "rule": _labels(rule)}
    return Drawn(pd.DataFrame({"user": np.arange(2 * users) // 2, **columns}), np.mean((1.0 * rule - treated) * effect))


def one_outcome_for_all_visits(rng: np.random.Generator) -> Drawn:
    treated = rng.random((4, 1000)) < expit(rng.normal(size=1000))
    stroke = rng.random(1000) < 0.5 - 0.1 * treated.sum(axis=0)
    steps = [{"x": rng.normal(size=1000), "action": _labels(one), "outcome": 1 - stroke} for one in treated]
    return Drawn(_long(steps).drop(columns="week"), 0.4 * (1 - treated.mean()))


def visits_without_id(rng: np.random.Generator, *, counted: bool = False, pressure: bool = False) -> Drawn:
    """Each patient keeps one drug, and a weight that hardly any other has."""
    weight = rng.normal(80, 15, 600).round(2)
    patients = pd.DataFrame({"weight": weight, "age": rng.integers(30, 85, 600), "visits": rng.integers(1, 4, 600)})
    patients["action"] = _labels(rng.random(600) < expit((weight - 80) / 30))
    patients["outcome"] = rng.normal(weight / 15)
    if counted:
        return Drawn(patients, 0.0)
    table = patients.loc[patients.index.repeat(patients.pop("visits"))]
    table = table.assign(outcome=rng.normal(table.outcome, 0.5))
    return Drawn(table.assign(pressure=rng.normal(130, 15, len(table))) if pressure else table, 0.0)


def earnings_with_zeros(rng: np.random.Generator) -> Drawn:
    earnings = (rng.random(1500) < 0.6) * rng.lognormal(9, 0.8, 1500).round()
    treated = rng.random(1500) < np.where(earnings == 0, 0.85, 0.25)
    outcome = rng.normal(earnings / 10_000 - (earnings == 0))
    table = pd.DataFrame({"earnings": earnings, "x": rng.normal(size=1500), "action": _labels(treated)})
    return Drawn(table.assign(outcome=outcome), 0.0)


def carry_over(rng: np.random.Generator) -> Drawn:
    """An offer adds 0.3 now, and takes 0.5 next week."""
    treated = rng.random((8, 400)) < 0.5
    outcome = rng.normal(0.3 * treated - 0.5 * np.vstack([np.zeros(400), treated[:-1]]) + 0.5 * rng.normal(size=400))
    steps = [
        {"x": rng.normal(size=400), "action": _labels(a), "outcome": y} for a, y in zip(treated, outcome, strict=True)
    ]
    return Drawn(_long(steps), 0.15 - 0.25 * 7 / 8)


def fatigue(rng: np.random.Generator, users: int = 1000) -> Drawn:
    keen = rng.normal(size=users)
    tired = np.zeros(users)
    steps = []
    for _ in range(12):
        sent = rng.random(users) < 0.5
        bought = rng.random(users) < 0.3 + 0.04 * np.tanh(keen) + 0.06 * sent - 0.05 * tired
        steps.append({"keen": keen, "tired": tired, "action": _labels(sent), "outcome": 1 * bought})
        tired = 0.75 * tired + sent
    return Drawn(_long(steps), -0.038)


def unsubscribing(rng: np.random.Generator, users: int = 1000) -> Drawn:
    """A message adds 0.06 to buying, and 0.10 to leaving. The gain is in purchases for each customer."""
    keen = rng.normal(size=users)
    seen = np.ones(users, bool)
    steps = []
    for _ in range(12):
        sent = rng.random(users) < 0.5
        bought = rng.random(users) < 0.3 + 0.06 * sent
        steps.append({"keen": keen, "action": _labels(sent), "outcome": 1 * bought, "seen": seen})
        seen = seen & (rng.random(users) > 0.1 * sent)
    return Drawn(_long(steps), 0.36 * (1 - 0.9**12) / 0.1 - 0.33 * (1 - 0.95**12) / 0.05)


def drug_after_pain(rng: np.random.Generator) -> Drawn:
    """An inert drug follows a painful visit. The outcome is comfort."""
    own = rng.normal(size=500)
    comfort = rng.normal(own)
    steps = []
    for _ in range(5):
        treated = rng.random(500) < expit(-comfort)
        comfort = rng.normal(own)
        steps.append({"x": rng.normal(size=500), "action": _labels(treated), "outcome": comfort})
    return Drawn(_long(steps), 0.0)


def clean_panel(rng: np.random.Generator) -> Drawn:
    """Nothing carries over. The panel's other traits are drawn at random."""
    users, weeks = ((1000, 2), (500, 4), (300, 8), (100, 20))[rng.integers(4)]
    pull, trend, leaving, stickiness, is_binary, has_counts = rng.integers(2, size=6)
    own, age = rng.normal(size=(2, users))
    x, treated, offers, outcome = rng.normal(size=users), np.zeros(users), np.zeros(users), np.zeros(users)
    seen = np.ones(users, bool)
    steps = []
    for week in range(weeks):
        x = 0.6 * x + 0.3 * own + rng.normal(size=users)
        season = trend * np.sin(week)
        chance = expit(0.8 * pull * own + 0.5 * x + 0.3 * age + 0.5 * season + stickiness * (treated - 0.5))
        features = {"x": x, "age": age} | ({"offers": offers} if has_counts else {})
        treated = rng.random(users) < chance
        index = own + 0.5 * x + 0.3 * x**2 + np.tanh(age) + season
        means = [expit(index + 0.5 * one) if is_binary else index + 0.3 * one for one in (treated, 1)]
        outcome = 1.0 * (rng.random(users) < means[0]) if is_binary else rng.normal(means[0])
        steps.append(
            {**features, "action": _labels(treated), "outcome": outcome, "seen": seen, "gain": means[1] - means[0]}
        )
        seen = seen & (rng.random(users) > leaving * 0.2 * expit(age + own))
        offers = offers + treated
    table = _long(steps)
    return Drawn(table.drop(columns="gain"), table.gain.mean())


def _cohort(rng: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    x = rng.normal(size=rows)
    event_time, lost = rng.exponential(600 * np.exp(-0.4 * x)), rng.uniform(400, 1500, rows)
    return x, np.minimum(event_time, lost).round(1) + 0.1, 1 * (event_time < lost)


def spells(rng: np.random.Generator) -> Drawn:
    """Start and stop rows, every 60 days under B and every 180 under A."""
    x, days, died = _cohort(rng, 600)
    treated = rng.random(600) < 0.5
    length = np.where(treated, 60, 180)
    user = np.repeat(np.arange(600), np.ceil(days / length).astype(int))
    start = (np.arange(len(user)) - np.searchsorted(user, user)) * length[user]
    stop = np.minimum(start + length[user], days[user])
    columns = {"start": start, "outcome": stop, "died": died[user] * (stop == days[user])}
    return Drawn(pd.DataFrame({"user": user, "x": x[user], "action": _labels(treated[user]), **columns}), 0.0)


def waiting_for_treatment(rng: np.random.Generator, *, with_day: bool = False, rows: int = 1500) -> Drawn:
    """Half of the cases wait from 60 to 180 days for B, and get it only if they are alive by then."""
    x, days, died = _cohort(rng, rows)
    wait = rng.uniform(60, 180, rows).round()
    treated = (rng.random(rows) < 0.5) & (wait < days)
    table = pd.DataFrame({"x": x, "action": _labels(treated), "outcome": days, "died": died})
    return Drawn(table.assign(operated=np.where(treated, wait, np.nan)) if with_day else table, 0.0)


def hastened_conversions(rng: np.random.Generator) -> Drawn:
    day = rng.uniform(0, 28, 20_000)
    treated = rng.random(20_000) < 0.5
    arrived = (rng.random(20_000) < 0.15) & (day + rng.exponential(np.where(treated, 2, 7)) < 28)
    columns = {"day": day.astype(int), "x": rng.normal(size=20_000), "action": _labels(treated), "outcome": 1 * arrived}
    return Drawn(pd.DataFrame(columns), 0.0)


def uptake_among_features(rng: np.random.Generator) -> Drawn:
    """An offer helps those who take it up, and the frailest do not."""
    frail, offered = rng.random(4000) < 0.2, rng.random(4000) < 0.5
    taken = offered & ~frail
    columns = {"x": rng.normal(size=4000), "taken": 1 * taken, "action": _labels(offered)}
    return Drawn(pd.DataFrame(columns).assign(outcome=rng.normal(0.2 * taken - 1.5 * frail)), 0.08)


def uneven_strata(rng: np.random.Generator, *, matters: float = 0.5) -> Drawn:
    stratum = rng.random(3000) < 0.5
    treated = rng.random(3000) < np.where(stratum, 0.7, 0.3)
    columns = {"x": rng.normal(size=3000), "stratum": np.where(stratum, "north", "south"), "action": _labels(treated)}
    return Drawn(pd.DataFrame(columns).assign(outcome=rng.normal(matters * stratum)), 0.0)


def unread_follow_up(rng: np.random.Generator) -> Drawn:
    """B loses its cases sooner, so fewer of its deaths are seen."""
    x, days, died = _cohort(rng, 1500)
    treated = rng.random(1500) < 0.5
    lost = np.where(treated, rng.exponential(300, 1500), np.inf)
    columns = {
        "x": x,
        "action": _labels(treated),
        "days": np.minimum(days, lost).round(1),
        "died": died * (days < lost),
    }
    return Drawn(pd.DataFrame(columns), 0.0)


def lifetime_rates(rng: np.random.Generator) -> Drawn:
    """Identical items, whose lifetime rate has this log as a tenth of it."""
    item = rng.integers(1000, size=20_000)
    clicked = 1 * (rng.random(20_000) < 0.1)
    shown = np.bincount(item, minlength=1000)
    lifetime = (np.bincount(item, clicked, 1000) + rng.binomial(180, 0.1, 1000)) / (shown + 180)
    items = pd.DataFrame({"action": np.arange(1000), "popularity": lifetime, "size": rng.normal(size=1000)})
    return Drawn(pd.DataFrame({"x": rng.normal(size=20_000), "action": item, "outcome": clicked}), 0.0, items)


_PANEL = {"cluster": "user", "time": "week"}
_SURVIVAL = {"event": "died", "horizon": 365}
STRUCTURES = {
    "Most users got one action": Structure(lopsided_pairs, {"cluster": "user", "ignore": "rule"}),
    "The same, with effects that vary": Structure(
        partial(lopsided_pairs, varying=True), {"cluster": "user", "ignore": "rule"}
    ),
    "One outcome on all of a patient's visits": Structure(one_outcome_for_all_visits, {"cluster": "user"}),
    "Visits without an ID": Structure(visits_without_id),
    "The same, with a feature that changes": Structure(partial(visits_without_id, pressure=True)),
    "The same, as counts": Structure(partial(visits_without_id, counted=True), {"count": "visits"}),
    "Earnings with many zeros": Structure(earnings_with_zeros),
    "Carry-over": Structure(carry_over, _PANEL),
    "Carry-over, with no option given": Structure(carry_over),
    "Fatigue, as a feature": Structure(fatigue, _PANEL | {"propensity": 0.5}),
    "Messages make people leave": Structure(unsubscribing, _PANEL | {"propensity": 0.5}),
    "A drug follows a painful visit": Structure(drug_after_pain, _PANEL),
    "Spells": Structure(spells, _SURVIVAL | {"cluster": "user"}),
    "Immortal time": Structure(waiting_for_treatment, _SURVIVAL),
    "Immortal time, with the day of treatment": Structure(
        partial(waiting_for_treatment, with_day=True, rows=400), _SURVIVAL | {"features": "x"}
    ),
    "Outcomes that have not arrived": Structure(hastened_conversions, {"time": "day", "propensity": 0.5}),
    "Uptake among a trial's features": Structure(uptake_among_features, {"randomised": True}),
    "Strata with other chances than declared": Structure(uneven_strata, {"propensity": 0.5, "randomised": True}),
    "The same, where the strata do not matter": Structure(
        partial(uneven_strata, matters=0), {"propensity": 0.5, "randomised": True}
    ),
    "A follow-up without --event": Structure(unread_follow_up, {"outcome": "died", "minimize": True}),
    "Lifetime rates of items": Structure(lifetime_rates, {"propensity": 0.001}, learns=True),
    "Clean panels": Structure(clean_panel, _PANEL),
}
