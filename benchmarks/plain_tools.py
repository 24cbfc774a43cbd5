"""Our intervals beside those of least squares or an oracle, on logs where a plain tool is hard to beat."""

import argparse
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import logged_bandits as lb
from benchmarks.running import in_processes, print_table
from benchmarks.simulations import World
from logged_bandits.base.estimate import CRITICAL_Z


class Drawn(NamedTuple):
    """With one effect for all, so the gain of B for all is that times the share that got A."""

    x: np.ndarray
    chance: np.ndarray
    treated: np.ndarray
    prognosis: np.ndarray
    noise: np.ndarray


class Plain(NamedTuple):
    draw: Callable[[np.random.Generator], Drawn]
    effect: float
    rival: Callable[[Drawn, np.ndarray, float], tuple[float, float]]
    most_runs: int
    options: dict[str, Any] | None = None


def least_squares(log: Drawn, outcome: np.ndarray, effect: float) -> tuple[float, float]:
    """The gain and its standard error."""
    x = np.column_stack([np.ones(len(outcome)), log.x, log.treated])
    inverse = np.linalg.inv(x.T @ x)
    slopes = inverse @ x.T @ outcome
    variance = np.sum((outcome - x @ slopes) ** 2) / (len(x) - x.shape[1])
    return slopes[-1] * np.mean(~log.treated), np.sqrt(variance * inverse[-1, -1]) * np.mean(~log.treated)


def oracle(log: Drawn, outcome: np.ndarray, effect: float) -> tuple[float, float]:
    terms = effect * ~log.treated + (log.treated / log.chance - 1) * log.noise
    return terms.mean(), terms.std() / np.sqrt(len(terms))


def _drawn(rng: np.random.Generator, x: np.ndarray, logits: np.ndarray, prognosis: np.ndarray) -> Drawn:
    return Drawn(x, expit(logits), rng.random(len(x)) < expit(logits), prognosis, rng.normal(size=len(x)))


def skewed(rng: np.random.Generator) -> Drawn:
    x = rng.lognormal(0, 1.25, (2000, 1))
    return _drawn(rng, x, np.zeros(len(x)), 3 * x[:, 0])


def weak_confounders(rng: np.random.Generator) -> Drawn:
    x, slopes = rng.normal(size=(1000, 200)), np.arange(1, 201) ** -0.5
    index = x @ slopes / np.linalg.norm(slopes)
    return _drawn(rng, x, index, 2 * index)


def straight(rows: int, slope: float) -> Callable[[np.random.Generator], Drawn]:
    def draw(rng: np.random.Generator) -> Drawn:
        x = rng.normal(size=(rows, 3))
        return _drawn(rng, x, slope * x[:, 0], x[:, 0])

    return draw


def lognormal(rng: np.random.Generator) -> Drawn:
    return straight(100_000, 1.37)(rng)._replace(noise=rng.lognormal(size=100_000) - np.exp(0.5))


def curved(rng: np.random.Generator) -> Drawn:
    x = rng.normal(size=(10**6, 5))
    risk = World("curved", effect=0).means(x)[:, 0]
    return _drawn(rng, x, risk, risk)


PLAIN = {
    "A trial with a skewed covariate": Plain(skewed, 0.2, least_squares, 200, {"propensity": 0.5, "randomised": True}),
    "200 weak confounders": Plain(weak_confounders, 0.0, least_squares, 200),
    "A lognormal outcome, with a few tiny propensities": Plain(lognormal, 0.1, oracle, 20),
    "400,000 rows": Plain(straight(400_000, 0.5), 0.012, oracle, 10),
    "A million rows": Plain(straight(10**6, 0.5), 0.012, oracle, 10),
    "A million rows, curved": Plain(curved, 0.012, oracle, 10),
}


def compared(name: str, seed: int, effort: str) -> dict[str, float]:
    """`distance` is from the rival's estimate, in its standard errors."""
    design = PLAIN[name]
    drawn = design.draw(np.random.default_rng(seed))
    outcome = drawn.prognosis + design.effect * drawn.treated + drawn.noise
    table = pd.DataFrame(drawn.x).add_prefix("x").assign(action=1 * drawn.treated, outcome=outcome)
    log = lb.read_log(table, action="action", outcome="outcome", **design.options or {})
    result = lb.evaluate(log, {"B": lb.Always(1)}, effort=effort, threads=1, quiet=True)
    gain, truth = result.policies[0].gain, design.effect * np.mean(~drawn.treated)
    value, error = design.rival(drawn, outcome, design.effect)
    return {
        "width": (gain.high - gain.low) / (2 * CRITICAL_Z * error),
        "covers": gain.low <= truth <= gain.high,
        "rival covers": abs(value - truth) <= CRITICAL_Z * error,
        "shown": gain.low > 0,
        "rival shows": value > CRITICAL_Z * error,
        "warned": any(one.code == "models_disagree" for one in result.warnings),
        "distance": (gain.value - value) / error,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--effort", default="quick")
    parser.add_argument("--only", default="", help="a pattern that a design's name must hold")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()

    def row(name: str) -> list[object]:
        seeds = range(min(options.runs, PLAIN[name].most_runs))
        found = pd.DataFrame(in_processes(compared, [(name, seed, options.effort) for seed in seeds], options.workers))
        shares = found[["covers", "rival covers", "shown", "rival shows", "warned"]].mean()
        return [name, len(seeds), PLAIN[name].rival.__name__.replace("_", " "), found.width.median(), *shares]

    header = ["Log", "Runs", "Rival", "Width", "Covers", "It covers", "`better`", "It shows", "`models_disagree`"]
    print_table(header, (row(name) for name in PLAIN if re.search(options.only, name)))


if __name__ == "__main__":
    main()
