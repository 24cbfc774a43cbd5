"""The slides' learners with a teacher that is wrong: a linear outcome model, on a log whose prognosis is curved."""

import argparse

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.linear_model import LinearRegression

import logged_bandits as lb
from benchmarks.running import in_processes, print_table
from logged_bandits.learners.registry import LEARNERS

METHODS = ("poem", "deep-treat", "dacpol")


def draw(rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """The best policy is linear. Actions go to different cases, so the curve tilts each one's line in its own way."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5))
    truth = 0.6 * x[:, 2:3] ** 2 + np.column_stack([np.zeros(rows), x[:, 0], 0.5 * x[:, 0] + x[:, 1]])
    chances = 0.85 * softmax(x[:, 2:3] * [-1, 0, 1], axis=1) + 0.05
    logged = np.arange(rows), (rng.random((rows, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    table = pd.DataFrame(x).add_prefix("x")
    return table.assign(action=logged[1], p=chances[logged], outcome=rng.normal(truth[logged])), truth


def trial(method: str, seed: int, rows: int) -> list[float]:
    """The shares of the attainable gain of the teacher, the default and the paper's objective."""
    log = lb.read_log(draw(rows, seed + 1)[0], action="action", outcome="outcome", propensity="p")
    cases, truth = draw(20_000, 0)
    options = {"outcome_model": LinearRegression(), "seed": seed, "threads": 1}
    learners = [
        lb.OutcomePolicy(**options),
        LEARNERS[method](**options),
        LEARNERS[method](objective="paper", **options),
    ]
    practice = truth[np.arange(len(truth)), cases.action].mean()
    values = [np.sum(one.fit(log).probabilities(cases) * truth, axis=1).mean() for one in learners]
    return [(value - practice) / (truth.max(axis=1).mean() - practice) for value in values]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()

    def row(method: str) -> list[object]:
        arguments = [(method, seed, options.rows) for seed in range(options.runs)]
        return [method, *np.mean(in_processes(trial, arguments, options.workers), axis=0)]

    print_table(["Method", "Its teacher", "Default", "Paper's objective"], map(row, METHODS))


if __name__ == "__main__":
    main()
