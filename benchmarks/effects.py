"""Errors of per-case effects: on IHDP, RealCause and Jobs, and beside EconML on simulations and the suite."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import logged_bandits as lb
from benchmarks.running import in_processes, print_table
from benchmarks.simulations import World
from benchmarks.tasks import realcause_draw, suite_draw
from logged_bandits.effects.registry import EFFECT_LEARNERS
from logged_bandits.policies.effect_model import Uncertainty

SHAPES = ("steps", "interactions", "weak overlap", "80 features")
SUBGROUPS = {  # Each holds about a tenth of the cases.
    "A yes/no feature": lambda x: x[:, 7] > 0,
    "Above a threshold": lambda x: x[:, 4] > 1.28,
    "Those at most risk": lambda x: x[:, 0] > 1.28,
    "Above two thresholds": lambda x: (x[:, 4] > 0.5) & (x[:, 5] > 0.5),
    "Nobody": lambda x: np.zeros(len(x), bool),
}
ECONML = ("EconML causal forest", "X-learner", "T-learner")


def fitted(log: lb.Log, method: str) -> lb.EffectModel:
    """The model that `effects` saves, without the held-out test before it."""
    return EFFECT_LEARNERS[method](threads=1).fit(log).model_


def root_pehe(truth: np.ndarray, effects: np.ndarray) -> float:
    return float(np.sqrt(np.mean((effects - truth) ** 2)))


def errors(model: lb.EffectModel, cases: pd.DataFrame, truth: np.ndarray) -> tuple[float, float]:
    """Root PEHE, and the share of true effects inside their intervals."""
    covered = np.nan
    if model.uncertainty:
        low, high = model.effect_interval(cases)
        covered = np.mean((low <= truth) & (truth <= high))
    return root_pehe(truth, model.effect(cases)), float(covered)


def econml_effects(x: np.ndarray, action: Any, outcome: Any, new: np.ndarray) -> list[np.ndarray]:
    """(n, k - 1) from each of ECONML."""
    from econml.dml import CausalForestDML
    from econml.metalearners import TLearner, XLearner
    from lightgbm import LGBMClassifier, LGBMRegressor

    trees = {"n_estimators": 100, "learning_rate": 0.05, "num_leaves": 15, "verbose": -1, "n_jobs": 1}
    models = {"model_y": LGBMRegressor(**trees), "model_t": LGBMClassifier(**trees)}
    peers = [
        CausalForestDML(**models, discrete_treatment=True, n_estimators=200, n_jobs=1, random_state=0),
        XLearner(models=LGBMRegressor(**trees), propensity_model=LGBMClassifier(**trees)),
        TLearner(models=LGBMRegressor(**trees | {"num_leaves": 8})),
    ]
    return [peer.fit(outcome, action, X=x).const_marginal_effect(new).reshape(len(new), -1) for peer in peers]


def ihdp(data: Path, methods: list[str], realisation: int) -> list[tuple[float, float]]:
    table = pd.read_parquet(data / "ihdp" / "ihdp_100.parquet", filters=[("realisation", "==", realisation)])
    test = table[table.split == "test"]
    table = table.drop(columns=["ycf", "mu0", "mu1", "unit", "realisation"])
    log = lb.read_log(table[table.split == "train"], action="t", outcome="yf")
    models = {method: fitted(log, method) for method in methods if method != "gp" or "auto" not in methods}
    if "gp" in methods and "auto" in methods:  # auto has just fitted that very process.
        auto, process = models["auto"], models["auto"].uncertainty.process
        models["gp"] = replace(auto, rule=replace(auto.rule, scorer=process), uncertainty=Uncertainty(process))
    return [errors(models[method], test, (test.mu1 - test.mu0).to_numpy()[:, None]) for method in methods]


def jobs(data: Path, method: str, fold: int) -> tuple[float, float]:
    """Policy risk on the randomised test rows, and the error of the effect on the treated."""
    table = pd.read_parquet(data / "jobs" / "jobs.parquet")
    log = lb.read_log(table[~table[f"test_{fold}"]], action="t", outcome="yf", ignore="e,unit,test_*")
    test = table[table[f"test_{fold}"] & (table.e == 1)]
    effect = fitted(log, method).effect(test)[:, 0]
    treat, outcome, treated = effect > 0, test.yf.to_numpy(), test.t.to_numpy() == 1
    cells = [(treat.mean(), treat & treated), (1 - treat.mean(), ~treat & ~treated)]
    risk = 1 - sum(share * outcome[rows].mean() for share, rows in cells if rows.any())
    return risk, abs(effect[treated].mean() - (outcome[treated].mean() - outcome[~treated].mean()))


def realcause(data: Path, constant: bool, run: int) -> tuple[float, float]:
    """The recorded effects hold the outcomes' noise, so the intervals are judged on a fit to them."""
    from lightgbm import LGBMRegressor

    train, test, truth = realcause_draw(data, run - 1, constant)
    model = fitted(lb.read_log(train, action="action", outcome="outcome"), "auto")
    features, recorded = test.drop(columns=["action", "outcome"]), truth[["1"]].to_numpy()
    trees = LGBMRegressor(learning_rate=0.05, num_leaves=8, verbose=-1, n_jobs=1).fit(features, recorded[:, 0])
    return errors(model, test, recorded)[0], errors(model, test, trees.predict(features)[:, None])[1]


