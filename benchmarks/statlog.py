"""Statlog (Landsat) as a bandit log, under a logger softmax(scale * W x) that grows more biased."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from benchmarks.running import in_processes, print_table
from benchmarks.suite import each_method

SCALES = (0, 1, 3)
METHODS = ("outcome", "network", "dacpol", "dacpol paper, lambda 0", "dacpol paper, lambda > 0", "poem", "poem paper")


def run(path: Path, scale: float, seed: int) -> list[float]:
    """Test accuracy. The features are standardised, and W has variance 1/p, so each logit has a spread near `scale`."""
    table, rng = pd.read_parquet(path), np.random.default_rng(seed)
    x, classes = table.drop(columns=["label", "split"]), np.unique(table.label)
    weights = rng.normal(size=(x.shape[1], len(classes))) / np.sqrt(x.shape[1])
    logger = softmax(scale * ((x - x.mean()) / x.std()).to_numpy() @ weights, axis=1)
    action = (rng.random((len(x), 1)) > logger.cumsum(axis=1)[:, :-1]).sum(axis=1)
    log = x.assign(
        action=classes[action], outcome=classes[action] == table.label, propensity=logger[np.arange(len(x)), action]
    )
    test = table.split == "test"
    return [
        np.mean(chosen == table.label[test]) for chosen in each_method(log[~test], x[test], METHODS, "normal").values()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds uci/satimage.parquet")
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    runs = [
        (options.data / "uci" / "satimage.parquet", scale, seed) for scale in SCALES for seed in range(options.runs)
    ]
    accuracy = np.reshape(in_processes(run, runs, options.workers), (len(SCALES), options.runs, -1)).mean(axis=1)
    print_table(["Accuracy", *(f"scale {scale}" for scale in SCALES)], zip(METHODS, *accuracy.tolist(), strict=True))


if __name__ == "__main__":
    main()
