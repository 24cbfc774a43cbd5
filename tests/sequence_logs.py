"""Small logs of sequences, and short ways to ask about them."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import logged_bandits as lb
from benchmarks.sequence_designs import ROLES

QUICK = {"effort": "quick", "quiet": True}
LINEAR = QUICK | {"outcome_model": LinearRegression()}
FLAGS = [word for role, name in ROLES.items() for word in (f"--{role}", name)]


def tiring(units=600, steps=3, seed=0):
    """A coin sends. A message earns 1 + x at once, and costs 0.5 at the next step."""
    rng = np.random.default_rng(seed)
    x, sent = rng.normal(size=(units, steps)).round(3), rng.integers(2, size=(units, steps))
    y = rng.normal(sent * (1 + x) - 0.5 * np.pad(sent, ((0, 0), (1, 0)))[:, :-1], 0.5).round(3)
    unit, step = np.indices(x.shape) + 1
    columns = {"unit": unit, "step": step, "x": x, "action": np.array(["wait", "send"])[sent], "y": y}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def read(table, **options):
    return lb.read_log(table, **ROLES | options)


def regime(log, policy, **options):
    return lb.evaluate(log, {"it": policy}, **LINEAR | options).policies[0]


def is_near(estimate, truth, most_error):
    """Sound code misses by 3.5 standard errors once in 2,000 times. The cap keeps a wide interval from passing."""
    return estimate.std_error < most_error and abs(estimate.value - truth) < 3.5 * estimate.std_error
