"""Cohorts and instruments: coverage and false claims, and real studies beside a weighted Cox model and DoubleML."""

import argparse
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import scipy
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import logged_bandits as lb
from benchmarks.cohort_designs import COHORTS, ENCOURAGEMENTS, HORIZON, OFFERS
from benchmarks.running import in_processes, print_table
from logged_bandits.base.estimate import CRITICAL_Z

HAZARD_RATIO, EFFECT = 0.6, 0.5
_QUIET = {"threads": 1, "quiet": True}
_COHORT_COLUMNS = (
    "False `better`",
    "In `learn`",
    "Values",
    "Effect",
    "Risk ratio",
    "Hazard ratio",
    "Width",
    "No verdict",
)
_OFFER_COLUMNS = ("False claim", "Offer", "Uptake", "Compliers", "Bounds", "Gives a number", "No verdict")


def covers(estimate: lb.Estimate | None, truth: float) -> float:
    """NaN where the result has no such figure. An absent limit is an infinite one."""
    if estimate is None:
        return np.nan
    return (estimate.low is None or estimate.low <= truth) and (estimate.high is None or truth <= estimate.high)


@cache
def cohort_truths(name: str) -> dict[str, float]:
    times = [COHORTS[name].event_times(HAZARD_RATIO, treats) for treats in (False, True, None)]
    free = np.array([[np.mean(one > time) for time in np.linspace(0, HORIZON, 200)] for one in times])
    (a, b, practice), middle, falls = free[:, -1], (free[:2, 1:] + free[:2, :-1]) / 2, -np.diff(free[:2])
    hazards = np.sum(falls * middle[::-1] / middle.sum(axis=0), axis=1)
    return {
        "A": a,
        "B": b,
        "practice": practice,
        "risk ratio": (1 - b) / (1 - a),
        "hazard ratio": hazards[1] / hazards[0],
    }


def learned_claim(name: str, seed: int, effort: str) -> bool:
    """Whether `learn` shows a gain where B does nothing."""
    log = lb.read_log(COHORTS[name].table(2 * seed, 1), **COHORTS[name].options)
    return lb.learn_policy(log, effort=effort, seed=seed, **_QUIET).verdict == "better"


def cohort_trial(name: str, seed: int, effort: str, truth: dict[str, float]) -> dict[str, float]:
    """One log in which B does nothing, and one in which it lowers the hazard."""
    design, options = COHORTS[name], {"effort": effort, "seed": seed, **_QUIET}
    null, real = (
        lb.read_log(design.table(2 * seed + at, ratio), **design.options) for at, ratio in enumerate((1, HAZARD_RATIO))
    )
    claim = lb.evaluate(null, {"B": lb.Always("B")}, **options).policies[0]
    found = lb.estimate_effects(real, **options | ({"method": "s", "refit": False} if isinstance(real, lb.Log) else {}))
    effect = found.average_effects["B"]
    return {
        "False `better`": claim.verdict == "better",
        "In `learn`": np.nan if seed % 4 else learned_claim(name, seed, effort),
        "No verdict": (claim.verdict in (None, "unsupported") or effect.low is None),
        "Values": np.mean([covers(found.action_values[label], truth[label]) for label in "AB"]),
        "Effect": covers(effect, truth["B"] - truth["A"]),
        "Risk ratio": covers(found.risk_ratios["B"], truth["risk ratio"]),
        "Hazard ratio": covers(found.hazard_ratios.get("B"), truth["hazard ratio"]),
        "error": effect.value - (truth["B"] - truth["A"]),
        "span": np.nan if effect.low is None else effect.high - effect.low,
    }


@cache
def offer_truths(name: str) -> dict[str, float]:
    people = ENCOURAGEMENTS[name].people(10**6, EFFECT, 2_000_000)
    uptake, on_compliers = people.true_complier.mean(), people.true_gain[people.true_complier].mean()
    return {
        "Offer": uptake * on_compliers,
        "Uptake": uptake,
        "Compliers": on_compliers,
        "Bounds": people.true_gain.mean(),
    }


def offer_trial(name: str, seed: int, effort: str, truth: dict[str, float]) -> dict[str, float]:
    design = ENCOURAGEMENTS[name]
    logs = (
        lb.read_log(design.table(2 * seed + at, size), **OFFERS, **design.options)
        for at, size in enumerate((0, EFFECT))
    )
    null, real = (lb.estimate_effects(log, effort=effort, seed=seed, **_QUIET) for log in logs)
    found = {
        "Offer": real.offer_effects,
        "Uptake": real.uptake,
        "Compliers": real.complier_effects,
        "Bounds": real.effect_bounds,
    }
    return {key: covers(one["1"], truth[key]) for key, one in found.items()} | {
        "False claim": null.complier_effects["1"].sign_shown > 0,
        "Gives a number": real.complier_effects["1"].value is not None,
        "No verdict": real.no_verdict_reason is not None,
    }


