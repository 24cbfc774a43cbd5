"""Honesty where outcomes are censored. `benchmarks.honesty` prints this table."""

import re

import numpy as np
import pandas as pd

import logged_bandits as lb
from benchmarks.censored_designs import CENSORED_DESIGNS
from benchmarks.running import in_processes, print_table

COLUMNS = {
    "censored": "Censored",
    "claims": "False `better`",
    "learn claims": "The same, in `learn`",
    "value covered": "Covers the value",
    "gain covered": "Covers the gain",
    "bias": "Bias, in errors",
    "found": "Power",
}


def trial(name: str, seed: int, effort: str, truth: dict[str, float]) -> dict[str, float]:
    """One log in which no action matters, and one with a real effect."""
    design = CENSORED_DESIGNS[name]
    options = {"seed": seed, "effort": effort, "threads": 1, "quiet": True}
    idle, real = (
        lb.read_log(design.table(2 * seed + bool(effect), effect), **design.options) for effect in (0, design.effect)
    )
    claim, result = (lb.evaluate(log, {"B": lb.Always("B")}, **options) for log in (idle, real))
    (policy,) = result.policies
    return {
        "censored": sum(result.censored.values()) / result.rows,
        "claims": claim.policies[0].verdict == "better",
        "learn claims": lb.learn_policy(idle, **options).verdict == "better" if seed % 4 == 0 else np.nan,
        "value covered": policy.value.low <= truth["value"] <= policy.value.high,
        "gain covered": policy.gain.low <= truth["gain"] <= policy.gain.high,
        "bias": (policy.gain.value - truth["gain"]) / policy.gain.std_error,
        "found": policy.verdict == "better",
    }


def print_tables(runs: int, effort: str, workers: int | None, only: str) -> None:
    def row(name: str) -> list[object]:
        arguments = [(name, seed, effort, CENSORED_DESIGNS[name].truth()) for seed in range(runs)]
        return [name, *pd.DataFrame(in_processes(trial, arguments, workers)).astype(float).mean()[list(COLUMNS)]]

    print_table(["Design", *COLUMNS.values()], (row(name) for name in CENSORED_DESIGNS if re.search(only, name)))
