"""Forward testing beside the single split, on trials where the split has a power of about a third."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import logged_bandits as lb
from benchmarks.running import in_processes, print_table

ROWS = 1000
# By name, the number of arms, and what the second arm adds given the features.
TRIALS: dict[str, tuple[int, Callable[[np.ndarray], np.ndarray | float]]] = {
    "No effect": (2, lambda x: 0.0),
    "One effect for all": (2, lambda x: 0.195),
    "An effect that changes sign": (2, lambda x: 0.32 * x[:, 2]),
    "One good arm in four": (4, lambda x: 0.225),
}
TESTS = {"split": {"holdout": 0.3, "refit": True}, "forward": {}}
_ACTG_FEATURES = "age,wtkg,hemo,homo,drugs,karnof,oprior,z30,preanti,race,gender,str2,symptom,cd40,cd80"


def _cases(name: str, rng: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Features, and each arm's expected outcome."""
    arms, effect = TRIALS[name]
    x = rng.normal(size=(rows, 5))
    means = np.repeat((x[:, 0] + 0.5 * x[:, 1])[:, None], arms, axis=1)
    means[:, 1] += effect(x)
    return x, means


def trial(name: str, draw: int, seeds: int, effort: str) -> list[dict[str, object]]:
    """One log, under each test and seed."""
    rng = np.random.default_rng([draw, 14])
    x, means = _cases(name, rng, ROWS)
    arms = means.shape[1]
    action = rng.integers(arms, size=ROWS)
    log = lb.Log.from_arrays(x, action, rng.normal(means[np.arange(ROWS), action]), 1 / arms, randomised=True)
    new_x, new_means = _cases(name, rng, 5000)
    advantage = new_means - new_means.mean(axis=1, keepdims=True)
    found = []
    for test, options in TESTS.items():
        for seed in range(seeds):
            result = lb.learn_policy(log, seed=seed, effort=effort, threads=1, quiet=True, **options)
            true_gain = np.sum(result.policy.probabilities(new_x) * advantage, axis=1).mean()
            holds = result.gain.low <= true_gain
            found.append({"draw": draw, "test": test, "better": result.verdict == "better", "holds": holds})
    return found


def print_tables(runs: int, effort: str, workers: int | None, data: Path | None) -> None:
    def row(name: str) -> list[object]:
        logs, seeds = (5 * runs, 1) if name == "No effect" else (runs, 2)
        trials = in_processes(trial, [(name, draw, seeds, effort) for draw in range(logs)], workers)
        found = pd.DataFrame([one for of_log in trials for one in of_log])
        means = found.groupby("test")[["better", "holds"]].mean()
        flips = (found.groupby(["test", "draw"]).better.nunique() > 1).groupby("test").mean()
        ratio = means.better["forward"] / means.better["split"] if seeds > 1 else ""
        by_test = (figure[test] for figure in (means.holds, flips) for test in TESTS)
        return [name, logs, *(means.better[test] for test in TESTS), ratio, *by_test][: None if seeds > 1 else -2]

    figures = ("`better`", "Limit holds", "Seed flips")
    header = [f"{figure}, {test}" for figure in figures for test in TESTS]
    print_table(["Trial", "Logs", *header[:2], "Ratio", *header[2:]], map(row, TRIALS))
    if data:
        verdicts = pd.DataFrame(in_processes(_actg_verdicts, [(data, seed, effort) for seed in range(20)], workers))
        print_table(["ACTG175: `better`, of 20 seeds", *TESTS], [["Progression", *verdicts.sum()]])


def _actg_verdicts(data: Path, seed: int, effort: str) -> dict[str, bool]:
    """Zidovudine alone against zidovudine with didanosine, in Hammer et al. (1996)."""
    table = lb.read_table(data / "actg175/ACTG175.txt.gz").query("arms < 2")
    roles = {"action": "arms", "outcome": "cens", "features": _ACTG_FEATURES}
    log = lb.read_log(table, **roles, minimize=True, propensity=0.5, randomised=True)
    common = {"seed": seed, "effort": effort, "threads": 1, "quiet": True}
    return {test: lb.learn_policy(log, **common, **options).verdict == "better" for test, options in TESTS.items()}
