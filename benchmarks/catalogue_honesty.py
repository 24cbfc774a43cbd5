"""On catalogues: coverage and false claims with 1,000 items, and the marginal estimator's error with 5,000."""

import argparse
import re
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import logged_bandits as lb
from benchmarks.running import in_processes, print_table

_ITEMS = 1000
_RNG = np.random.default_rng(12345)
_V = _RNG.normal(size=(_ITEMS, 4))
_LUCK = _RNG.normal(0, 0.4, _ITEMS)
_POPULARITY = _LUCK + _RNG.normal(0, 0.5, _ITEMS)
_ESTIMATORS = ("ips", "snips", "dr", "dm", "marginal")


class Design(NamedTuple):
    rows: int = 5000
    candidates: int | None = 10
    recorded: bool = True
    features: bool = True
    slots: int = 1
    informed: bool = False  # Whether the logger knows each item's luck, and follows it closely.


DESIGNS = {
    "10 candidates": Design(),
    "10 candidates, estimated propensities": Design(recorded=False),
    "The same, from a logger that knows the items": Design(recorded=False, informed=True),
    "10 candidates, by ID": Design(features=False),
    "3 slots of 20 candidates, `--cluster`": Design(2000, 20, slots=3),
    "All on offer": Design(10_000, None),
    "All on offer, estimated propensities": Design(10_000, None, recorded=False),
}


def clicks(x: np.ndarray, items: np.ndarray, effect: float) -> np.ndarray:
    """(n, j) in the first slot. The first feature sways both the clicks and the logger."""
    match = 0.4 * np.einsum("ij,ikj->ik", x[:, :3], _V[items, :3]) + 0.6 * (x[:, 3:] > 0) * (_V[items, 3] > 0)
    return expit(-1.5 + x[:, :1] + effect * (match + _LUCK[items]))


