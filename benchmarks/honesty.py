"""On designs where intervals are known to fail: false claims, coverage, width and power."""

import argparse
import re
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import logged_bandits as lb
from benchmarks import censoring, cohorts, dose_honesty, estimands, forward, structure
from benchmarks.designs import DESIGNS, Design, fixed_effects, known_sites
from benchmarks.running import in_processes, print_table
from logged_bandits.base.estimate import CRITICAL_Z
from logged_bandits.evaluation.policy_evidence import PolicyEvidence

COLUMNS = {
    "claims": "False `better`",
    "value covered": "Covers the value",
    "gain covered": "Covers the gain",
    "effect covered": "Covers the effect",
    "width": "Width",
    "found": "Power",
    "found if told": "Power if told",
    "found within sites": "Power of fixed effects",
    "withheld": "No verdict",
}
LEARN_COLUMNS = {
    "claims": "False `better`",
    "gain covered": "Covers the tested gain",
    "limit holds": "Limit holds for the saved policy",
    "found": "Power",
    "withheld": "No verdict",
}
TABLES = ("evaluate", "learn", "structure", "forward", "estimands", "censoring", "cohorts", "doses")
_POPULATION_ROWS = 2_000_000
_POPULATION_LOGS = 50  # The truth must be far more precise than one log's estimate.


@cache
def truths(name: str) -> dict[str, float]:
    """The value and the gain of B for all, and its average effect."""
    design = DESIGNS[name]
    sums, rows, tables = np.zeros(4), 0, 0
    while rows < _POPULATION_ROWS or tables < _POPULATION_LOGS:
        table = design.table(10**6 + tables, design.effect)
        outcome = table.outcome.fillna(0) / table.get("true_response", 1)
        terms = np.ones(len(table)), outcome, table.true_effect * (table.action == "A"), table.true_effect
        sums += np.array(terms) @ table.get("weight", pd.Series(1.0, table.index)).to_numpy()
        rows, tables = rows + len(table), tables + 1
    practice, gain, effect = sums[1:] / sums[0]
    return {"value": practice + gain, "gain": gain, "effect": effect}


def _log(design: Design, table: pd.DataFrame) -> lb.Log:
    return lb.read_log(table.filter(regex="^(?!true_)"), action="action", outcome="outcome", **design.options)


def trial(name: str, seed: int, effort: str | None, truth: dict[str, float], parts: str) -> dict[str, float]:
    """One log in which no action matters, and one with a real effect."""
    design = DESIGNS[name]
    options = {"seed": seed, "effort": effort or design.effort, "threads": 1, "quiet": True}

    def b_for_all(log: lb.Log) -> PolicyEvidence:
        return lb.evaluate(log, {"B": lb.Always("B")}, estimator=design.estimator, **options).policies[0]

    found: dict[str, float] = {}
    if "null" in parts:
        found["claims"] = b_for_all(_log(design, design.table(2 * seed, 0.0))).verdict == "better"
    if "real" in parts:
        table = design.table(2 * seed + 1, design.effect)
        log = _log(design, table)
        policy = b_for_all(log)
        effect = lb.estimate_effects(log, method="s", refit=False, **options).average_effects["B"]
        found |= {"withheld": policy.verdict is None, "found": policy.verdict == "better"}
        for kind, estimate in {"value": policy.value, "gain": policy.gain, "effect": effect}.items():
            if policy.verdict is not None and estimate.low is not None:
                found[f"{kind} covered"] = estimate.low <= truth[kind] <= estimate.high
        if policy.verdict is not None and policy.gain.value is not None:
            found |= {"error": policy.gain.value - truth["gain"], "span": policy.gain.high - policy.gain.low}
        if design.told_the_truth:
            found["found if told"] = design.told_the_truth(table) > CRITICAL_Z
        if design.told_the_truth is known_sites:
            found["found within sites"] = fixed_effects(table) > CRITICAL_Z
    return found


def learn_trial(name: str, seed: int, effort: str | None, truth: dict[str, float], parts: str) -> dict[str, float]:
    """The same logs under `learn`, at its defaults."""
    design = DESIGNS[name]
    options = {"seed": seed, "effort": effort or design.effort, "threads": 1, "quiet": True}
    found: dict[str, float] = {}
    if "null" in parts:
        found["claims"] = lb.learn_policy(_log(design, design.table(2 * seed, 0.0)), **options).verdict == "better"
    if "real" not in parts:
        return found
    table = design.table(2 * seed + 1, design.effect)
    result = lb.learn_policy(_log(design, table), **options)
    found |= {"withheld": result.verdict is None, "found": result.verdict == "better"}
    if result.verdict is None:
        return found

    def true_gain(rows: pd.DataFrame, gives_b: np.ndarray) -> float:
        return np.average(rows.true_effect * gives_b, weights=rows.get("weight")) - truth["effect"] + truth["gain"]

    scored = result.scores().query("block > 0")
    tested = true_gain(table.iloc[scored.row - 1], scored["policy:B"].to_numpy())
    with warnings.catch_warnings(action="ignore"):  # Of levels that are too rare for the model to know.
        saved = true_gain(table, result.policy.probabilities(table)[:, 1])
    gain = result.gain
    return found | {"gain covered": gain.low <= tested <= gain.high, "limit holds": gain.low <= saved}


def figures(trials: pd.DataFrame, columns: list[str]) -> pd.Series:
    """A width of 1 is what the gain's actual errors call for."""
    trials = trials.astype(float).reindex(columns=[*columns, "error", "span"])
    found = trials.mean()
    found["width"] = trials.span.dropna().median() / (2 * CRITICAL_Z * np.sqrt((trials.error**2).mean()))
    return found[columns]


def print_designs(question: str, options: argparse.Namespace) -> None:
    run, columns = (trial, COLUMNS) if question == "evaluate" else (learn_trial, LEARN_COLUMNS)

    def row(name: str) -> list[object]:
        runs = min(options.runs, DESIGNS[name].most_runs or options.runs)
        arguments = [(name, seed, options.effort, truths(name), options.parts) for seed in range(runs)]
        found = figures(pd.DataFrame(in_processes(run, arguments, options.workers)), list(columns))
        return [name, runs, *("" if np.isnan(figure) else figure for figure in found)]

    names = [name for name in DESIGNS if re.search(options.only, name)]
    if question == "learn":  # It has no choice of estimator.
        names = [name for name in names if DESIGNS[name].estimator == "dr"]
    print_table(["Design", "Runs", *columns.values()], map(row, names))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--effort", help="default: each design's own")
    parser.add_argument("--only", default="", help="a pattern that a design's name must hold")
    parser.add_argument("--parts", default="null real", help="the logs with no effect, with a real one, or both")
    parser.add_argument("--data", type=Path, help="the folder of the public data sets, for ACTG175 and RHC")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    for table in options.tables:
        if table in ("evaluate", "learn"):
            print_designs(table, options)
        elif module := {"structure": structure, "censoring": censoring, "cohorts": cohorts, "doses": dose_honesty}.get(
            table
        ):
            module.print_tables(options.runs, options.effort or "quick", options.workers, options.only)
        elif table == "forward":
            forward.print_tables(options.runs, options.effort or "quick", options.workers, options.data)
        else:
            estimands.print_tables(options.runs, options.effort or "quick", options.workers, options.data, options.only)


if __name__ == "__main__":
    main()
