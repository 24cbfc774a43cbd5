"""The policy suite: each method's share of the attainable gain, beside the suite's baseline."""

import argparse
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import logged_bandits as lb
from benchmarks.running import in_processes, print_table
from benchmarks.tasks import suite_draw
from logged_bandits.base.effort import Effort
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.learners.task import PolicyTask
from logged_bandits.nuisance.estimates import NuisanceFit
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.parallel.threads import using_threads

VARIANTS = {
    **{name: learner() for name, learner in LEARNERS.items() if name != "tree"},
    "dacpol, lambda 0": lb.DACPOL(strength=0),
    "dacpol, lambda > 0": lb.DACPOL(strength=(0.3, 1)),
    "dacpol paper, lambda 0": lb.DACPOL(objective="paper", strength=0),
    "dacpol paper, lambda > 0": lb.DACPOL(objective="paper", strength=(0.3, 1)),
    "dacpol paper, lambda > 0, y in [0, 1]": lb.DACPOL(objective="paper", strength=(0.3, 1), centre=False),
    "deep-treat paper": lb.DeepTreat(objective="paper"),
    "poem paper": lb.POEM(objective="paper"),
    "norm-poem paper": lb.NormPOEM(objective="paper"),
}


def each_method(
    train: pd.DataFrame, test: pd.DataFrame, methods: Iterable[str], effort: Effort
) -> dict[str, np.ndarray]:
    """Each method's choices for the test rows, after tuning on all training rows. They share one outcome model.

    Only POEM and Norm-POEM read the recorded propensities.
    """
    log, models, choices = (
        lb.read_log(train, action="action", outcome="outcome", ignore="propensity"),
        NuisanceModels(effort),
        {},
    )
    with using_threads(1):
        nuisances, _ = NuisanceFit.of(log, models)
        estimated = replace(PolicyTask.of(log, nuisances, models), reports=False)
        recorded = estimated.varied(propensity=train.propensity.to_numpy())
        for method in methods:
            rule = VARIANTS[method].learn(recorded if "poem" in method else estimated).rule
            choices[method] = lb.Policy.of(log, rule, method=method, rows=np.arange(len(log))).predict(test)
    return choices


def run(path: Path, methods: list[str], effort: Effort) -> tuple[dict[str, float], str | None]:
    """Each method's score on one log, and the method that `auto` chose."""
    draw = suite_draw(path)
    train, test, _ = draw
    singles = [method for method in methods if method != "auto"]
    choices, winner = each_method(train, test, singles, effort) if singles else {}, None
    if "auto" in methods:
        log = lb.read_log(train, action="action", outcome="outcome", ignore="propensity")
        result = lb.learn_policy(log, effort=effort, threads=1, quiet=True)
        choices["auto"], winner = result.policy.predict(test), result.method
        fitted = (one for one in result.candidates if one.validation_value is not None)
        tried = {one.method: one.validation_value for one in fitted if one.method in choices}
        if len(tried) > 1:
            choices["the best validation value"] = choices[max(tried, key=tried.get)]
    return {method: draw.share_of_gain(chosen) for method, chosen in choices.items()}, winner


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, required=True, help="the folder with the logs and scores.csv")
    parser.add_argument("--methods", nargs="+", default=["auto", *VARIANTS])
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--logs", default="*")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    paths = sorted(options.suite.glob(f"{options.logs}.parquet"))
    found, winners = zip(
        *in_processes(run, [(path, options.methods, options.effort) for path in paths], options.workers), strict=True
    )
    scores = pd.DataFrame(found, index=[path.stem for path in paths])
    scores.insert(0, "baseline", pd.read_csv(options.suite / "scores.csv", index_col="log").baseline)
    tasks = scores.groupby(scores.index.str.rpartition("-").get_level_values(0)).mean()
    print_table(["Method", *tasks.index, "Mean"], ([method, *tasks[method], tasks[method].mean()] for method in tasks))
    print("Chosen by auto:", dict(Counter(winners)))


if __name__ == "__main__":
    main()