def print_tables(runs: int, effort: str, workers: int | None, only: str) -> None:
    """The columns that name a figure hold the share of its intervals that cover."""
    for designs, trial, truths, columns in (
        (COHORTS, cohort_trial, cohort_truths, _COHORT_COLUMNS),
        (ENCOURAGEMENTS, offer_trial, offer_truths, _OFFER_COLUMNS),
    ):
        rows = []
        for name in filter(lambda name: re.search(only, name), designs):
            jobs = [(name, seed, effort, truths(name)) for seed in range(runs)]
            trials = pd.DataFrame(in_processes(trial, jobs, workers)).astype(float)
            found = trials.mean()
            if "span" in trials:
                found["Width"] = trials.span.median() / (2 * CRITICAL_Z * np.sqrt(np.mean(trials.error**2)))
            rows.append([name, *("" if np.isnan(found[column]) else found[column] for column in columns)])
        print_table(["Design", *columns], rows)


def weighted_cox(x: np.ndarray, treated: np.ndarray, time: np.ndarray, event: np.ndarray) -> lb.Estimate:
    """The log hazard ratio under logistic weights, with Breslow's ties and a robust error."""
    chance = LogisticRegression(C=1e6, max_iter=1000).fit(scale(x), treated).predict_proba(scale(x))[:, 1]
    weight, at_risk = 1 / np.where(treated, chance, 1 - chance), time[event, None] <= time

    def shares(slope: float) -> np.ndarray:
        """(events, cases) of each risk set's hazard."""
        hazards = at_risk * weight * np.exp(slope * treated)
        return hazards / hazards.sum(axis=1, keepdims=True)

    slope = scipy.optimize.brentq(lambda one: weight[event] @ (treated[event] - shares(one) @ treated), -5, 5)
    mean = shares(slope) @ treated
    scores = -weight[event] @ (shares(slope) * (treated - mean[:, None]))
    scores[event] += weight[event] * (treated[event] - mean)
    return lb.Estimate.around(slope, np.sqrt(scores @ scores) / (weight[event] @ (mean * (1 - mean))))


ACTG_FEATURES = "age,wtkg,hemo,homo,drugs,karnof,oprior,z30,preanti,race,gender,str2,strat,symptom,cd40,cd80"


def beside_cox(data: Path, name: str, effort: str = "normal") -> list[list[object]]:
    """For each arm: our hazard ratio, Cox's up to the same horizon, and their distance in its standard errors."""
    if name == "ACTG175":
        table, features = pd.read_csv(data / "actg175/ACTG175.txt.gz", sep=" "), ACTG_FEATURES
        roles = {"action": "arms", "outcome": "days", "event": "cens", "horizon": 900, "propensity": 0.25}
    else:
        table, features = pd.read_parquet(data / "survival/gbsg.parquet"), "age,meno,size,grade,nodes,pgr,er"
        roles = {"action": "hormon", "outcome": "rfstime", "event": "status", "horizon": 1825}
    found = lb.estimate_effects(lb.read_log(table, features=features, **roles), method="s", effort=effort, quiet=True)
    rows = []
    for label, ours in found.hazard_ratios.items():
        pair = table[table[roles["action"]].isin([0, int(label)])]
        time, treated = pair[roles["outcome"]].to_numpy(), pair[roles["action"]].to_numpy() > 0
        event = (pair[roles["event"]].to_numpy() > 0) & (time <= roles["horizon"])
        cox = weighted_cox(pair[features.split(",")].to_numpy(), treated, time, event)
        rows.append([name, label, ours.value, np.exp(cox.value), abs(np.log(ours.value) - cox.value) / cox.std_error])
    return rows


def beside_doubleml(data: Path) -> list[object]:
    """The 401(k) data. DoubleML has the forests of its own example on them."""
    import doubleml

    table, features = (
        pd.read_parquet(data / "instruments/pension_401k.parquet"),
        "age inc educ fsize marr twoearn db pira hown",
    )
    log = lb.read_log(table, instrument="e401", action="p401", outcome="net_tfa", features=features.split())
    ours = lb.estimate_effects(log, quiet=True).complier_effects["1"]
    forest = {"n_estimators": 500, "max_features": 4, "random_state": 0}
    np.random.seed(0)  # noqa: NPY002
    theirs = doubleml.DoubleMLIIVM(
        doubleml.DoubleMLData(table.astype(float), "net_tfa", "p401", features.split(), "e401"),
        RandomForestRegressor(max_depth=7, min_samples_leaf=3, **forest),
        *(RandomForestClassifier(max_depth=5, min_samples_leaf=7, **forest) for _ in range(2)),
        subgroups={"always_takers": False, "never_takers": True},
    ).fit()
    value, error = theirs.coef[0], theirs.se[0]
    figures = (f"{one:,.0f} ({spread:,.0f})" for one, spread in ((ours.value, ours.std_error), (value, error)))
    return [*figures, (ours.high - ours.low) / (2 * CRITICAL_Z * error)]


def main() -> None:
    parser = argparse.ArgumentParser(description="Real studies beside peers. It needs the package doubleml.")
    parser.add_argument("--data", type=Path, required=True, help="the folder of the public data sets")
    data = parser.parse_args().data
    rows = [row for name in ("ACTG175", "GBSG") for row in beside_cox(data, name)]
    print_table(["Study", "Arm", "Ours", "Weighted Cox", "Apart, in standard errors"], rows)
    print_table(["Ours", "DoubleML", "Width over DoubleML's"], [beside_doubleml(data)])


if __name__ == "__main__":
    main()
