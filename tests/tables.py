"""Small logs whose answers are known by hand."""

import numpy as np
import pandas as pd

import logged_bandits as lb

ROLES = ("--action", "action", "--outcome", "y")


def table_t():
    """Always-A and always-B are worth 0.5; A where x = 0 and B where x = 1 is worth 1."""
    i = np.arange(400)
    x = i // 2 % 2
    return pd.DataFrame({"x": x, "z": i % 7, "action": np.where(i % 2, "B", "A"), "p": 0.5, "y": 1 * (x == i % 2)})


def table_h(repeats=100):
    rows = [("A", 0.5, 1), ("B", 0.5, 0), ("A", 0.25, 0), ("B", 0.75, 1)]
    return pd.DataFrame(rows * repeats, columns=["action", "p", "y"])


def noisy_t(seed=0):
    table = table_t()
    return table.assign(y=table.y + np.random.default_rng(seed).normal(size=len(table)))


def log_of(source, **options):
    return lb.read_log(source, **{"action": "action", "outcome": "y", "propensity": "p", **options})


def always(log, label, **options):
    return lb.evaluate(log, {"only": lb.Always(label)}, **{"effort": "quick", **options}).policies[0]


def codes(result):
    return [notice.code for notice in result.warnings]


def message(result, code):
    return " ".join(notice.message for notice in result.warnings if notice.code == code)