def draw(design: Design, seed: int, effect: float) -> tuple[pd.DataFrame, np.ndarray]:
    """The log, with a rule's item and what it and the logger are truly worth in each row; and the cases."""
    rng = np.random.default_rng(seed)
    rows = np.arange(design.rows)[:, None]
    x = rng.normal(size=(design.rows, 4))
    offered = np.broadcast_to(np.arange(_ITEMS), (design.rows, _ITEMS))
    if design.candidates:
        steps = rng.integers(1, _ITEMS // design.candidates, (design.rows, design.candidates))
        offered = (rng.integers(_ITEMS, size=rows.shape) + steps.cumsum(axis=1)) % _ITEMS
    popularity = 2.5 * _LUCK if design.informed else _POPULARITY
    chances = 0.8 * softmax(popularity[offered] + 0.7 * x[:, :1] * _V[offered, 0], axis=1) + 0.2 / offered.shape[1]
    first = (rng.random(rows.shape) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1, keepdims=True)
    # Each further slot shows the next candidate in the list, so its propensity is exact.
    shown = (first + np.arange(design.slots)) % offered.shape[1]
    ruled = np.argpartition(-x[:, 1:2] * _V[offered, 1] - popularity[offered], range(design.slots))[:, : design.slots]
    seen = 0.7 ** np.arange(design.slots)
    truth = seen * clicks(x, offered[rows, shown], effect)
    table = pd.DataFrame(x.repeat(design.slots, axis=0), columns=[f"x{column}" for column in range(4)]).assign(
        visit=rows.repeat(design.slots),
        slot=np.tile(np.arange(design.slots), design.rows),
        item=offered[rows, shown].ravel(),
        p=chances[rows, first].repeat(design.slots),
        click=1 * (rng.random(truth.shape) < truth).ravel(),
        rule=offered[rows, ruled].ravel(),
        true_rule=(seen * clicks(x, offered[rows, ruled], effect)).ravel(),
        true_practice=truth.ravel(),
    )
    if design.candidates:
        table["candidates"] = list(offered.repeat(design.slots, axis=0))
    return table, x.repeat(design.slots, axis=0)


def read(design: Design, table: pd.DataFrame) -> lb.Log:
    return lb.read_log(
        table.filter(regex="^(?!true_)"),
        action="item",
        outcome="click",
        features="x*",
        propensity="p" if design.recorded else None,
        items=pd.DataFrame(_V).add_prefix("v").assign(item=range(_ITEMS)) if design.features else True,
        candidates="candidates" if design.candidates else None,
        **({"slot": "slot", "cluster": "visit"} if design.slots > 1 else {}),
    )


@cache
def truths(design: Design) -> tuple[float, float]:
    """The values of the rule, and of the logger."""
    table = pd.concat(draw(design, 10**6 + part, 1)[0].filter(like="true_") for part in range(200_000 // design.rows))
    return table.true_rule.mean(), table.true_practice.mean()


def trial(design: Design, seed: int, effort: str, truth: tuple[float, float]) -> dict[str, float]:
    options = {"seed": seed, "effort": effort, "threads": 1, "quiet": True}
    rule = {"rule": lb.PolicyColumn("rule")}
    null = read(design, draw(design, 2 * seed, 0)[0])
    table, x = draw(design, 2 * seed + 1, 1)
    log = read(design, table)
    policy = lb.evaluate(log, rule, **options).policies[0]
    learned = lb.learn_policy(log, **options)
    scored = learned.scores().query("block > 0")
    rows = scored.row.to_numpy() - 1
    tested = 0.7 ** table.slot[rows] * clicks(x[rows], scored.policy_item.to_numpy(int)[:, None], 1)[:, 0]
    return {
        "False `better`, `evaluate`": lb.evaluate(null, rule, **options).policies[0].verdict == "better",
        "False `better`, `learn`": lb.learn_policy(null, **options).verdict == "better",
        "Covers the value": policy.value.low <= truth[0] <= policy.value.high,
        "Covers the gain": policy.gain.low <= truth[0] - truth[1] <= policy.gain.high,
        "Covers `learn`'s gain": learned.gain.low <= np.mean(tested - table.true_practice[rows]) <= learned.gain.high,
        "Power, `learn`": learned.verdict == "better",
        "No verdict": (policy.verdict is None) / 2 + (learned.verdict is None) / 2,
    }


def marginal_trial(inverse_temperature: float, seed: int, effort: str) -> list[float]:
    """After Saito and Joachims (2022): an action acts through three categories of ten levels, and noise is 2.5.

    Each of our actions has fixed categories, and a small effect of its own, so its group does not say everything.
    """
    world = np.random.default_rng(0)
    levels = world.integers(10, size=(5000, 3))
    latent = np.einsum("k,akd->ad", world.dirichlet(np.ones(3)), world.normal(size=(3, 10, 10))[np.arange(3), levels])
    slopes = latent @ world.uniform(-1, 1, (10, 10)) / 4
    level = latent @ world.uniform(-1, 1, 10) / 2 + world.normal(0, 0.2, len(levels))
    of_cases = world.uniform(-1, 1, 10)
    rng = np.random.default_rng(seed + 1)
    x = rng.normal(size=(10_000, 10))
    parts = []
    for some in np.array_split(x, 10):
        means = (some @ slopes.T + level + (some @ of_cases)[:, None]).astype(np.float32)
        chances = softmax(inverse_temperature * means, axis=1)
        logged = np.arange(len(some)), (rng.random((len(some), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
        columns = {"item": logged[1], "p": chances[logged], "y": rng.normal(means[logged], 2.5)}
        parts.append(pd.DataFrame(columns | {"best": means.argmax(axis=1), "truth": means.max(axis=1)}))
    table = pd.concat(parts, ignore_index=True).join(pd.DataFrame(x).add_prefix("x"))
    items = pd.DataFrame(levels).add_prefix("e").assign(item=range(len(levels)))
    roles = {"action": "item", "outcome": "y", "propensity": "p", "features": "x*", "categorical": "e*"}
    log = lb.read_log(table.drop(columns="truth"), **roles, items=items)
    options = {"estimator": _ESTIMATORS, "seed": seed, "effort": effort, "threads": 1, "quiet": True}
    found = lb.evaluate(log, {"best": lb.PolicyColumn("best")}, **options).policies[0].estimators
    return [np.nan if one.value is None else one.value - table.truth.mean() for one in found.values()] + [
        table.truth.mean()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=["coverage", "marginal"])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--effort", default="quick")
    parser.add_argument("--only", default="", help="a pattern that a design's name must hold")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    seeds = range(options.runs)
    for name, design in DESIGNS.items() if "coverage" in options.parts else ():
        if re.search(options.only, name):
            arguments = [(design, seed, options.effort, truths(design)) for seed in seeds]
            found = pd.DataFrame(in_processes(trial, arguments, options.workers)).astype(float).mean()
            print_table(["Design", *found.index], [[name, *found]])

    def row(inverse_temperature: float) -> list[object]:
        arguments = [(inverse_temperature, seed, options.effort) for seed in seeds]
        *errors, truth = np.transpose(in_processes(marginal_trial, arguments, options.workers))
        followed = ~np.isnan(errors[0])
        errors[0] = np.where(followed, errors[0], -truth)  # With no row that follows the policy, IS is 0.
        squares = [
            np.mean(one[~np.isnan(one)] ** 2) if followed.any() or not np.isnan(one).all() else "" for one in errors
        ]
        return [inverse_temperature, *squares, squares[-1] / squares[0], followed.mean()]

    if "marginal" in options.parts:
        print_table(["Logger", *_ESTIMATORS, "Marginal over IS", "Any row follows"], map(row, (-1.0, 0.0, 1.0)))


if __name__ == "__main__":
    main()
