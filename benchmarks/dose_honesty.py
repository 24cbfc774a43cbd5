"""Honesty where the action is a dose. `benchmarks.honesty` prints this table."""

import re

import numpy as np
import pandas as pd

import logged_bandits as lb
from benchmarks.dose_designs import DOSE_DESIGNS
from benchmarks.running import in_processes, print_table

COLUMNS = {
    "claims": "False `better`",
    "learn claims": "The same, in `learn`",
    "always covered": "Covers one amount's gain",
    "shift covered": "A shift's",
    "curve covered": "The curve",
    "learn covered": "Limit holds, `learn`",
    "always found": "Power, one amount",
    "shift found": "A shift",
    "learn found": "`learn`",
}


def _holds(estimate: lb.Estimate, truth: float) -> float:
    return np.nan if estimate.low is None else float(estimate.low <= truth <= estimate.high)


def trial(name: str, seed: int, effort: str) -> dict[str, float]:
    """A log in which the dose does nothing, and one in which it matters. `learn` gets a quarter of each kind."""
    design = DOSE_DESIGNS[name]
    options = {"seed": seed, "effort": effort, "threads": 1, "quiet": True}
    idle, real = (lb.read_log(design.table(2 * seed + effect, effect), **design.options) for effect in (0, 1))
    policies = {"always": lb.Always(design.always), "shift": lb.Shift(design.shift)}
    found = {"claims": any(one.verdict == "better" for one in lb.evaluate(idle, policies, **options).policies)}

    world = design.population()
    practice = world.mean(world.dose).mean()
    for kind in policies:  # One at a time, or their intervals would be wider, to hold together.
        result = lb.evaluate(real, {kind: policies[kind]}, **options)
        (policy,) = result.policies
        if kind == "always":
            truth = design.around(world, design.always, result.bandwidth).mean()
        else:
            truth = design.shifted(world, result.bandwidth, result.doses.spikes).mean()
        found |= {f"{kind} covered": _holds(policy.gain, truth - practice), f"{kind} found": policy.verdict == "better"}
    curve = lb.estimate_effects(real, **options).dose_curve
    found["curve covered"] = np.nanmean([_holds(point.value, world.mean(point.dose).mean()) for point in curve])

    if seed % 4 == 0:
        found["learn claims"] = lb.learn_policy(idle, **options).verdict == "better"
    if seed % 4 == 1:
        learned = lb.learn_policy(real, **options)
        doses = learned.policy.predict(pd.DataFrame(world.x.T).add_prefix("x"))
        exact = np.isin(doses, learned.doses.spikes)
        truth = np.where(exact, world.mean(doses), design.around(world, doses, learned.bandwidth)).mean()
        found |= {"learn covered": learned.gain.low <= truth - practice, "learn found": learned.verdict == "better"}
    return found


def print_tables(runs: int, effort: str, workers: int | None, only: str) -> None:
    def row(name: str) -> list[object]:
        found = pd.DataFrame(in_processes(trial, [(name, seed, effort) for seed in range(runs)], workers)).astype(float)
        return [name, *found.mean().reindex(list(COLUMNS))]

    print_table(["Design", *COLUMNS.values()], (row(name) for name in DOSE_DESIGNS if re.search(only, name)))
