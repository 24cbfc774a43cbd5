"""Repeated looks and loggers that learn: false verdicts, power, and the width beside vw-estimators' sequence."""

import argparse

import numpy as np
import pandas as pd

import logged_bandits as lb
from benchmarks.running import in_processes, print_table
from logged_bandits.base.estimate import CRITICAL_Z

LOOKS = 14
DAILY_ROWS = 500
UNEQUAL_ARMS = (0.9, 1.0, 1.1)
_OPTIONS = {"effort": "quick", "threads": 1, "quiet": True}


def thompson(seed: int, means: tuple[float, ...], rows: int, *, batch: int = 10, clicks: bool = False) -> pd.DataFrame:
    """After Hadad et al. (2021): noise is uniform on (-1, 1), and no arm's chance falls under t^-0.7 / arms."""
    rng = np.random.default_rng([seed, 22])
    arms = len(means)
    counts, totals, parts = np.zeros(arms), np.zeros(arms), []
    spread = np.sqrt(np.mean(means) * (1 - np.mean(means))) if clicks else 3**-0.5
    for start in range(0, rows, batch):
        drawn = rng.normal(totals / (counts + 1e-9), spread / np.sqrt(counts + 1e-9), (200, arms))
        best = np.bincount(drawn.argmax(axis=1), minlength=arms) / len(drawn)
        floor = (start + 1) ** -0.7 / arms
        chances = floor + (1 - arms * floor) * best
        action = rng.choice(arms, batch, p=chances)
        mean = np.take(means, action)
        outcome = 1.0 * (rng.random(batch) < mean) if clicks else mean + rng.uniform(-1, 1, batch)
        counts += np.bincount(action, minlength=arms)
        totals += np.bincount(action, outcome, arms)
        parts.append(np.column_stack([np.full(batch, start // batch), action, chances[action], outcome]))
    return pd.DataFrame(np.vstack(parts), columns=["time", "action", "p", "outcome"]).astype({"action": int})


def ab_test(seed: int) -> pd.DataFrame:
    """Clicks that depend on a feature, and not on the arm."""
    rng = np.random.default_rng([seed, 14])
    x = rng.normal(size=LOOKS * DAILY_ROWS)
    clicked = rng.random(len(x)) < 0.1 + 0.1 * (x > 0)
    columns = {"x": x, "action": rng.integers(2, size=len(x)), "p": 0.5, "outcome": 1.0 * clicked}
    return pd.DataFrame({"time": np.arange(len(x)) // DAILY_ROWS, **columns})


GROWING = {
    "An A/B test": ab_test,
    "Thompson sampling": lambda seed: thompson(seed, (0.15, 0.15), LOOKS * DAILY_ROWS, batch=100, clicks=True),
}


def read(table: pd.DataFrame) -> lb.Log:
    return lb.read_log(table, action="action", outcome="outcome", propensity="p", time="time")


def watched(name: str, seed: int, estimator: str) -> list[float]:
    """Whether any look was two errors from 0, or gave a verdict; and the value's width over the peer's."""
    from estimators.bandits.cs import Interval

    table, peer = GROWING[name](seed), Interval()
    verdicts, ratios = [], []
    for end in range(DAILY_ROWS, len(table) + 1, DAILY_ROWS):
        log = read(table[:end])
        options = {"against": 0, "estimator": estimator, "monitor": len(table), **_OPTIONS}
        policy = lb.evaluate(log, {"B": lb.Always(1)}, **options).policies[0]
        for row in table[end - DAILY_ROWS : end].itertuples():
            peer.add_example(row.p, row.outcome, row.action == 1)
        verdicts.append(
            [abs(policy.gain.value) > CRITICAL_Z * policy.gain.std_error, policy.verdict in ("better", "worse")]
        )
        ratios.append((policy.value.high - policy.value.low) / np.ptp(peer.get()))
    return [*np.any(verdicts, axis=0), np.median(ratios), ratios[-1]]


def best_over_worst(seed: int, means: tuple[float, ...]) -> list[float]:
    """Whether the gain is shown, and covered; with adaptive weights, and then without."""
    log = read(thompson(seed, means, 5000))
    found = []
    for adaptive in (True, False):
        policy = lb.evaluate(log, {"best": lb.Always(2)}, against=0, adaptive=adaptive, **_OPTIONS).policies[0]
        found += [policy.verdict == "better", policy.gain.low <= means[2] - means[0] <= policy.gain.high]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=("monitor", "adaptive"), default=("monitor", "adaptive"))
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--estimator", default="dr", help="for the repeated looks")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    seeds = range(options.runs)

    def looks(name: str) -> list[object]:
        found = np.array(in_processes(watched, [(name, seed, options.estimator) for seed in seeds], options.workers))
        return [name, *found[:, :2].mean(axis=0), *np.median(found[:, 2:], axis=0)]

    def weighted(means: tuple[float, ...]) -> list[object]:
        found = in_processes(best_over_worst, [(seed, means) for seed in seeds], options.workers)
        return [", ".join(map(str, means)), *np.mean(found, axis=0)]

    if "monitor" in options.parts:
        header = [
            "Log",
            "Two errors from 0 at some look",
            "A verdict with `--monitor`",
            "Width over the peer's",
            "At the last look",
        ]
        print_table(header, map(looks, GROWING))
    if "adaptive" in options.parts:
        header = ["Arms' means", "`better`, `--adaptive`", "Covers", "`better`, without", "Covers"]
        print_table(header, map(weighted, (UNEQUAL_ARMS, (1.0, 1.0, 1.0))))


if __name__ == "__main__":
    main()
