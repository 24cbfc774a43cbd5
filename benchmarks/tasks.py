"""The logs with a known truth on which learners are compared."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

SUITE_TASKS = ("icu", "mailing", "optdigits", "pendigits", "statlog", "warfarin")
_CLASS_COLUMNS = {"DNA": "Class", "LetterRecognition": "lettr", "Vehicle": "Class"}


class Draw(NamedTuple):
    """No learner sees the truth."""

    train: pd.DataFrame  # The features, `action`, `outcome` and, where it is known, `propensity`.
    test: pd.DataFrame
    truth: pd.DataFrame  # Of the test rows: each action's mean outcome.

    @classmethod
    def of(cls, table: pd.DataFrame, truth: pd.DataFrame, tested: np.ndarray) -> "Draw":
        return cls(table[~tested], table[tested], truth[tested].rename(columns=str))

    def share_of_gain(self, chosen: np.ndarray) -> float:
        def value(actions: np.ndarray) -> float:
            columns = self.truth.columns.get_indexer(list(map(str, actions)))
            return self.truth.to_numpy()[np.arange(len(self.truth)), columns].mean()

        logged = value(self.test.action.to_numpy())
        return float((value(chosen) - logged) / (self.truth.max(axis=1).mean() - logged))

    def root_pehe(self, effects: np.ndarray) -> float:
        """Of the second action's effects against the first."""
        return float(np.sqrt(np.mean((effects - self.truth["1"] + self.truth["0"]) ** 2)))


class Task(NamedTuple):
    draws: list[Callable[[], Draw]]
    tuning_draws: int = 1  # A peer gets the setting that does best on the truth of this many.


def suite_draw(path: Path) -> Draw:
    table = pd.read_parquet(path)
    truth = table.filter(like="truth:")
    named = truth.rename(columns=lambda name: name.removeprefix("truth:"))
    return Draw.of(table.drop(columns=[*truth, "split"]), named, table.split == "test")


def small_draw(path: Path, seed: int) -> Draw:
    whole = suite_draw(path)
    return whole._replace(train=whole.train.sample(600, random_state=seed))


def realcause_draw(data: Path, realisation: int, constant: bool = False) -> Draw:
    """With `constant`, the cases and their actions stay, and all have the same effect."""
    from lightgbm import LGBMRegressor

    table = pd.read_parquet(data / "realcause" / "cps.parquet", filters=[("realisation", "==", realisation)])
    features = table.drop(columns=["t", "y", "ite", "realisation", "split"])
    if constant:
        trees = LGBMRegressor(learning_rate=0.05, num_leaves=8, verbose=-1, n_jobs=1)
        untreated = trees.fit(features[table.t == 0], table.y[table.t == 0]).predict(features)
        table = table.assign(ite=1000.0, y=np.random.default_rng(realisation).normal(untreated + 1000 * table.t, 6500))
    truth = pd.DataFrame({0: 0.0, 1: table.ite})  # Only the difference is known.
    return Draw.of(features.assign(action=table.t.astype(int), outcome=table.y), truth, table.split == "test")


def acic_draw(folder: Path, number: int) -> Draw:
    features, drawn = pd.read_csv(folder / "x.csv"), pd.read_csv(folder / f"zymu_{number}.csv")
    table = features.assign(action=drawn.z, outcome=drawn.y1.where(drawn.z == 1, drawn.y0))
    truth = drawn[["mu0", "mu1"]].set_axis([0, 1], axis=1)
    return Draw.of(table, truth, np.random.default_rng(number).random(len(table)) < 0.3)


def classification_draw(folder: Path, name: str, seed: int) -> Draw:
    """The outcome is 1 for the right class (Dudík, Langford and Li 2011).

    Half of the logger's choices are uniform. The others are those of a classifier fitted on a tenth of the rows, which
    are then left out.
    """
    import rdata
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import scale

    table = rdata.read_rda(folder / f"{name}.rda", default_encoding="ascii")[name]
    table = table.rename(columns=str).sample(frac=1, random_state=seed, ignore_index=True)
    label = table.pop(_CLASS_COLUMNS[name]).astype(str)
    features, classes, used = table.astype(float), np.unique(label), len(table) // 10
    x, rng = scale(features), np.random.default_rng(seed)
    favoured = LogisticRegression(max_iter=1000).fit(x[:used], label[:used]).predict(x)
    action = np.where(rng.random(len(x)) < 0.5, favoured, rng.choice(classes, len(x)))
    propensity = 0.5 / len(classes) + 0.5 * (action == favoured)
    logged = features.assign(action=action, outcome=1.0 * (action == label), propensity=propensity)
    return Draw.of(logged[used:], pd.get_dummies(label, dtype=float)[used:], rng.random(len(x) - used) < 0.3)


def suite_tasks(suite: Path) -> dict[str, Task]:
    return {name: Task([partial(suite_draw, path) for path in _draws_of(suite, name)]) for name in SUITE_TASKS}


def wide_tasks(wide: Path) -> dict[str, Task]:
    """A peer gets its one best setting for each kind."""
    draws = {kind: [partial(suite_draw, path) for path in _draws_of(wide, kind)] for kind in ("guess", "treat")}
    return {kind: Task(some, len(some)) for kind, some in draws.items()}


def small_tasks(suite: Path) -> dict[str, Task]:
    """One sample is too noisy to tune on. `mailing` is left out, since 600 rows hold too few of its rare outcome."""
    return {
        name: Task([partial(small_draw, path, seed) for seed in (0, 77, 1, 2) for path in _draws_of(suite, name)], 6)
        for name in SUITE_TASKS
        if name != "mailing"
    }


def realcause_tasks(data: Path) -> dict[str, Task]:
    return {
        name: Task([partial(realcause_draw, data, realisation, constant) for realisation in range(3)])
        for name, constant in (("RealCause", False), ("With a constant effect", True))
    }


def acic_tasks(folder: Path) -> dict[str, Task]:
    """Each draw is another of the competition's designs, so a peer is tuned on all."""
    return {"ACIC 2016": Task([partial(acic_draw, folder, number) for number in range(1, 11)], 10)}


def classification_tasks(folder: Path) -> dict[str, Task]:
    return {
        name: Task([partial(classification_draw, folder, name, seed) for seed in range(3)]) for name in _CLASS_COLUMNS
    }


def _draws_of(suite: Path, name: str) -> list[Path]:
    return sorted(suite.glob(f"{name}-*.parquet"))
