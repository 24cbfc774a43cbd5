"""Do 95% intervals cover, how wide are they, and how often is a gain claimed where no action matters?"""

import argparse
from functools import cache

import numpy as np
import pandas as pd

import logged_bandits as lb
from benchmarks.running import in_processes, print_table
from benchmarks.simulations import SCENARIOS, World
from logged_bandits.base.estimate import CRITICAL_Z

RATES = {
    "evaluate": "evaluate: coverage of always-one-action values",
    "learn": "learn: coverage of the learned policy's value",
    "null": "learn: `better` where no action matters",
}


@cache
def population(world: World) -> tuple[pd.DataFrame, np.ndarray]:
    """New cases, enough that their mean advantage over the average action is all but exact."""
    return world.draw(20_000, seed=10**6)


@cache
def constant_values(world: World) -> np.ndarray:
    return world.draw(2_000_000, seed=10**6 + 1)[1].mean(axis=0)


def trial(question: str, seed: int, rows: int, effort: str) -> dict[str, float]:
    """One log. The seed picks the scenario in turn."""
    world = World(SCENARIOS[seed % len(SCENARIOS)], effect=0.0 if question == "null" else 1.0)
    table, means = world.draw(rows, seed)
    log = lb.read_log(table, action="action", outcome="outcome")
    options = {"seed": seed, "effort": effort, "threads": 1, "quiet": True}
    if question == "evaluate":
        found = lb.evaluate(log, {label: lb.Always(label) for label in log.actions}, **options).policies
        truths = constant_values(world)
        judged = pd.DataFrame(_judged(one.value, truth) for one, truth in zip(found, truths, strict=True))
        return judged.mean().to_dict()
    result = lb.learn_policy(log, refit=False, **options)
    if question == "null":
        return _judged(result.gain, 0.0) | {"rate": result.verdict == "better"}
    cases, means = population(world)
    advantage = np.sum(result.policy.probabilities(cases) * means, axis=1) - means.mean(axis=1)
    return _judged(result.value, constant_values(world).mean() + advantage.mean())


def _judged(estimate: lb.Estimate, truth: float) -> dict[str, float]:
    """Whether the interval covers, and the squared error in the standard errors that its width implies."""
    implied_error = (estimate.high - estimate.low) / (2 * CRITICAL_Z)
    return {
        "rate": estimate.low <= truth <= estimate.high,
        "squared_error": ((estimate.value - truth) / implied_error) ** 2,
    }


def rate_and_width(trials: pd.DataFrame) -> tuple[float, float]:
    """A width of 1 is what the actual errors call for, and 2 is twice as wide as that."""
    means = trials.astype(float).mean()
    return means.rate, means.squared_error**-0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--rows", type=int, default=1500)
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--questions", nargs="+", default=list(RATES))
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    for question in options.questions:
        arguments = [(question, seed, options.rows, options.effort) for seed in range(options.runs)]
        trials = pd.DataFrame(in_processes(trial, arguments, options.workers))
        by_scenario = [trials[at :: len(SCENARIOS)] for at in range(len(SCENARIOS))]
        rates, widths = zip(*map(rate_and_width, [trials, *by_scenario]), strict=True)
        header = ["Figure", f"All {options.runs} runs", *SCENARIOS]
        print_table(header, [[RATES[question], *rates], ["Width, over what the errors call for", *widths]])


if __name__ == "__main__":
    main()
