"""Doses: the policies' scores beside Vowpal Wabbit's CATS, the error of the average curve, and the time."""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import logged_bandits as lb
from benchmarks.running import in_processes, measure_cli, print_table

RANGES = {"warfarin": (5, 80), "discount": (0, 40)}
_VW_SETTINGS = list(itertools.product((4, 8, 32), (0.05, 0.12, 0.25), (0.05, 0.5), (False, True)))
_VW_PASSES = 3


def score(test: pd.DataFrame, doses: np.ndarray, low: float, high: float) -> float:
    """The share of the attainable gain. `truth` has the mean outcome at equally spaced doses."""
    truth = np.stack(test.truth)
    nearest = np.rint((doses - low) / (high - low) * (truth.shape[1] - 1)).astype(int).clip(0, truth.shape[1] - 1)
    practice = test.logged_value.mean()
    return (truth[np.arange(len(test)), nearest].mean() - practice) / (truth.max(axis=1).mean() - practice)


def _task(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    return pd.read_parquet(folder / "train.parquet"), pd.read_parquet(folder / "test.parquet")


def cats(folder: Path, density: np.ndarray, setting: tuple[int, float, float, bool]) -> float:
    """Its tree's own choice, which is the middle of the densest piece of its distribution."""
    import vowpalwabbit

    leaves, width, rate, centred = setting
    train, test = _task(folder)
    low, high = RANGES[folder.name]
    x = pd.get_dummies(pd.concat([train, test])[train.columns.drop(["action", "outcome"])], dtype=float)
    x = ((x - x.mean()) / x.std()).fillna(0).clip(-4, 4).to_numpy()
    features = [" ".join(f"f{at}:{value:.4g}" for at, value in enumerate(row)) for row in x]
    cost = ((train.outcome.mean() if centred else train.outcome.max()) - train.outcome) / train.outcome.std()
    workspace = vowpalwabbit.Workspace(
        f"--cats_pdf {leaves} --min_value {low} --max_value {high} --bandwidth {width * (high - low)} -l {rate} --quiet"
    )
    for _ in range(_VW_PASSES):
        for dose, paid, chance, case in zip(train.action, cost, density, features, strict=False):
            workspace.learn(f"ca {dose}:{paid}:{chance} | {case}")
    pieces = (max(workspace.predict(f"| {case}"), key=lambda piece: piece[2]) for case in features[len(train) :])
    return score(test, np.array([(start + end) / 2 for start, end, _ in pieces]), low, high)


def policy_row(folder: Path, workers: int | None) -> list[object]:
    train, test = _task(folder)
    log = lb.read_log(train, action="action", outcome="outcome", dose=True)
    results = [lb.learn_policy(log, effort=effort, quiet=True) for effort in ("normal", "quick")]
    ours = [score(test, one.policy.predict(test), *RANGES[folder.name]) for one in results]
    density = results[0].scores().propensity.to_numpy()
    return [folder.name, *ours, max(in_processes(cats, [(folder, density, one) for one in _VW_SETTINGS], workers))]


def curve_errors(rows: pd.DataFrame) -> tuple[float, float, float]:
    """At the test rows' doses, from the other rows: the squared errors of our curve and the plain one, and coverage."""
    train, test = rows[rows.split == "train"], rows[rows.split == "test"]
    features = rows.columns[: rows.columns.get_loc("t")]
    log = lb.read_log(train, action="t", outcome="y", features=list(features), dose=True)
    curve = [point for point in lb.estimate_effects(log, threads=1, quiet=True).dose_curve if point.value.value]

    def truth(dose: np.ndarray) -> np.ndarray:
        return rows.true_scale.mean() * np.sin(3 * np.pi * dose) / (1.2 - dose)

    doses, values, naive, low, high = np.array(
        [(one.dose, one.value.value, one.naive, one.value.low, one.value.high) for one in curve], float
    ).T
    ours, plain = (np.mean((np.interp(test.t, doses, one) - truth(test.t)) ** 2) for one in (values, naive))
    return ours, plain, np.mean((low <= truth(doses)) & (truth(doses) <= high), where=~np.isnan(low))


def speed_row(rows: int, features: int) -> list[object]:
    """Whole commands, as medians of three."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(features, rows))
    dose = expit(0.5 * x[0] - 0.4 * (x[1] > 0) + rng.normal(size=rows))
    outcome = rng.normal(x[0] + np.sin(2 * x[2]) + x[1] * x[3] - 6 * (dose - 0.5 - 0.1 * x[4]) ** 2)
    table = pd.DataFrame(x.T).add_prefix("x").assign(y=outcome, dose=dose, band=pd.qcut(dose, 5, labels=list("abcde")))
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder) / "log.csv", index=False)
        usual = ["learn", path, "--outcome", "y", "--features", "x*", "--out", folder, "--action"]
        runs = [[measure_cli(*usual, *own).seconds for own in (["dose", "--dose"], ["band"])] for _ in range(3)]
    of_doses, of_bands = np.median(runs, axis=0)
    return [f"{rows:,} x {features}", f"{of_doses:.1f}", f"{of_bands:.1f}", f"{of_doses / of_bands:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--doses", type=Path, help="the folder of the two tasks")
    parser.add_argument("--data", type=Path, help="the folder of the public data sets")
    parser.add_argument("--speed", action="store_true", help="time `learn` beside five actions on the same rows")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    if options.doses:
        rows = (policy_row(options.doses / name, options.workers) for name in RANGES)
        print_table(["Task", "Ours", "Ours, quick", "CATS, tuned"], rows)
    if options.data:
        draws = pd.read_parquet(options.data / "dose/ihdp_continuous.parquet").groupby("realisation")
        found = np.array(in_processes(curve_errors, [(rows,) for _, rows in draws], options.workers))
        print_table(["Squared error", "Of the plain curve", "Coverage"], [found.mean(axis=0)])
    if options.speed:
        print_table(["Rows", "Doses", "Five actions", "Ratio"], [speed_row(2000, 10), speed_row(10_000, 20)])


if __name__ == "__main__":
    main()
