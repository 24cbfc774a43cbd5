"""Small logs of a catalogue, whose truth is known."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

import logged_bandits as lb

ROLES = {"action": "item", "outcome": "y", "propensity": "p", "candidates": "offered"}
FLAGS = [word for role, column in ROLES.items() for word in (f"--{role}", column)]
QUICK = {"effort": "quick", "quiet": True}


class Shop(NamedTuple):
    table: pd.DataFrame
    items: pd.DataFrame
    offered: np.ndarray  # (n, candidates) rows of `items`,
    truth: np.ndarray  # with the mean outcome of each,
    chances: np.ndarray  # and the logger's probability.

    def log(self, **changes):
        return lb.read_log(self.table, **{**ROLES, "items": self.items, **changes})

    @property
    def best(self):
        return self.items.item.to_numpy()[self.offered[np.arange(len(self.table)), self.truth.argmax(axis=1)]]

    def value(self, chosen):
        shown = self.items.item.to_numpy()[self.offered] == np.asarray(chosen)[:, None]
        assert shown.any(axis=1).all()
        return self.truth[shown].mean()

    def gain(self, chosen):
        return self.value(chosen) - np.sum(self.chances * self.truth, axis=1).mean()

    def share(self, chosen):
        """Of the attainable gain."""
        return self.gain(chosen) / self.gain(self.best)


def shop(rows=3000, size=200, candidates=5, seed=0, effect=1.0, on_sale=None):
    """The items are the same for any seed. `x0` sways both the logger and the outcome."""
    world = np.random.default_rng(99)
    v = world.normal(size=(size, 2)).round(3)
    luck = world.normal(0, 0.4, size)
    ids = np.char.add("i", np.arange(size).astype(str))
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2)).round(4)
    offered = rng.random((rows, on_sale or size)).argsort(axis=1)[:, :candidates]
    truth = x[:, :1] + effect * (x[:, 1:] * v[offered, 1] + 0.5 * v[offered, 0] + luck[offered])
    chances = 0.7 * softmax(x[:, :1] * v[offered, 0], axis=1) + 0.3 / candidates
    shown = np.arange(rows), (rng.random((rows, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    table = pd.DataFrame({"x0": x[:, 0], "x1": x[:, 1], "offered": ids[offered].tolist(), "item": ids[offered[shown]]})
    table = table.assign(p=chances[shown], y=rng.normal(truth[shown]).round(4))
    return Shop(table, pd.DataFrame({"item": ids, "v0": v[:, 0], "v1": v[:, 1]}), offered, truth, chances)


def as_events(world):
    """In Vowpal Wabbit's --cb_adf text. The cost is minus the outcome."""
    items = [f"{one.item}|item id={one.item} v0:{one.v0} v1:{one.v1}" for one in world.items.itertuples()]
    events = []
    for row, offered in zip(world.table.itertuples(), world.offered, strict=True):
        label = f"0:{-row.y}:{row.p} "
        lines = [label * (name == row.item) + items[item] for name, item in zip(row.offered, offered, strict=True)]
        events.append("\n".join([f"shared |user x0:{row.x0} x1:{row.x1}", *lines]))
    return "\n\n".join(events) + "\n"


def codes(result):
    return {notice.code for notice in result.warnings}
