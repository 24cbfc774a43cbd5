"""Sequences of decisions: coverage, error and time beside lmtp, the regimes that are learned, and speed."""

import argparse
import tempfile
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import logged_bandits as lb
from benchmarks.running import in_processes, measure_cli, print_table
from benchmarks.sepsis import Sepsis
from benchmarks.sequence_designs import BEST, DESIGNS, ROLES, design_of, of_policy
from benchmarks.sequence_peers import BOOSTING, by_lmtp, q_learning
from logged_bandits.base.estimate import CRITICAL_Z

NAMES = (*DESIGNS, "Random")
_ONE_THREAD = {"threads": 1, "quiet": True}


@cache
def truths(name: str, seed: int) -> dict[str | None, float]:
    """By regime, and None for current practice. Only a random design depends on the seed."""
    design, units = design_of(name, seed), 200_000 if name == "Random" else 2_000_000 // (1 + 4 * (name == "Fatigue"))
    regimes = {None: None, **design.regimes}
    return {label: design.worth(regime, design.follow, units) for label, regime in regimes.items()}


def covers(estimate: lb.Estimate, truth: float) -> bool:
    return estimate.low <= truth <= estimate.high


def evaluated(name: str, seed: int, effort: str) -> list[float]:
    """Whether practice, the values and all the gains are covered; a false `better`; no verdict; cannot tell."""
    design, truth = design_of(name, seed), truths(name, seed * (name == "Random"))
    regimes = {label: lb.PolicyColumn(f"rule {label}") for label in design.regimes}
    log = lb.read_log(design.table(seed), **design.roles)
    result = lb.evaluate(log, regimes, follow=design.follow, effort=effort, **_ONE_THREAD)
    found = [(one, truth[one.name] - truth[None]) for one in result.policies]
    return [
        covers(result.current_practice, truth[None]),
        np.mean([covers(one.value, truth[one.name]) for one, _ in found]),
        all(covers(one.gain, gain) for one, gain in found),
        any(one.verdict == "better" and gain < 0.2 * one.gain.std_error for one, gain in found),
        any(one.verdict is None for one, _ in found),
        any(one.verdict == "unsupported" for one, _ in found),
    ]


def _one_regime(name: str, seed: int) -> tuple[str, float]:
    """The regimes take turns."""
    labels = list(design_of(name, seed).regimes)
    return (label := labels[seed % len(labels)]), truths(name, seed * (name == "Random"))[label]


def by_us(name: str, seed: int) -> list[float]:
    """The squared error, the seconds, and whether the value is covered."""
    design, (label, truth) = design_of(name, seed), _one_regime(name, seed)
    table, start = design.table(seed), time.perf_counter()
    log = lb.read_log(table, **design.roles)
    value = (
        lb.evaluate(log, {label: lb.PolicyColumn(f"rule {label}")}, follow=design.follow, **_ONE_THREAD)
        .policies[0]
        .value
    )
    return [
        (np.nan if value.value is None else value.value - truth) ** 2,
        time.perf_counter() - start,
        covers(value, truth),
    ]


def by_peer(name: str, seed: int, estimator: str, rscript: str) -> list[float]:
    design, (label, truth) = design_of(name, seed), _one_regime(name, seed)
    value, error, seconds = by_lmtp(design.table(seed), f"rule {label}", design.follow, estimator, rscript)
    return [(value - truth) ** 2, seconds, abs(value - truth) <= CRITICAL_Z * error]


def learned(name: str, seed: int) -> list[float]:
    """The share of the attainable gain: ours, and Q-learning's in each setting."""
    design = DESIGNS[name]
    table = design.table(seed)
    policy = lb.learn_policy(lb.read_log(table, **design.roles), **_ONE_THREAD).policy
    regimes = [of_policy(policy), *(q_learning(table, setting) for setting in BOOSTING)]
    with warnings.catch_warnings(action="ignore"):
        best, practice, *values = (design.worth(one, units=20_000) for one in (BEST[name], None, *regimes))
    return [(value - practice) / (best - practice) for value in values]


def fatigued(seed: int) -> list[float]:
    """Whether the gain is shown; the share of messages that the regime sends; and the share that was tested."""
    design = DESIGNS["Fatigue"]
    result = lb.learn_policy(lb.read_log(design.table(seed), **design.roles), **_ONE_THREAD)
    return [result.verdict == "better", result.action_shares["1"], result.follow]


def held_out(name: str, seed: int) -> list[float]:
    """Whether a learned regime's gain is covered, and falsely `better`. One split, so that one regime is tested."""
    design = design_of(name, seed)
    result = lb.learn_policy(
        lb.read_log(design.table(seed), **design.roles), holdout=0.5, effort="quick", **_ONE_THREAD
    )
    with warnings.catch_warnings(action="ignore"):
        gain = design.worth(of_policy(result.policy), result.follow, 10_000) - design.worth(None, units=10_000)
    return [covers(result.gain, gain), result.verdict == "better" and gain <= 0]


