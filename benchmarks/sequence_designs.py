"""Simulated logs of sequences, and what any regime is truly worth on them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

ROLES = {"action": "action", "outcome": "y", "unit": "unit", "step": "step"}
Chooser = Callable[[pd.DataFrame], np.ndarray]  # From the rows so far, the action of each unit's latest.


class Run:
    """Some units going through a design. Under a regime, none is lost."""

    def __init__(self, units: int, seed: int, regime: Chooser | None = None, follow: float = 1.0) -> None:
        self.rng, self.units, self.regime, self.follow = np.random.default_rng([seed, 19]), units, regime, follow
        self.rows: list[pd.DataFrame] = []
        self.in_sight = np.ones(units, bool)
        self.returns = np.zeros(units)

    def normal(self, mean: Any = 0.0, spread: float = 1.0) -> np.ndarray:
        return self.rng.normal(mean, spread, self.units)

    def happens(self, chance: Any) -> np.ndarray:
        return self.rng.random(self.units) < chance

    def decide(self, chances: Any, **features: Any) -> np.ndarray:
        """`chances` are those of every action, or of the second of two."""
        if np.ndim(chances) < 2:
            chances = np.broadcast_to(np.column_stack([1 - chances, chances]), (self.units, 2))
        action = (self.rng.random((self.units, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
        columns = {"unit": np.arange(self.units), "step": len(self.rows) + 1, **features}
        self.rows.append(pd.DataFrame(columns | {"action": action, "y": np.nan}))
        followed = self.happens(self.follow)
        if self.regime:
            self.rows[-1]["action"] = action = np.where(followed, self.regime(pd.concat(self.rows)), action)
        self.rows[-1]["p"], self.rows[-1]["logged"] = chances[np.arange(self.units), action], self.in_sight
        return action

    def earn(self, y: np.ndarray, *, seen: Any = 1.0, stays: Any = 1.0) -> None:
        self.returns += y
        is_seen, goes_on = self.happens(seen), self.happens(stays)
        self.rows[-1]["y"] = np.where(is_seen | bool(self.regime), y, np.nan)
        self.in_sight = self.in_sight & is_seen & goes_on


def always(action: int) -> Chooser:
    return lambda rows: np.full(len(_latest(rows)), action)


@dataclass(frozen=True)
class Design:
    story: Callable[[Run], None]
    options: dict[str, Any] = field(default_factory=dict)
    regimes: dict[str, Chooser] = field(default_factory=lambda: {"never": always(0), "always": always(1)})
    follow: float = 1.0
    units: int = 2000

    def table(self, seed: int, units: int | None = None) -> pd.DataFrame:
        """With a column `rule <name>` for each regime."""
        run = Run(units or self.units, seed)
        self.story(run)
        for step, rows in enumerate(run.rows, 1):
            for name, regime in self.regimes.items():
                rows[f"rule {name}"] = regime(pd.concat(run.rows[:step]))
        table = pd.concat(run.rows, ignore_index=True)
        return table[table.pop("logged")].drop(columns=[] if "propensity" in self.options else "p")

    @property
    def roles(self) -> dict[str, Any]:
        return ROLES | {"ignore": "rule *"} | self.options

    def worth(self, regime: Chooser | None, follow: float = 1.0, units: int = 400_000) -> float:
        """None is current practice. Every call has the same draws, so a difference is more exact than a value."""
        run = Run(units, 10**6, regime, follow)
        self.story(run)
        return float(run.returns.mean())


def of_policy(policy: Any) -> Chooser:
    return lambda rows: policy.predict(rows)[rows.step == rows.step.max()]


def loss(run: Run) -> None:
    run.decide(0.5)
    run.earn(first := run.normal(), stays=expit(1.5 + first))
    run.decide(0.5)
    run.earn(run.normal(0.5 * first))


def hernan(run: Run) -> None:
    """Table 20.1 of Hernán and Robins, with noise."""
    first = run.decide(0.5, ill=0)
    ill = run.happens(np.where(first, 0.5, 0.75))
    run.decide(np.where(ill, 0.8, 0.4), ill=1 * ill)
    run.earn(run.normal(84 - 32 * ill - 8 * first, 5))


def zhang(run: Run) -> None:
    x1 = run.normal(450, 150)
    a1 = run.decide(expit(2 - 0.006 * x1), x=x1, can_0=1)
    x2 = run.normal(1.25 * x1, 60)
    a2 = run.decide(np.where(a1, 1, expit(0.8 - 0.004 * x2)), x=x2, can_0=1 - a1)
    regret = np.abs(250 - x1) * (a1 != (x1 < 250)) + (1 - a1) * np.abs(720 - 2 * x2) * (a2 != (x2 < 360))
    run.earn(run.normal(400 + 1.6 * x1 - regret, 60))


def zhao(run: Run) -> None:
    x1, idle = run.normal(45, 15), {"u": run.normal(45, 15), "v": run.normal(45, 15)}
    regret = np.abs(0.6 * x1 - 40) * (run.decide(0.5, x=x1, **idle) != (x1 > 30))
    x2 = run.normal(1.5 * x1, 10)
    regret += np.abs(0.8 * x2 - 60) * (run.decide(0.5, x=x2, **idle) != (x2 > 40))
    x3 = run.normal(0.5 * x2, 10)
    regret += np.abs(1.4 * x3 - 40) * (run.decide(0.5, x=x3, **idle) != (x3 > 40))
    run.earn(20 - regret)


def dropout(run: Run) -> None:
    state = run.normal()
    for _ in range(4):
        action = run.decide(expit(0.8 * state), x=state)
        run.earn(run.normal(-state - 0.2 * action), seen=expit(2.5 - 0.6 * state))
        state = run.normal(0.7 * state - 0.5 * action, 0.6)


def fatigue(run: Run) -> None:
    """The log does not hold how tired a user is."""
    keen, tired = run.normal(), np.zeros(run.units)
    for _ in range(12):
        sent = run.decide(0.5, keen=keen)
        run.earn(1.0 * run.happens(0.3 + 0.04 * np.tanh(keen) + 0.06 * sent - 0.05 * tired))
        tired = 0.75 * tired + sent


RECORDED = {"propensity": "p"}
DESIGNS = {
    "Loss": Design(loss, RECORDED | {"finished": "none"}),
    "Hernán": Design(hernan),
    "Zhang": Design(zhang, {"available_prefix": "can_"}),
    "Zhao": Design(zhao, RECORDED),
    "Dropout": Design(dropout),
    "Fatigue": Design(fatigue, RECORDED, follow=0.25),
}


def _latest(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows.step == rows.step.max()]


BEST: dict[str, Chooser] = {
    "Zhang": lambda rows: (
        1 * (((now := _latest(rows)).x < now.step.map({1: 250, 2: 360})) | (now.can_0 == 0)).to_numpy()
    ),
    "Zhao": lambda rows: 1 * ((now := _latest(rows)).x > now.step.map({1: 30, 2: 40, 3: 40})).to_numpy(),
}


def random_design(seed: int) -> Design:
    """Features that follow earlier actions, and that sway later actions, losses and outcomes."""
    rng = np.random.default_rng([seed, 29])

    def pick(*choices: Any) -> Any:
        return choices[rng.integers(len(choices))]

    steps, width, actions = pick(2, 3, 4, 6), pick(2, 4, 8), pick(2, 2, 3)
    outcome, is_curved, has_losses = pick("each", "final", "yes/no"), pick(False, True), pick(False, True)
    size = pick(0.0, 0.4, -0.4)
    slopes, moves = rng.normal(size=(2, width)) / np.sqrt(width)
    tilt = np.linspace(-0.5, 0.5, actions)

    def story(run: Run) -> None:
        x, total, last = run.rng.normal(size=(run.units, width)), 0.0, 0.0
        for step in range(1, steps + 1):
            severity = x @ slopes + 0.5 * is_curved * (np.abs(x[:, 0]) - 0.8)
            chances = 0.9 * softmax(np.outer(0.8 * severity + last, tilt), axis=1) + 0.1 / actions
            last = tilt[run.decide(chances, **{f"x{j}": column for j, column in enumerate(x.T)})]
            gained = 0.7 * severity + size * last * (1 + x[:, 1])
            total = 0.7 * total + gained
            seen = expit(3 - 0.5 * severity) if has_losses else 1.0
            if outcome == "each":
                run.earn(run.normal(gained), seen=seen)
            elif step == steps:
                run.earn(run.normal(total) if outcome == "final" else 1.0 * run.happens(expit(total)), seen=seen)
            else:
                run.in_sight = run.in_sight & run.happens(seen)
            x = 0.7 * x + size * np.outer(last, moves) + 0.6 * run.rng.normal(size=x.shape)

    def by_threshold(rows: pd.DataFrame) -> np.ndarray:
        return (actions - 1) * (_latest(rows).x1.to_numpy() > -0.5)

    follow = 1.0 if actions**steps <= 16 else 0.4
    return Design(story, pick(RECORDED, {}), {"threshold": by_threshold}, follow, pick(1000, 2000, 4000))


def design_of(name: str, seed: int) -> Design:
    return random_design(seed) if name == "Random" else DESIGNS[name]
