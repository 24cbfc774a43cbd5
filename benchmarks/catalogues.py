"""Catalogues: decisions beside Vowpal Wabbit, Open Bandit's logs, and the cost of large ones."""

import argparse
import itertools
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit, softmax

import logged_bandits as lb
from benchmarks.running import measure_cli, print_table

TASKS = ("ads", "tags", "videos")
ROLES = {"action": "action", "outcome": "outcome", "propensity": "propensity"}
_NOT_FEATURES = [*ROLES, "candidates", "truth", "logged_value"]
# The rate, whether rows are weighted, and whether an item's ID is a feature.
_VW_SETTINGS = list(itertools.product((0.003, 0.01, 0.03, 0.1), (False, True), (False, True)))
_VW_PASSES = 3


class Task:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.train, self.test, self.items = (
            pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test", "items")
        )
        self.ids = pd.Index(self.items.action)
        lists = self.test.get("candidates", [self.ids] * len(self.test))
        self.offered = np.array([self.ids.get_indexer(one) for one in lists])
        self.is_new = ~self.ids.isin(self.train.action)[self.offered]

    def share(self, places: np.ndarray, among_new: bool = False) -> float:
        """Of the attainable gain. Among new items, it is over a random one, in the rows that offer two or more."""
        truth = np.stack(self.test.truth)
        rows = np.arange(len(truth))
        if not among_new:
            start = self.test.logged_value.mean()
            return (truth[rows, places].mean() - start) / (truth.max(axis=1).mean() - start)
        rows = np.flatnonzero(self.is_new.sum(axis=1) > 1)
        if not len(rows):
            return np.nan
        of_new = np.where(self.is_new, truth, np.nan)[rows]
        start = np.nanmean(of_new, axis=1).mean()
        return (truth[rows, places[rows]].mean() - start) / (np.nanmax(of_new, axis=1).mean() - start)


def ours(task: Task, method: str) -> tuple[float, float, float]:
    """The score, that among new items, and the seconds."""
    start = time.perf_counter()
    candidates = "candidates" if "candidates" in task.train else None
    log = lb.read_log(task.train, **ROLES, items=task.items, candidates=candidates)
    # The saved policy is the same either way, and the test would take most of a network's time.
    learner = {"poem": lb.POEM, "dacpol": lb.DACPOL}.get(method)
    policy = learner().fit(log).policy_ if learner else lb.learn_policy(log, method=method, quiet=True).policy
    seconds = time.perf_counter() - start
    cases = task.test.drop(columns=["truth", "logged_value"])

    def places(table: pd.DataFrame, **options: object) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):  # That some items are new.
            chosen = task.ids.get_indexer(policy.predict(table, **options))
        return (task.offered == chosen[:, None]).argmax(axis=1)

    only_new = [
        list(task.ids[row[new] if new.any() else row]) for row, new in zip(task.offered, task.is_new, strict=True)
    ]
    among_new = task.share(places(cases.assign(new=only_new), candidates="new"), among_new=True)
    return task.share(places(cases)), among_new, seconds


def vowpal_wabbit(task: Task) -> tuple[float, float, float]:
    """The regression that `--cb_type mtr` performs, with `-q` between cases and items.

    It gets standardised features and the best of 32 settings, chosen on the truth. The seconds are those of one.
    """
    from vowpalwabbit import Workspace

    x, x_test = np.split(_standardised(pd.concat([task.train, task.test])), [len(task.train)])
    if x.shape[1] > 40:
        axes = np.linalg.svd(x, full_matrices=False)[2][:40].T
        x, x_test = (part @ axes / (x @ axes).std(axis=0) for part in (x, x_test))
    v = _standardised(task.items)
    cases = [f"|x {_words(row)}" for row in x]
    logged = task.ids.get_indexer(task.train.action)
    weights = 1 / task.train.propensity / (1 / task.train.propensity).mean()
    found = []
    for rate, weighted, by_id in _VW_SETTINGS:
        of_items = [f"|v {_words(row)}" + f" |i {item}" * by_id for item, row in enumerate(v)]
        lines = [
            f"{y} {w if weighted else 1:.4g} {case} {of_items[item]}"
            for y, w, case, item in zip(task.train.outcome, weights, cases, logged, strict=True)
        ]
        workspace = Workspace(f"-q xv -b 22 -l {rate} --min_prediction -100 --max_prediction 100 --quiet")
        start = time.perf_counter()
        for done in range(1, _VW_PASSES + 1):
            for line in lines:
                workspace.learn(line)
            if done in (1, _VW_PASSES):
                seconds = time.perf_counter() - start
                scores = _vw_scores(workspace, x_test, v, of_items, task.offered)
                among_new = task.share(np.where(task.is_new, scores, -np.inf).argmax(axis=1), among_new=True)
                found.append((task.share(scores.argmax(axis=1)), among_new, seconds))
    return max(found)


def _vw_scores(workspace: object, x: np.ndarray, v: np.ndarray, of_items: list[str], offered: np.ndarray) -> np.ndarray:
    """Its score is linear in the case, so a few predictions for each item give those of every pair."""
    cases = ["", *(f"{column}:1" for column in range(x.shape[1]))]
    probed = np.array([[workspace.predict(f"|x {case} {item}") for item in of_items] for case in cases])
    return np.take_along_axis(probed[0] + x @ (probed[1:] - probed[0]), offered, axis=1)


def _standardised(frame: pd.DataFrame) -> np.ndarray:
    x = pd.get_dummies(frame.drop(columns=_NOT_FEATURES, errors="ignore")).astype(float)
    return ((x - x.mean()) / x.std().replace(0, 1)).fillna(0).clip(-4, 4).to_numpy()


def _words(row: np.ndarray) -> str:
    return " ".join(f"{column}:{value:.4g}" for column, value in enumerate(row))