def sepsis(dynamics: Path, seed: int, propensity: str | None) -> list[object]:
    world = Sepsis(dynamics)
    table = world.episodes(20_000, seed)
    log = lb.read_log(table, **ROLES, finished="all", propensity=propensity, features="x*")
    start = time.perf_counter()
    result = lb.learn_policy(log, quiet=True)
    seconds = time.perf_counter() - start
    with warnings.catch_warnings(action="ignore"):
        chances = world.chances_of(result.policy)
        value = world.worth(chances)
        result = lb.learn_policy(log, holdout=0.5, quiet=True)  # So that the interval is for one regime.
        chances = world.chances_of(result.policy)
    gain = world.worth(world.clinicians + result.follow * (chances - world.clinicians)) - world.worth(world.clinicians)
    interval = f"{result.gain.low:.4f} to {result.gain.high:.4f}"
    return [
        "Recorded" if propensity else "Estimated",
        value,
        result.follow,
        f"{gain:.4f}",
        interval,
        round(seconds),
    ]


def large_log(units: int, steps: int, features: int = 20) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x, parts = rng.normal(size=(units, features)), []
    for step in range(1, steps + 1):
        action = 1 * (rng.logistic(size=units) < 0.5 * x[:, 0])
        y = rng.normal(x[:, 0] + 0.3 * action * x[:, 1])
        parts.append(pd.DataFrame(x).add_prefix("x").assign(unit=np.arange(units), step=step, action=action, y=y))
        x = 0.7 * x + 0.7 * rng.normal(size=x.shape)
        x[:, 0] -= 0.1 * action
    return pd.concat(parts)


def speed(units: int, steps: int) -> list[object]:
    with tempfile.TemporaryDirectory() as folder:
        large_log(units, steps).to_parquet(path := Path(folder, "log.parquet"), index=False)
        cost = measure_cli(
            "learn", path, *(word for role, name in ROLES.items() for word in (f"--{role}", name)), "--quiet"
        )
    return [f"{units:,}", steps, round(cost.seconds), round(cost.megabytes)]


def main() -> None:
    parts = ("coverage", "lmtp", "learn", "held-out", "sepsis", "speed")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=["coverage", "learn"])
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--effort", default="quick", help="for coverage")
    parser.add_argument("--rscript", default="Rscript", help="of an R with lmtp, earth and ranger")
    parser.add_argument("--estimator", choices=("tmle", "sdr"), default="tmle", help="of lmtp")
    parser.add_argument("--dynamics", type=Path, help="dynamics.npz, from the package icu-sepsis")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()

    def means(task, *names, after=()) -> np.ndarray:
        jobs = [(*names, seed, *after) for seed in range(options.runs)]
        return np.mean(in_processes(task, jobs, options.workers), axis=0)

    def beside_lmtp(name: str) -> list[object]:
        ours, theirs = means(by_us, name), means(by_peer, name, after=(options.estimator, options.rscript))
        return [name, *(ours / theirs)[:2], ours[2], theirs[2]]

    tables = {
        "coverage": (
            ["Design", "Practice", "Values", "All gains", "False `better`", "No verdict", "Cannot tell"],
            ([name, *means(evaluated, name, after=[options.effort])] for name in options.only),
        ),
        "lmtp": (
            ["Design", "Squared error over lmtp's", "Time over lmtp's", "We cover", "lmtp covers"],
            map(beside_lmtp, options.only),
        ),
        "learn": (
            ["Design", "Ours", *(f"Q-learning, {setting}" for setting in BOOSTING)],
            ([name, *(f"{share:.4f}" for share in means(learned, name))] for name in BEST),
        ),
        "held-out": (["Design", "Covers", "False `better`"], ([name, *means(held_out, name)] for name in options.only)),
        "sepsis": (
            ["Propensities", "True value", "`follow`", "True gain there", "Interval", "Seconds"],
            (sepsis(options.dynamics, seed, propensity) for seed, propensity in enumerate(("p", None))),
        ),
        "speed": (
            ["Units", "Steps", "Seconds", "MB"],
            (speed(*size) for size in ((100_000, 10), (5000, 5), (5000, 10), (5000, 20), (5000, 40))),
        ),
    }
    for part in options.parts:
        print_table(*tables[part])
        if part == "learn":
            print_table(["Design", "`better`", "Sends", "`follow`"], [["Fatigue", *means(fatigued)]])


if __name__ == "__main__":
    main()
