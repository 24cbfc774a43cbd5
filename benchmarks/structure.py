"""The honesty benchmark's table of logs whose structure invites a wrong verdict."""

import re

import numpy as np
import pandas as pd

import logged_bandits as lb
from benchmarks.running import in_processes, print_table
from benchmarks.structure_designs import STRUCTURES, Drawn

COLUMNS = ("Wrong verdict", "No verdict, or refused", "Covers the gain")


def drawn_log(name: str, seed: int, **changes: object) -> tuple[lb.Log, Drawn]:
    structure = STRUCTURES[name]
    drawn = structure.draw(np.random.default_rng(seed))
    options = {"action": "action", "outcome": "outcome", "items": drawn.items, **structure.options, **changes}
    return lb.read_log(drawn.table, **options), drawn


def trial(name: str, seed: int, effort: str) -> tuple[float, float, float]:
    try:
        log, drawn = drawn_log(name, seed)
    except lb.InputError:
        return False, True, np.nan
    options = {"seed": seed, "effort": effort, "threads": 1, "quiet": True}
    policy = lb.PolicyColumn("rule") if "rule" in drawn.table else lb.Always("B")
    if STRUCTURES[name].learns:
        found = lb.learn_policy(log, method="outcome", **options)
    else:
        found = lb.evaluate(log, {"policy": policy}, **options).policies[0]
    if found.verdict is None:
        return False, True, np.nan
    is_wrong = {"better": drawn.gain <= 0, "worse": drawn.gain >= 0}.get(found.verdict, False)
    return is_wrong, False, found.gain.low <= drawn.gain <= found.gain.high


def print_tables(runs: int, effort: str, workers: int | None, only: str) -> None:
    def row(name: str) -> list[object]:
        trials = in_processes(trial, [(name, seed, effort) for seed in range(runs)], workers)
        return [name, runs, *("" if np.isnan(one) else one for one in pd.DataFrame(trials, dtype=float).mean())]

    print_table(["Design", "Runs", *COLUMNS], map(row, (name for name in STRUCTURES if re.search(only, name))))
