"""A limit on a harm: does it hold on new cases, and how much of the best gain within it does the policy win?"""

import argparse
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

import logged_bandits as lb
from benchmarks.running import in_processes, print_table

_NEW_CASES = 20_000
_STROKE_FEATURES = ["RDELAY", "RCONSC", "SEX", "AGE", "RSLEEP", "RATRIAL", "RCT", "RVISINF", "RSBP", "STYPE", "RXASP"]


class Cases(NamedTuple):
    features: pd.DataFrame
    chances: np.ndarray  # (n, k) of each action in the log,
    benefit: np.ndarray  # and the true means of the two outcomes.
    harm: np.ndarray


class Design(NamedTuple):
    cases: Callable[[np.random.Generator, int], Cases]
    rows: int
    limit: float
    binary: bool = True


def _features(x: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(x.T).add_prefix("x")


def one_drug(rng: np.random.Generator, rows: int) -> Cases:
    """It helps nearly all, and harms the frail, who get it less often."""
    x = rng.normal(size=(6, rows))
    arm = np.array([0, 1])
    benefit = expit(-0.3 + 0.5 * x[2, :, None] + arm * (1 + 0.7 * x[0, :, None]))
    harm = expit(-3 + arm * (1.6 + x[1, :, None]))
    return Cases(_features(x), softmax(arm * (0.4 * x[2] - 0.4 * x[1])[:, None], axis=1), benefit, harm)


def three_doses(rng: np.random.Generator, rows: int) -> Cases:
    x = rng.normal(size=(6, rows))
    dose = np.array([0, 1, 2])
    benefit = x[2, :, None] + np.sqrt(dose) * (0.8 + 0.5 * x[0, :, None])
    harm = 1 + 0.3 * x[2, :, None] + dose**2 * (0.2 + 0.4 * (x[1, :, None] > 0))
    return Cases(_features(x), softmax(dose * 0.4 * x[2, :, None], axis=1), benefit, harm)


def alike_for_all(rng: np.random.Generator, rows: int) -> Cases:
    """No feature matters to the effects, so only a mixture can meet the limit."""
    x = rng.normal(size=(6, rows))
    arm = np.array([0, 1])
    return Cases(
        _features(x),
        np.full((rows, 2), 0.5),
        np.tile(0.4 + 0.2 * arm, (rows, 1)),
        np.tile(0.05 + 0.15 * arm, (rows, 1)),
    )


def stroke_trial(data: Path) -> pd.DataFrame:
    """Heparin against none, with a further ischaemic stroke and a major bleed within 14 days."""
    trial = pd.read_parquet(data / "survival/ist.parquet")
    return trial[_STROKE_FEATURES].assign(
        heparin=np.where(trial.RXHEP == "N", 0, 1),
        recurrence=trial.ISC14.astype(int),
        bleed=(trial.H14 | trial.TRAN14).astype(int),
    )


def stroke_model(data: Path, rng: np.random.Generator, rows: int) -> Cases:
    """The trial's patients, with logistic models of its two outcomes for the truth."""
    trial = stroke_trial(data)
    x = pd.get_dummies(trial[_STROKE_FEATURES], dtype=float)
    x = (x - x.mean()) / x.std()
    drawn = rng.integers(len(trial), size=rows)

    def risks(outcome: str) -> np.ndarray:
        model = LogisticRegression().fit(x.assign(heparin=trial.heparin), trial[outcome])
        return np.column_stack([model.predict_proba(x.assign(heparin=arm))[drawn, 1] for arm in (0, 1)])

    features = trial[_STROKE_FEATURES].iloc[drawn].reset_index(drop=True)
    return Cases(features, np.full((rows, 2), 0.5), 1 - risks("recurrence"), risks("bleed"))


def best_within(cases: Cases, limit: float) -> float:
    """The value of the best policy within the limit, which is the least of its Lagrangian dual."""

    def dual(price: float) -> float:
        return (cases.benefit - price * cases.harm).max(axis=1).mean() + price * limit

    return scipy.optimize.minimize_scalar(dual, bounds=(0, 100), options={"xatol": 1e-8}).fun


def simulated(design: Design, seed: int, effort: str) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    cases = design.cases(rng, design.rows)
    action = (rng.random((design.rows, 1)) > cases.chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    benefit, harm = (one[np.arange(design.rows), action] for one in (cases.benefit, cases.harm))
    draw = partial(rng.binomial, 1) if design.binary else rng.normal
    table = cases.features.assign(action=action, benefit=draw(benefit), harm=draw(harm))
    log = lb.read_log(table, action="action", outcome="benefit")
    result = lb.learn_policy(log, at_most={"harm": design.limit}, effort=effort, seed=seed, threads=1, quiet=True)
    new = design.cases(rng, _NEW_CASES)
    policy = result.policy.probabilities(new.features)
    safest = new.benefit[:, 0].mean()
    return {
        "harm": np.sum(policy * new.harm, axis=1).mean() / design.limit,
        "gain": np.sum(policy * new.benefit, axis=1).mean() - safest,
        "best": best_within(new, design.limit) - safest,
    }


def real_stroke(data: Path, limit: float, seed: int, effort: str) -> dict[str, float]:
    """Learned on half of the patients, and scored on the others by their randomised arms."""
    trial = stroke_trial(data).sample(frac=1, random_state=seed)
    train, test = trial.iloc[::2], trial.iloc[1::2]
    roles: dict[str, Any] = {"action": "heparin", "outcome": "recurrence", "minimize": True, "propensity": 0.5}
    options: dict[str, Any] = {"effort": effort, "seed": seed, "threads": 1, "quiet": True}
    learned = lb.learn_policy(lb.read_log(train, **roles, randomised=True), at_most={"bleed": limit}, **options)
    treated = learned.policy.probabilities(test)[:, 1]
    followed = 2 * np.where(test.heparin, treated, 1 - treated)
    means = test.groupby("heparin")[["recurrence", "bleed"]].mean()
    bleed, recurrence = (np.average(test[name], weights=followed) for name in ("bleed", "recurrence"))
    share = np.clip((limit - means.bleed[0]) / (means.bleed[1] - means.bleed[0]), 0, 1)
    without = means.recurrence[0]
    return {"harm": bleed / limit, "gain": without - recurrence, "best": share * (without - means.recurrence[1])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of the public data sets, for the stroke trial")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--only", default="", help="a pattern that a design's name must hold")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    trials = {
        "One drug": partial(simulated, Design(one_drug, 8000, 0.1)),
        "Three doses": partial(simulated, Design(three_doses, 4000, 1.4, binary=False)),
        "Alike for all": partial(simulated, Design(alike_for_all, 4000, 0.12)),
    }
    if options.data:
        stroke = Design(partial(stroke_model, options.data), 19_435, 0.016)
        trials["Stroke trial, modelled"] = partial(simulated, stroke)
        trials["Stroke trial"] = partial(real_stroke, options.data, stroke.limit)

    def row(name: str) -> list[object]:
        runs = [(seed, options.effort) for seed in range(options.runs)]
        found = pd.DataFrame(in_processes(trials[name], runs, options.workers))
        gain, best = found.gain.mean(), found.best.mean()
        return [name, found.harm.mean(), (found.harm - 1).abs().mean(), f"{gain:.4f}", f"{best:.4f}", gain / best]

    header = ["Design", "Harm over the limit", "Mean miss", "Gain", "Best gain", "Share won"]
    print_table(header, (row(name) for name in trials if re.search(options.only, name)))


if __name__ == "__main__":
    main()
