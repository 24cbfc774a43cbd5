"""Coverage and width on random worlds, by trait. Follow any cluster of misses or of wide intervals to its cause."""

import argparse
import warnings
from itertools import count, islice
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binom

import logged_bandits as lb
from benchmarks.random_worlds import SHIFT, TRAITS, Truth, World, kind_of, world
from benchmarks.running import in_processes, print_table
from logged_bandits.base.estimate import ALPHA, CRITICAL_Z

_CLEAR = 3.0  # The oracle's standard errors.


def answer(drawn: World, effort: str) -> tuple[lb.Estimate, Truth, bool, list[str]]:
    """The estimate that the world's question asks for, its truth, whether it is evidence, and the warnings."""
    log = lb.read_log(drawn.table, **drawn.options)
    options = {"effort": effort, "threads": 1, "quiet": True}
    question, k = drawn.traits["question"], drawn.means.shape[1]
    if question == "evaluate":
        policy = lb.Shift(SHIFT) if drawn.traits["kind"] == "doses" else lb.PolicyColumn("rule")
        result = lb.evaluate(log, {"rule": policy}, **options)
        estimate, reason = result.policies[0].gain, result.policies[0].no_verdict_reason
        truth = drawn.gain(np.eye(k)[drawn.rule])
    elif question == "learn":
        result = lb.learn_policy(log, **options)
        estimate, reason = result.gain, result.no_verdict_reason
        scored = result.scores().query("block > 0")
        rows = scored.row.to_numpy() - 1
        if drawn.candidates is None:
            truth = drawn.gain(scored.filter(like="policy:").to_numpy(), rows)
        else:
            truth = drawn.gain(1.0 * (drawn.candidates[rows] == scored.policy_item.to_numpy(int)[:, None]), rows)
    else:
        result = lb.estimate_effects(log, method="s", reference="A", refit=False, **options)
        on_treated = question == "effect on the treated"
        estimate = (result.effects_on_treated if on_treated else result.average_effects)[log.actions[-1]]
        reason, truth = result.no_verdict_reason, drawn.effect(on_treated=on_treated)
    return estimate, truth, reason is None, sorted({one.code for one in result.warnings})


def judged(seed: int, effort: str) -> dict[str, object]:
    drawn = world(seed)
    found = {"seed": seed, **drawn.traits, "is evidence": False}
    try:
        with warnings.catch_warnings(action="ignore"):
            estimate, truth, is_evidence, codes = answer(drawn, effort)
    except lb.InputError as refusal:
        return found | {"warnings": f"refused: {refusal}"}
    limits = {"value": estimate.value, "low": estimate.low, "high": estimate.high}
    known = {"truth": truth.value, "oracle": truth.oracle_error, "oracle's miss": truth.oracle_miss}
    return found | limits | known | {"is evidence": is_evidence, "warnings": " ".join(codes)}


def figures(worlds: pd.DataFrame, comparisons: int) -> list[object]:
    """A star marks a coverage that is too low to be chance, among that many. The oracle's shows the logs' luck."""
    given = worlds[worlds["is evidence"]]
    span = given.high - given.low
    miss = np.maximum(given.low - given.truth, given.truth - given.high)
    covered = miss <= 1e-12
    width = (span / (2 * CRITICAL_Z * given.oracle)).dropna()
    clear = given[given.truth.abs() > _CLEAR * given.oracle]
    is_low = binom.cdf(covered.sum(), len(given), 1 - ALPHA) < ALPHA / comparisons
    return [
        len(worlds),
        f"{covered.mean():.3f}{' *' * int(is_low)}",
        float(np.mean(given["oracle's miss"].abs() <= CRITICAL_Z * given.oracle + 1e-12)),
        int(np.sum(miss > span / 2 + 1e-12)),
        f"{width.median():.2f}",
        f"{width.quantile(0.9):.2f}",
        f"{np.mean((clear.low > 0) | (clear.high < 0)):.2f}" if len(clear) else "",
        1 - len(given) / len(worlds),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=600)
    parser.add_argument("--kind", choices=sorted(set(TRAITS["kind"])), help="only the worlds of this kind")
    parser.add_argument("--effort", default="quick")
    parser.add_argument("--out", type=Path, help="a CSV file for each world's traits and result")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    wanted = (seed for seed in count(options.first_seed) if not options.kind or kind_of(seed) == options.kind)
    seeds = islice(wanted, options.runs)
    worlds = pd.DataFrame(in_processes(judged, [(seed, options.effort) for seed in seeds], options.workers))
    if options.out:
        worlds.to_csv(options.out, index=False)
    parts = {f"{trait}: {value}": part for trait in TRAITS for value, part in worlds.groupby(trait)}
    rows = [["All", *figures(worlds, 1)], *([name, *figures(part, len(parts))] for name, part in parts.items())]
    header = [
        "Coverage",
        "The oracle's",
        "Gross misses",
        "Median width",
        "Ninth decile",
        "Clear gains shown",
        "No verdict",
    ]
    print_table(["Trait", "Worlds", *header], rows)


if __name__ == "__main__":
    main()
