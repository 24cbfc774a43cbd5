"""Logs of doses whose truth is known."""

import numpy as np
import pandas as pd

import logged_bandits as lb


def mean_outcome(x, dose):
    """The best dose is 0.35 where x is 0, and 0.65 where it is 1."""
    return 2 * x - 8 * (dose - 0.35 - 0.3 * x) ** 2


def density(x, dose):
    """On [0, 1]. Cases with x = 1 get more."""
    return 1 + 0.8 * (2 * x - 1) * (2 * dose - 1)


def tilted(rows=2000, seed=0, noise=0.5):
    rng = np.random.default_rng(seed)
    x = rng.integers(2, size=rows)
    steps = np.linspace(0, 1, 2001)
    dose = np.interp(rng.random(rows), steps + 0.8 * (steps**2 - steps), steps)
    dose = np.where(x, dose, 1 - dose)
    y = rng.normal(mean_outcome(x, dose), noise)
    return pd.DataFrame({"x": x, "z": rng.normal(size=rows).round(3), "dose": dose, "y": y})


def around(x, centre, bandwidth):
    """The true mean outcome of each case, at a dose drawn evenly from the part of the window that is in [0, 1]."""
    start, end = np.maximum(centre - bandwidth, 0), np.minimum(centre + bandwidth, 1)
    return np.mean([mean_outcome(x, start + share * (end - start)) for share in np.arange(0.005, 1, 0.01)], axis=0)


def dose_log(table, **options):
    return lb.read_log(table, **{"action": "dose", "outcome": "y", "dose": True, **options})
