"""Beside EconML, Vowpal Wabbit and Open Bandit Pipeline, in one run with equal threads.

Every library is imported, and run once on a few rows, before it is timed.
"""

import argparse
import json
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from threadpoolctl import threadpool_limits

import logged_bandits as lb
from benchmarks.running import print_table
from benchmarks.suite import share_of_gain, split


class Encoded(NamedTuple):
    """A log as the peers need it. The time that this takes is not charged to them."""

    x: np.ndarray
    action: np.ndarray
    outcome: np.ndarray
    propensity: np.ndarray
    new: np.ndarray

    @classmethod
    def of(cls, train: pd.DataFrame, test: pd.DataFrame) -> "Encoded":
        both = pd.get_dummies(pd.concat([train, test]).drop(columns=["action", "outcome", "propensity"])).astype(float)
        scaled = ((both - both.mean()) / both.std()).fillna(0).to_numpy()
        action = np.unique(train.action.astype(str), return_inverse=True)[1]
        return cls(
            scaled[: len(train)], action, *train[["outcome", "propensity"]].to_numpy(float).T, scaled[len(train) :]
        )


def ours(train: pd.DataFrame, test: pd.DataFrame, threads: int) -> tuple[float, np.ndarray]:
    start = time.perf_counter()
    log = lb.read_log(train, action="action", outcome="outcome", ignore="propensity")
    policy = lb.learn_policy(log, effort="quick", threads=threads, quiet=True).policy
    return time.perf_counter() - start, policy.predict(test)


def econml(log: Encoded, threads: int) -> tuple[float, np.ndarray]:
    from econml.policy import DRPolicyForest
    from lightgbm import LGBMClassifier, LGBMRegressor

    options = {"verbose": -1, "n_jobs": threads}
    models = {"model_regression": LGBMRegressor(**options), "model_propensity": LGBMClassifier(**options)}
    start = time.perf_counter()
    forest = DRPolicyForest(**models, n_jobs=threads, random_state=0).fit(log.outcome, log.action, X=log.x)
    return time.perf_counter() - start, forest.predict(log.new)


def vowpal_wabbit(log: Encoded, threads: int) -> tuple[float, np.ndarray]:
    """Three passes. It has one thread, however many it is offered."""
    from vowpalwabbit import Workspace

    def features(row: np.ndarray) -> str:
        return "| " + " ".join(f"f{index}:{value:.5g}" for index, value in enumerate(row) if value)

    costs = (log.outcome.mean() - log.outcome) / log.outcome.std()
    lines = [
        f"{action + 1}:{cost:.5g}:{chance:.5g} {features(row)}"
        for row, action, cost, chance in zip(log.x, log.action, costs, log.propensity, strict=True)
    ]
    start = time.perf_counter()
    workspace = Workspace(f"--cb {log.action.max() + 1} --cb_type dr --quiet")
    for line in lines * 3:
        workspace.learn(line)
    return time.perf_counter() - start, np.array([workspace.predict(features(row)) - 1 for row in log.new])


def in_obp(python: Path, task: str, arrays: dict[str, np.ndarray], threads: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "arrays.npz", **arrays)
        command = [python, Path(__file__).with_name("obp_side.py"), task, path, str(threads)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def obp(python: Path, log: Encoded, threads: int) -> tuple[float, np.ndarray]:
    found = in_obp(python, "policy", log._asdict(), threads)
    return found["seconds"], np.array(found["chosen"])


def decisions(paths: list[Path], peers: dict[str, Callable[..., Any]], threads: int) -> None:
    def run(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, tuple[float, np.ndarray]]:
        log, labels = Encoded.of(train, test), np.unique(train.action.astype(str))
        rivals = {name: peer(log, threads) for name, peer in peers.items()}
        ran = {"logged-bandits, quick": ours(train, test, threads)}
        return ran | {name: (seconds, labels[chosen]) for name, (seconds, chosen) in rivals.items()}

    run(*(part[:500] for part in split(paths[0])[:2]))
    records = []
    for path in paths:
        train, test, truth = split(path)
        for name, (seconds, chosen) in run(train, test).items():
            records.append((name, path.stem.rpartition("-")[0], seconds, share_of_gain(chosen, test, truth)))
    found = pd.DataFrame(records, columns=["learner", "task", "seconds", "score"])
    scores = found.pivot_table("score", "learner", "task", sort=False)
    seconds = found.groupby("learner").seconds.sum()
    rows = ([name, *row, row.mean(), f"{seconds[name]:.1f}"] for name, row in scores.iterrows())
    print_table(["Learner", *scores, "Mean", f"Seconds for {len(paths)} logs"], rows)


def intervals(python: Path, threads: int, rows: int = 1_000_000, actions: int = 10) -> None:
    rng = np.random.default_rng(0)
    logging, target = softmax(rng.normal(size=(2, rows, actions)), axis=2)
    predicted, action = (
        expit(rng.normal(size=(rows, actions))),
        (rng.random((rows, 1)) > logging.cumsum(1)[:, :-1]).sum(1),
    )
    outcome, propensity = rng.binomial(1, predicted[np.arange(rows), action]), logging[np.arange(rows), action]

    def evaluate() -> tuple[float, list[float]]:
        start = time.perf_counter()
        log = lb.Log.from_arrays(None, action, outcome, propensity)
        options = {"estimator": ["ips", "snips", "dr"], "outcome_predictions": predicted, "threads": threads}
        (found,) = lb.evaluate(log, {"target": target}, **options, quiet=True).policies
        return time.perf_counter() - start, [estimate.value for estimate in found.estimators.values()]

    seconds, values = sorted(evaluate() for _ in range(3))[1]
    arrays = {"action": action, "outcome": outcome, "propensity": propensity, "target": target, "predicted": predicted}
    theirs = sorted((in_obp(python, "intervals", arrays, threads) for _ in range(3)), key=lambda one: one["seconds"])[1]
    np.testing.assert_allclose(values, theirs["values"])
    print(
        f"IS, self-normalised and doubly robust intervals from {rows:,} x {actions} arrays: {seconds:.3f} s against "
        f"obp's {theirs['seconds']:.2f} s, {theirs['seconds'] / seconds:.1f} times as fast (medians of three)."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, required=True)
    parser.add_argument("--obp-python", type=Path, help="the interpreter of obp's environment; without it, no obp")
    parser.add_argument("--parts", nargs="+", default=["intervals", "decisions"])
    parser.add_argument("--logs", default="*")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn|econml")
    peers: dict[str, Callable[..., Any]] = {"EconML": econml, "Vowpal Wabbit": vowpal_wabbit}
    peers |= {"Open Bandit Pipeline": partial(obp, options.obp_python)} if options.obp_python else {}
    with threadpool_limits(options.threads):
        if "intervals" in options.parts and options.obp_python:
            intervals(options.obp_python, options.threads)
        if "decisions" in options.parts:
            decisions(sorted(options.suite.glob(f"{options.logs}.parquet")), peers, options.threads)


if __name__ == "__main__":
    main()
