"""Small logs whose answers are known by hand."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import pandas as pd

import logged_bandits as lb
from logged_bandits.io import delimited, partitions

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


def visits(rows=3000, seed=0):
    """A confounded log with a column for every role. `b` adds 1 where x > 0, and takes 1 away elsewhere."""
    rng = np.random.default_rng(seed)
    x, person = rng.normal(size=rows).round(4), rng.integers(rows // 6, size=rows)
    chance = np.where(x > 0.5, 0.7, 0.35)
    b = rng.random(rows) < chance
    return pd.DataFrame(
        {
            "x": x,
            "site": rng.choice(["north", "south", "east"], rows),
            "action": np.where(b, "b", "a"),
            "y": (x + b * np.sign(x) + rng.normal(size=rows) + np.sin(person)).round(4),
            "p": np.where(b, chance, 1 - chance).round(2),
            "rule": np.where(x > 0, "b", "a"),
            "person": np.char.add("p", person.astype(str)),
            "w": rng.integers(1, 4, rows),
            "day": np.arange(rows) // 10,
        }
    )


def flat(content, path=""):
    """A result's content as {path: value}, so that `approx` can compare it."""
    if isinstance(content, dict | list):
        pairs = content.items() if isinstance(content, dict) else enumerate(content)
        return {key: value for name, item in pairs for key, value in flat(item, f"{path}/{name}").items()}
    return {path: content}


@contextmanager
def streaming(batch_rows=400):
    """Every file is large, and comes in many partitions and batches."""
    limits = {"MOST_ROWS_IN_MEMORY": 1, "MOST_TEXT_BYTES_IN_MEMORY": 1, "_PARTITION_ROWS": 900}
    with (
        mock.patch.multiple(partitions, **limits, _BATCH_ROWS=batch_rows),
        mock.patch.object(delimited, "_BLOCK_BYTES", 50 * batch_rows),
    ):
        yield