def decisions(folder: Path, learners: list[str]) -> None:
    tasks = [Task(folder / name) for name in TASKS]

    def row(learner: str) -> list[object]:
        scores, among_new, seconds = np.transpose(
            [vowpal_wabbit(task) if learner == "vw" else ours(task, learner) for task in tasks]
        )
        return [learner, *scores, scores.mean(), *among_new, f"{seconds.sum():.0f}"]

    print_table(["Learner", *TASKS, "Mean", *(f"New, {name}" for name in TASKS), "Seconds"], map(row, learners))


def open_bandit(data: Path) -> None:
    """Each policy as its shares of the items in each slot, which is all that a context-free one has."""

    def row(campaign: str, target: str, logger: str) -> list[object]:
        own, other = (
            lb.read_table(data / f"open_bandit/{name}/{campaign}/{campaign}.csv.gz") for name in (target, logger)
        )
        items = lb.read_table(data / f"open_bandit/{logger}/{campaign}/item_context.csv")
        shares = pd.crosstab(own.position, own.item_id, normalize="index").reindex(columns=items.item_id, fill_value=0)
        if target == "random":
            shares[:] = 1 / len(items)
        roles = {"action": "item_id", "outcome": "click", "propensity": "propensity_score", "slot": "position"}
        log = lb.read_log(other, **roles, items=items, features="user_feature_*")
        found = lb.evaluate(log, {target: shares.loc[other.position]}, estimator=["dr", "snips"], quiet=True).policies[
            0
        ]
        error = own.click.sem()
        values = [(one.value, one.low, one.high) for one in found.estimators.values()]
        values.append((own.click.mean(), own.click.mean() - 1.96 * error, own.click.mean() + 1.96 * error))
        return [campaign, target, *("{:.2f} ({:.2f} to {:.2f})".format(*100 * np.array(one)) for one in values)]

    rows = (
        row(campaign, *pair) for campaign in ("all", "men", "women") for pair in (("bts", "random"), ("random", "bts"))
    )
    print_table(["Campaign", "Policy", "`dr`, from the other's log", "`snips`", "Its own log"], rows)


def write_large(folder: Path, rows: int, size: int) -> None:
    rng = np.random.default_rng(0)
    v = rng.normal(size=(size, 8))
    luck = rng.normal(0, 0.3, size)
    ids = pa.array(np.char.add("item", np.arange(size).astype(str)))
    items = pa.table({"action": ids, **{f"v{column}": values for column, values in enumerate(v.T)}})
    pq.write_table(items, folder / "items.parquet")
    pq.write_table(items[:10_000], folder / "tomorrow.parquet")

    def part(count: int) -> pa.Table:
        x = rng.normal(size=(count, 10))
        offered = (rng.integers(size, size=(count, 1)) + rng.integers(1, size // 20, (count, 20)).cumsum(axis=1)) % size
        chances = softmax(0.5 * v[offered, 0] * x[:, :1], axis=1)
        shown = np.arange(count), (rng.random((count, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
        item = offered[shown]
        clicks = expit(
            -2.5 + 0.2 * np.sum(x[:, :8] * v[item], axis=1) + luck[item] + (x[:, 8] > 1) * (v[item, 1] > 0.5)
        )
        return pa.table(
            {f"x{column}": values for column, values in enumerate(x.T)}
            | {"candidates": pa.ListArray.from_arrays(np.arange(count + 1) * 20, ids.take(offered.ravel()))}
            | {"action": ids.take(item), "propensity": chances[shown], "outcome": 1 * (rng.random(count) < clicks)}
        )

    pq.write_table(part(10_000).drop_columns([*ROLES, "candidates"]), folder / "cases.parquet")
    pq.write_table(pa.concat_tables(part(100_000) for _ in range(rows // 100_000)), folder / "train.parquet")


def scale(catalogues: Path) -> None:
    roles = [word for role, column in ROLES.items() for word in (f"--{role}", column)]

    def rows(folder: Path):
        write_large(folder, 1_000_000, 100_000)
        learn = {"`learn`, `ads`": catalogues / "ads", "`learn`, a million rows, 100,000 items": folder}
        commands = {
            name: [
                "learn",
                task / "train.parquet",
                *roles,
                "--candidates",
                "candidates",
                "--items",
                task / "items.parquet",
                "--out",
                folder,
            ]
            for name, task in learn.items()
        }
        rank = [
            "predict",
            folder,
            folder / "cases.parquet",
            "--no-candidates",
            "--top",
            3,
            "--out",
            folder / "top.parquet",
        ]
        commands["`predict`, 10,000 cases, 10,000 items"] = [*rank, "--items", folder / "tomorrow.parquet"]
        commands["`predict`, 10,000 cases, 100,000 items"] = rank
        for name, command in commands.items():
            cost = measure_cli(*command)
            yield [name, f"{cost.seconds:.0f}", f"{cost.megabytes:,.0f}", "shortlist" in cost.output]

    with tempfile.TemporaryDirectory() as folder:
        print_table(["Command", "Seconds", "MB", "Shortlists"], rows(Path(folder)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--catalogues", type=Path, required=True, help="the folder of the three tasks")
    parser.add_argument("--data", type=Path, help="the folder of the public data sets, for Open Bandit")
    parser.add_argument("--parts", nargs="+", default=["decisions", "open-bandit", "scale"])
    parser.add_argument("--learners", nargs="+", default=["auto", "poem", "dacpol", "vw"])
    options = parser.parse_args()
    if "decisions" in options.parts:
        decisions(options.catalogues, options.learners)
    if "open-bandit" in options.parts and options.data:
        open_bandit(options.data)
    if "scale" in options.parts:
        scale(options.catalogues)


if __name__ == "__main__":
    main()
