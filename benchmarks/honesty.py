"""Do 95% intervals cover, and how often is a gain claimed where no action matters?"""

import argparse
from functools import cache

import numpy as np
import pandas as pd

import logged_bandits as lb
from benchmarks.running import in_processes, print_table
from benchmarks.simulations import SCENARIOS, World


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
        covered = [one.value.low <= truth <= one.value.high for one, truth in zip(found, truths, strict=True)]
        return {"evaluate: coverage of always-one-action values": float(np.mean(covered))}
    result = lb.learn_policy(log, refit=False, **options)
    if question == "null":
        return {"learn: `better` where no action matters": result.verdict == "better"}
    cases, means = population(world)
    advantage = np.sum(result.policy.probabilities(cases) * means, axis=1) - means.mean(axis=1)
    truth = constant_values(world).mean() + advantage.mean()
    return {"learn: coverage of the learned policy's value": result.value.low <= truth <= result.value.high}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--rows", type=int, default=1500)
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--questions", nargs="+", default=["evaluate", "learn", "null"])
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    header = ["Rate", f"All {options.runs} runs", *SCENARIOS]
    for question in options.questions:
        trials = [(question, seed, options.rows, options.effort) for seed in range(options.runs)]
        rates = pd.DataFrame(in_processes(trial, trials, options.workers)).astype(float)
        by_scenario = rates.groupby(rates.index % len(SCENARIOS)).mean()
        print_table(header, [[name, rates[name].mean(), *by_scenario[name]] for name in rates])


if __name__ == "__main__":
    main()
