"""POEM and Norm-POEM on Scene and Yeast, under the papers' supervised-to-bandit protocol."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import logged_bandits as lb
from benchmarks.running import in_processes, print_table

REPLAYS = 4


def fit_logger(x: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
    """One logistic regression per label; a label that is constant in the sample gets its smoothed frequency."""
    return np.column_stack(
        [
            LogisticRegression(C=0.1, solver="liblinear").fit(x, label).predict_proba(new)[:, 1]
            if np.ptp(label)
            else np.full(len(new), (label.sum() + 0.5) / (len(label) + 1))
            for label in labels.T
        ]
    )


def run(path: Path, seed: int) -> list[float]:
    table, rng = pd.read_parquet(path), np.random.default_rng(seed)
    x, labels = table.filter(regex=r"^x\d").to_numpy(float), table.filter(like="label_").to_numpy(int)
    train, test = np.flatnonzero(table.split == "train"), np.flatnonzero(table.split == "test")
    seen = rng.choice(train, len(train) // 20, replace=False)
    logger = fit_logger(x[seen], labels[seen], x)
    rows = np.tile(train, REPLAYS)
    action = rng.random(labels[rows].shape) < logger[rows]
    propensity = np.where(action, logger[rows], 1 - logger[rows]).prod(axis=1)
    right = np.sum(action == labels[rows], axis=1)
    policies = [
        lb.MultiLabelPOEM(normalize=flag, seed=seed).fit(x[rows], action, right, propensity, rows)
        for flag in (False, True)
    ]
    chances = [logger[test], *(policy.probabilities(x[test]) for policy in policies)]
    return [np.abs(chance - labels[test]).sum(axis=1).mean() for chance in chances]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds multilabel/")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    rows = []
    for name in ("scene", "yeast"):
        runs = [(options.data / "multilabel" / f"{name}.parquet", seed) for seed in range(options.runs)]
        rows.append([name, *np.mean(in_processes(run, runs, options.workers), axis=0).tolist()])
    print_table(["Expected Hamming loss", "Logger", "POEM", "Norm-POEM"], rows)


if __name__ == "__main__":
    main()