def simulate(shape: str, rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 80 if shape == "80 features" else 10))
    prognosis = x[:, 0] + (x[:, 1] > 0) + 0.5 * x[:, 2] * x[:, 3]
    effect = {
        "steps": 1.0 * (x[:, 0] > 0.5) - 1.0 * ((x[:, 4] < -0.3) & (x[:, 5] > 0)),
        "interactions": 0.7 * x[:, 0] * x[:, 4] + 0.5 * np.abs(x[:, 5]),
        "weak overlap": 0.5 + np.tanh(x[:, 4]) + 0.3 * x[:, 0],
        "80 features": 1.0 * (x[:, 4] > 0) + 0.5 * x[:, 5] * (x[:, 0] > 0),
    }[shape]
    action = 1 * (rng.random(rows) < expit((2.5 if shape == "weak overlap" else 0.7) * (x[:, 0] - 0.5 * x[:, 1])))
    return pd.DataFrame(x).add_prefix("x").assign(
        action=action, outcome=rng.normal(prognosis + action * effect)
    ), effect[:, None]


def beside_econml(suite: Path, name: str, draw: int) -> list[float]:
    if name in SHAPES:
        (train, _), (test, truth) = (
            simulate(name, 5000 if name == "80 features" else 3000, draw),
            simulate(name, 2000, 0),
        )
    else:
        train, test, means = suite_draw(suite / f"{name}-{draw}.parquet")
        train = train.drop(columns="propensity")
    log = lb.read_log(train, action="action", outcome="outcome")
    model = EFFECT_LEARNERS["auto"](reference=log.actions[0], threads=1).fit(log).model_
    if name not in SHAPES:
        truth = means[list(log.actions[1:])].to_numpy() - means[[log.actions[0]]].to_numpy()
    both = pd.get_dummies(pd.concat([train, test])[log.features]).astype(float)
    x, new = np.split(both.fillna(both.mean()).to_numpy(), [len(train)])
    error, covered = errors(model, test, truth)
    rivals = econml_effects(x, log.sample.action, log.sample.outcome, new)
    return [error, *map(partial(root_pehe, truth), rivals), covered]


def harmed_subgroup(name: str, rows: int, seed: int) -> list[float]:
    """The coverage of the harmed cases and of the rest, and the mean width. The effects are -1 and 0.5."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows + 2000, 8))
    x[:, 7] = rng.random(len(x)) < 0.1
    is_harmed = SUBGROUPS[name](x)
    effect, action = np.where(is_harmed, -1, 0.5), 1 * (rng.random(len(x)) < expit(0.7 * x[:, 0] - 0.3 * x[:, 1]))
    outcome = rng.normal(x[:, 0] + np.sin(x[:, 1]) + 0.5 * x[:, 2] * x[:, 3] + action * effect)
    table = pd.DataFrame(x).add_prefix("x").assign(action=action, outcome=outcome)
    model = fitted(lb.read_log(table[:rows], action="action", outcome="outcome"), "auto")
    low, high = (end[:, 0] for end in model.effect_interval(table[rows:]))
    covered, is_harmed = (low <= effect[rows:]) & (effect[rows:] <= high), is_harmed[rows:]
    return [covered[is_harmed].mean() if is_harmed.any() else np.nan, covered[~is_harmed].mean(), np.mean(high - low)]


def claims_heterogeneity(seed: int) -> bool:
    table, _ = World("curved", actions=2, effect=0).draw(600, seed)
    log = lb.read_log(table.assign(outcome=table.outcome + table.action), action="action", outcome="outcome")
    return lb.estimate_effects(log, refit=False, seed=seed, threads=1, quiet=True).calibration.heterogeneity_shown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds ihdp/, jobs/ and realcause/")
    parser.add_argument("--suite", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", default=["ihdp", "jobs", "realcause", "peers", "harmed", "constant"])
    parser.add_argument("--methods", nargs="+", default=["auto", "gp", "cfr"])
    parser.add_argument("--runs", type=int, default=100, help="of IHDP, and of the constant effect")
    parser.add_argument("--draws", type=int, default=1, help="of each comparison with EconML, up to 3")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()

    def each(task: object, first: object, name: object, count: int) -> np.ndarray:
        return np.array(in_processes(task, [(first, name, run + 1) for run in range(count)], options.workers))

    if "ihdp" in options.parts:
        found = zip(
            options.methods, each(ihdp, options.data, options.methods, options.runs).swapaxes(0, 1), strict=True
        )
        rows = ([method, one[:, 0].mean(), np.median(one[:, 0]), one[:, 1].mean()] for method, one in found)
        print_table(["IHDP", "Mean root PEHE", "Median", "Coverage"], rows)
    if "peers" in options.parts:
        rows = (
            [name, *each(beside_econml, options.suite, name, options.draws).mean(axis=0)]
            for name in (*SHAPES, "icu", "mailing")
        )
        print_table(["Root PEHE", "auto", *ECONML, "Coverage of auto"], rows)
    if "realcause" in options.parts:
        rows = ([constant, *each(realcause, options.data, constant, 3).mean(axis=0)] for constant in (False, True))
        print_table(["RealCause: a constant effect", "Root PEHE", "Coverage"], rows)
    if "harmed" in options.parts:
        logs = [(name, size) for name in SUBGROUPS for size in (1000, 4000)]
        rows = ([*log, *each(harmed_subgroup, *log, 6).mean(axis=0)] for log in logs)
        print_table(["Harmed", "Rows", "Covers them", "Covers the rest", "Width"], rows)
    if "jobs" in options.parts:
        rows = ([method, *each(jobs, options.data, method, 10).mean(axis=0)] for method in options.methods)
        print_table(["Jobs", "Policy risk", "Error of the effect on the treated"], rows)
    if "constant" in options.parts:
        claims = in_processes(claims_heterogeneity, [(seed,) for seed in range(options.runs)], options.workers)
        print(f"With a constant effect, heterogeneity was claimed in {sum(claims)} of {len(claims)} runs.")


if __name__ == "__main__":
    main()
