"""How often a log of the size that `plan` gives shows the gain that it was planned for."""

import argparse
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import logged_bandits as lb
from benchmarks.running import in_processes, print_table

_OPTIONS = {"effort": "quick", "quiet": True, "threads": 1}
_PILOT_ROWS = 12_000
_SHARE = 0.2


class Design(NamedTuple):
    """Three actions. The first is the baseline, and the others help some cases."""

    effect: float
    binary: bool = False
    spread: float = 0.0  # How much the noise grows with a feature.
    visits: int = 1  # Of each user, who has a level of their own.
    items: bool = False

    def cases(self, rows: int, rng: np.random.Generator) -> pd.DataFrame:
        user = np.arange(rows) // self.visits
        level = rng.normal(0, 0.8 * (self.visits > 1), user[-1] + 1)[user]
        x0 = rng.normal(size=user[-1] + 1)[user] + rng.normal(0, 0.3, rows)
        return pd.DataFrame({"user": user + rng.integers(2**40), "x0": x0, "x1": rng.normal(size=rows), "level": level})

    def means(self, cases: pd.DataFrame) -> np.ndarray:
        x0, x1, level = cases[["x0", "x1", "level"]].to_numpy().T
        scores = (0.7 * x1 + level)[:, None] + self.effect * np.column_stack([0 * x0, x0, -x0 - 0.5])
        return expit(scores - 1.5) if self.binary else scores

    def outcomes(self, cases: pd.DataFrame, action: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        means = self.means(cases)[np.arange(len(cases)), action]
        return rng.binomial(1, means) if self.binary else rng.normal(means, np.exp(self.spread * cases.x0))

    def log(self, cases: pd.DataFrame, action: np.ndarray, chance: np.ndarray, rng: np.random.Generator) -> lb.Log:
        table = cases.assign(action=action, p=chance, y=self.outcomes(cases, action, rng))
        cluster = "user" if self.visits > 1 else None
        roles = {"action": "action", "outcome": "y", "propensity": "p", "features": "x0,x1", "cluster": cluster}
        return lb.read_log(table, **roles, items=self.items or None)

    def pilot(self, rng: np.random.Generator) -> lb.Log:
        cases = self.cases(_PILOT_ROWS, rng)
        chances = softmax(0.5 * np.outer(cases.x1, [-1, 0, 1]), axis=1)
        action = (rng.random((len(cases), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
        return self.log(cases, action, chances[np.arange(len(cases)), action], rng)


DESIGNS = {
    "Amounts": Design(0.25),
    "Yes or no": Design(0.5, binary=True),
    "Uneven noise": Design(0.25, spread=0.4),
    "Four rows a user": Design(0.4, visits=4),
    "A catalogue": Design(0.25, items=True),
}


def power(design: Design, seed: int, runs: int) -> list[float]:
    """The planned rows and the power, of the A/B test and of exploring; and whether the cost's interval held."""
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(seed)
    log = design.pilot(rng)
    policy = lb.learn_policy(log, **_OPTIONS).policy
    many = design.cases(200_000, rng)
    means, rows = design.means(many), np.arange(len(many))
    value = means[rows, policy.predict(many)].mean()
    cost = value - means[rows, policy.predict(many, explore=_SHARE, unit="user").action].mean()
    planned = lb.plan(log, policy, against=0, explore=_SHARE, detect=value - means[:, 0].mean(), **_OPTIONS)
    needed = planned.rows_needed

    def ab_test() -> bool:
        cases = design.cases(needed.ab_test, rng)
        follows = cases.user.to_numpy() % 2 == 0
        outcomes = pd.Series(design.outcomes(cases, np.where(follows, policy.predict(cases), 0), rng))
        arms = [outcomes[rows].groupby(cases.user[rows]).mean() for rows in (follows, ~follows)]
        return arms[0].mean() - arms[1].mean() > 1.96 * np.hypot(*(arm.sem() for arm in arms))

    def exploring() -> bool:
        cases = design.cases(needed.exploring, rng)
        next_log = design.log(cases, *policy.predict(cases, explore=_SHARE, unit="user"), rng)
        return lb.evaluate(next_log, {"policy": policy}, against=0, **_OPTIONS).policies[0].verdict == "better"

    powers = [np.mean([test() for _ in range(count)]) for test, count in ((ab_test, 5 * runs), (exploring, runs))]
    covered = planned.exploration_cost.low <= cost <= planned.exploration_cost.high
    return [needed.ab_test, powers[0], needed.exploring, powers[1], covered]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plans", type=int, default=8, help="each from a log of its own")
    parser.add_argument(
        "--runs", type=int, default=40, help="of exploring, for each plan; five times as many A/B tests"
    )
    parser.add_argument("--only", default="", help="what a design's name must hold")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()

    def row(name: str) -> list[object]:
        jobs = [(DESIGNS[name], seed, options.runs) for seed in range(options.plans)]
        ab_rows, ab_power, rows, exploring, covered = np.mean(in_processes(power, jobs, options.workers), axis=0)
        return [name, f"{ab_rows:,.0f}", ab_power, f"{rows:,.0f}", exploring, covered]

    header = ["Design", "Rows, A/B test", "Power", "Rows, exploring", "Power", "Covers the cost"]
    print_table(header, (row(name) for name in DESIGNS if options.only in name))


if __name__ == "__main__":
    main()
