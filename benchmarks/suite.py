"""The policy suite: each method's share of the attainable gain, beside the suite's baseline."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

import logged_bandits as lb
from benchmarks.running import in_processes, print_table


def split(path: Path) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The training log, the test rows and their truth. No learner sees the truth."""
    table = pd.read_parquet(path)
    truth = table.filter(like="truth:")
    visible, test = table.drop(columns=[*truth, "split"]), table.split == "test"
    return visible[~test], visible[test], truth[test].rename(columns=lambda name: name.removeprefix("truth:"))


def share_of_gain(chosen: np.ndarray, test: pd.DataFrame, truth: pd.DataFrame) -> float:
    def value(actions: np.ndarray) -> float:
        return truth.to_numpy()[np.arange(len(truth)), truth.columns.get_indexer(list(map(str, actions)))].mean()

    logged = value(test.action.to_numpy())
    return float((value(chosen) - logged) / (truth.max(axis=1).mean() - logged))


def run(path: Path, method: str, effort: str) -> dict[str, object]:
    train, test, truth = split(path)
    start = time.perf_counter()
    log = lb.read_log(train, action="action", outcome="outcome", ignore="propensity")
    policy = lb.learn_policy(log, method=method, effort=effort, threads=1, quiet=True).policy
    seconds = time.perf_counter() - start
    score = share_of_gain(policy.predict(test[policy.features]), test, truth)
    return {"log": path.stem, "method": method, "score": score, "seconds": seconds, "winner": policy.method}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, required=True, help="the folder with the logs and scores.csv")
    parser.add_argument("--methods", nargs="+", default=["auto"])
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--logs", default="*")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    paths = sorted(options.suite.glob(f"{options.logs}.parquet"))
    runs = [(path, method, options.effort) for method in options.methods for path in paths]
    found = pd.DataFrame(in_processes(run, runs, options.workers))
    scores = found.pivot(index="log", columns="method", values="score")[options.methods]
    scores.insert(0, "baseline", pd.read_csv(options.suite / "scores.csv", index_col="log").baseline)
    tasks = scores.groupby(scores.index.str.rpartition("-").get_level_values(0)).mean()
    seconds = found.groupby("method").seconds.mean()
    rows = [[method, *tasks[method], tasks[method].mean(), f"{seconds.get(method, np.nan):.1f}"] for method in tasks]
    print_table(["Method", *tasks.index, "Mean", "Seconds a log, one thread"], rows)
    print("Chosen by auto:", found[found.method == "auto"].winner.value_counts().to_dict())


if __name__ == "__main__":
    main()
