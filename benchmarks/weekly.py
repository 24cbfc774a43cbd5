"""Ten weeks of serving, logging and learning again, beside Vowpal Wabbit; and the time of one decision."""

import argparse
import timeit
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import brentq

import logged_bandits as lb
from benchmarks.running import in_processes, print_table

WEEKS = 10
SHARE = 0.1
_VW_RATES = (0.5, 0.1, 0.03, 0.01)  # The first is its default.
_VW_GAMMA = 10


@dataclass(frozen=True)
class World:
    """Cases with the true mean outcome of each action on offer."""

    cases: pd.DataFrame
    offered: np.ndarray  # (n, m) labels.
    truth: np.ndarray
    noise: float | None  # None for a yes/no outcome.
    items: pd.DataFrame | None = None

    @classmethod
    def of(cls, path: Path) -> "World":
        """A log of the suite, or a catalogue's folder."""
        if path.is_dir():
            test = pd.read_parquet(path / "test.parquet")
            cases = test.drop(columns=["truth", "logged_value"])
            return cls(
                cases, np.stack(test.candidates), np.stack(test.truth), None, pd.read_parquet(path / "items.parquet")
            )
        table = pd.read_parquet(path)
        truth = table.filter(like="truth:")
        labels = truth.columns.str.removeprefix("truth:")
        means = truth.to_numpy()[np.arange(len(table)), labels.get_indexer(table.action.astype(str))]
        noise = None if table.outcome.isin([0, 1]).all() else float((table.outcome - means).std())
        cases = table.drop(columns=[*truth, "action", "outcome", "propensity", "split"])
        return cls(cases, np.tile(labels.to_numpy(object), (len(table), 1)), truth.to_numpy(), noise)

    def weeks(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """The rows of each. Cases return once all have come. The first week, which is extra, is a uniform trial."""
        rounds = -(-size * (WEEKS + 1) // len(self.cases))
        return np.tile(rng.permutation(len(self.cases)), rounds)[: size * (WEEKS + 1)].reshape(WEEKS + 1, size)

    def outcomes(self, rows: np.ndarray, places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        means = self.truth[rows, places]
        return rng.binomial(1, means) if self.noise is None else rng.normal(means, self.noise)

    def places(self, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return (self.offered[rows].astype(str) == np.asarray(labels).astype(str)[:, None]).argmax(axis=1)

    def regret(self, rows: np.ndarray, places: np.ndarray) -> float:
        """As a share of that of choosing at random."""
        best = self.truth[rows].max(axis=1)
        return (best - self.truth[rows, places]).mean() / (best - self.truth[rows].mean(axis=1)).mean()

    def log(self, table: pd.DataFrame) -> lb.Log:
        catalogue = {} if self.items is None else {"items": self.items, "candidates": "candidates"}
        return lb.read_log(table, action="chosen_action", outcome="outcome", ignore="user", **catalogue)


def ours(path: Path, size: int, seed: int, effort: str) -> tuple[float, np.ndarray]:
    """The mean regret, and for each week whether each of three intervals held its truth."""
    warnings.simplefilter("ignore")
    world, rng = World.of(path), np.random.default_rng(seed)
    weeks = world.weeks(size, rng)
    options = {"effort": effort, "quiet": True, "threads": 1}
    logs, regrets, covered, models = [], [], [], []

    def log_week(rows: np.ndarray, places: np.ndarray, probability: object) -> None:
        logged = {"chosen_action": world.offered[rows, places], "chosen_probability": probability}
        logs.append(world.cases.iloc[rows].assign(user=rows, **logged, outcome=world.outcomes(rows, places, rng)))

    def value(model: lb.Policy) -> float:
        return world.truth[np.arange(len(world.cases)), world.places(np.s_[:], model.predict(world.cases))].mean()

    log_week(weeks[0], rng.integers(world.truth.shape[1], size=weeks.shape[1]), 1 / world.truth.shape[1])
    for rows in weeks[1:]:
        so_far = pd.concat(logs)
        learned = lb.learn_policy(world.log(so_far), **options)
        models.append((learned.policy, value(learned.policy)))
        chosen, probability = learned.policy.predict(
            world.cases.iloc[rows].assign(user=rows), explore=SHARE, unit="user"
        )
        places = world.places(rows, chosen)
        regrets.append(world.regret(rows, places))
        log_week(rows, places, probability)
        (last, last_value), (new, new_value) = models[-2:] if len(models) > 1 else models * 2
        (found,) = lb.evaluate(world.log(logs[-1]), {"new": new}, against=last, **options).policies
        truths = _tested_gain(world, so_far, learned), new_value, new_value - last_value if last is not new else np.nan
        covered.append(list(map(_holds, (learned.gain, found.value, found.gain), truths)))
    return float(np.mean(regrets)), np.array(covered)


def _tested_gain(world: World, log: pd.DataFrame, learned: object) -> float:
    scores = learned.scores()
    tested = (scores.block > 0).to_numpy()
    rows, scores = log.user.to_numpy()[tested], scores[tested]
    chosen = scores.get("policy_item")
    if chosen is None:
        chosen = scores.filter(like="policy:").idxmax(axis=1).str.removeprefix("policy:")
    own, logged = (world.truth[rows, world.places(rows, one)] for one in (chosen, log.chosen_action[tested]))
    return float(np.mean(own - logged))


def _holds(estimate: lb.Estimate, truth: float) -> float:
    return np.nan if np.isnan(truth) or estimate.low is None else float(estimate.low <= truth <= estimate.high)


def vw_events(world: World) -> list[list[str]]:
    """Features are standardised, without which it diverges."""

    def words(frame: pd.DataFrame) -> list[str]:
        x = pd.get_dummies(frame).astype(float)
        x = ((x - x.mean()) / x.std().replace(0, 1)).fillna(0).clip(-3, 3).to_numpy()
        return [" ".join(f"f{column}:{value:.4g}" for column, value in enumerate(row)) for row in x]

    of_actions = {label: f"|v a{label}" for label in world.offered[0]}
    if world.items is not None:
        of_items = words(world.items.drop(columns="action"))
        of_actions = {label: f"|v {text}" for label, text in zip(world.items.action, of_items, strict=True)}
    shared = words(world.cases.drop(columns="candidates", errors="ignore"))
    return [[f"shared |x {text}", *map(of_actions.get, row)] for text, row in zip(shared, world.offered, strict=True)]


def vowpal_wabbit(path: Path, size: int, seed: int, square: bool, rate: float) -> float:
    """It learns at the end of each week. Each week's SquareCB is rescaled to leave the best action as often as ours."""
    from vowpalwabbit import Workspace

    world, rng = World.of(path), np.random.default_rng(seed)
    events, m = vw_events(world), world.truth.shape[1]
    exploring = (
        f"--squarecb --gamma_exponent 0 --gamma_scale {_VW_GAMMA}" if square else f"--epsilon {SHARE * m / (m - 1)}"
    )
    workspace = Workspace(f"--cb_explore_adf {exploring} -q xv -b 22 -l {rate} --quiet")
    regrets, centre, scale = [], None, None
    for week, rows in enumerate(world.weeks(size, rng)):
        chances = np.full((len(rows), m), 1 / m)
        if week:
            chances = np.array([workspace.predict(events[row]) for row in rows])
            chances = _with_share(chances) if square else chances / chances.sum(axis=1, keepdims=True)
        places = (rng.random((len(rows), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
        outcomes = world.outcomes(rows, places, rng)
        centre, scale = (centre, scale) if week else (outcomes.mean(), outcomes.std())
        regrets += [world.regret(rows, places)] * bool(week)
        for row, place, outcome, chance in zip(rows, places, outcomes, chances, strict=True):
            lines = list(events[row])
            lines[place + 1] = f"0:{(centre - outcome) / scale:.5g}:{chance[place]:.5g} {lines[place + 1]}"
            workspace.learn(lines)
    return float(np.mean(regrets))


def _with_share(chances: np.ndarray) -> np.ndarray:
    """SquareCB gives 1 / (m + gamma gap), so its probabilities show the gaps."""
    m = chances.shape[1]
    others = np.arange(m) != chances.argmax(axis=1)[:, None]
    gaps = (1 / chances - m).clip(min=1e-9)

    def of_others(log_factor: float) -> np.ndarray:
        return others / (m + np.exp(log_factor) * gaps)

    scaled = of_others(brentq(lambda log_factor: of_others(log_factor).sum(axis=1).mean() - SHARE, -30, 60))
    return scaled + ~others * (1 - scaled.sum(axis=1, keepdims=True))


def weeks_row(path: Path, size: int, repeats: int, effort: str, workers: int | None) -> list[object]:
    found = in_processes(ours, [(path, size, seed, effort) for seed in range(repeats)], workers)
    regret = np.mean([one for one, _ in found])
    jobs = [
        (path, size, seed, square, rate) for square in (False, True) for rate in _VW_RATES for seed in range(repeats)
    ]
    theirs = np.reshape(in_processes(vowpal_wabbit, jobs, workers), (2, len(_VW_RATES), repeats)).mean(axis=2)
    coverage = np.nanmean(np.vstack([covered for _, covered in found]), axis=0)
    return [
        path.stem,
        size,
        regret,
        *theirs[:, 0],
        regret / theirs[:, 0].min(),
        theirs.min(),
        regret / theirs.min(),
        *coverage,
    ]


def decision_rows(suite_log: Path, ads: Path) -> list[list[object]]:
    """The median of 15 rounds, each of which times all three on 300 cases."""
    from vowpalwabbit import Workspace

    roles = {"action": "action", "outcome": "outcome", "propensity": "propensity"}
    table = pd.read_parquet(suite_log).filter(regex="^(?!truth:|split)")
    logs = {
        suite_log: lb.read_log(table, **roles),
        ads: lb.read_log(ads / "train.parquet", **roles, items=ads / "items.parquet", candidates="candidates"),
    }
    workspace, events = Workspace("--cb_explore_adf -q xv --quiet"), vw_events(World.of(ads))[:300]
    calls = {"Vowpal Wabbit, `ads`": lambda: list(map(workspace.predict, events))}
    for path, log in logs.items():
        policy, cases = lb.learn_policy(log, quiet=True).policy, World.of(path).cases[:300].to_dict("records")
        calls[f"`decide`, `{path.stem}`"] = lambda policy=policy, cases=cases: [
            policy.decide(case, SHARE, unit) for unit, case in enumerate(cases)
        ]
    with warnings.catch_warnings(action="ignore"):
        seconds = np.array([[timeit.timeit(call, number=1) for call in calls.values()] for _ in range(15)])
    return list(
        map(
            list, zip(calls, np.median(seconds, axis=0) / 0.3, np.median(seconds / seconds[:, :1], axis=0), strict=True)
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, required=True)
    parser.add_argument("--catalogues", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", default=["weeks", "decide"])
    parser.add_argument(
        "--tasks",
        nargs="+",
        default=["pendigits=999", "mailing=3636", "ads=363", "ads=4000"],
        help="each with its cases a week",
    )
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--effort", default="quick")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()

    def path_of(task: str) -> Path:
        return min(options.suite.glob(f"{task}-*.parquet"), default=options.catalogues / task)

    if "weeks" in options.parts:
        regrets = ["Ours", "ε-greedy", "SquareCB", "Ratio to the better", "VW, tuned", "Ratio"]
        header = ["Task", "Cases a week", *regrets, "Covers `learn`'s gain", "The value", "The gain over last week's"]
        tasks = [one.split("=") for one in options.tasks]
        rows = (
            weeks_row(path_of(task), int(size), options.repeats, options.effort, options.workers)
            for task, size in tasks
        )
        print_table(header, rows)
    if "decide" in options.parts:
        print_table(["Call", "Milliseconds", "Ratio"], decision_rows(path_of("warfarin"), path_of("ads")))


if __name__ == "__main__":
    main()
