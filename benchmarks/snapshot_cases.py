"""The logs and the calls that `benchmarks.snapshot` records. They use only the public interface."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression, LogisticRegression

import logged_bandits as lb
from benchmarks import snapshot_kinds

ACTIONS = np.array(["a", "b", "c"])


def visits(rows: int, seed: int) -> pd.DataFrame:
    """A confounded, drifting log with a column for every role, gaps, and a region that never gets `c`."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows)).round(4)
    day = np.arange(rows) * 300 // rows
    person = np.arange(rows) // 6 + rng.integers(4, size=rows)
    logits = np.column_stack([0 * x, 0.6 * x + day / 300 - 0.5, np.where(z > 1.1, -np.inf, -0.5 * z)])
    chances = softmax(logits, axis=1)
    action = (rng.random((rows, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1).clip(max=2 - (z > 1.1))
    benefit = np.column_stack([0 * x, np.sign(x), 0.5 * z])[np.arange(rows), action]
    mean = 0.5 * x + benefit + day / 300 + 0.5 * np.sin(person)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "age": np.where(rng.random(rows) < 0.05, np.nan, rng.integers(20, 90, rows)),
            "site": rng.choice(["north", "south", "east"], rows),
            "action": ACTIONS[action],
            "y": np.where(rng.random(rows) < 0.01, np.nan, (mean + rng.normal(size=rows)).round(4)),
            "cured": 1 * (rng.random(rows) < expit(mean)),
            "p": chances[np.arange(rows), action],
            **{f"p_{label}": chances[:, at] for at, label in enumerate(ACTIONS)},
            "may_c": 1 * (z <= 1.1),
            "rule": np.where(x > 0, "b", "a"),
            "mix_a": 0.25,
            "mix_b": 0.75,
            "person": np.char.add("p", person.astype(str)),
            "w": rng.integers(1, 4, rows),
            "price": rng.integers(1, 6, rows),
            "day": day,
        }
    )


def write_logs() -> None:
    """Into the working folder. The Parquet file is large enough to be streamed from disk, in several partitions."""
    visits(2000, seed=0).to_csv("small.csv", index=False)
    visits(300, seed=1).to_csv("cases.csv", index=False)
    visits(520_000, seed=2).to_parquet("large.parquet", row_group_size=130_000)
    snapshot_kinds.write_logs()


_ROLES = {
    "plain": "",
    "recorded": "--propensity p",
    "every": "--propensity-prefix p_ --available-prefix may_",
    "cluster": "--cluster person",
    "time": "--time day",
    "weight": "--weight w --minimize",
    "all": "--cluster person --time day --weight w --propensity p",
}
_SOURCES = {"held": "small.csv", "sampled": "small.csv --sample-rows 1200"}
_COLUMNS = "--action action --outcome y --features x,z,age,site --effort quick"
_POLICIES = "--always b --always c --always d --policy-column rule --policy-prefix mix_"
_ESTIMATORS = ("dr", "dm", "ips", "clipped-ips", "snips", "sndr", "switch", "shrinkage", "log-smoothing")
_QUESTIONS = {
    "learn": "",
    "evaluate": f"{_POLICIES} {' '.join(f'--estimator {name}' for name in _ESTIMATORS)}",
    "effects": "--method s --by site",
    "diagnose": "",
}
_LIMITS = {
    "budget": "--cost b=price --cost c=1 --budget 1",
    "capacity": "--capacity b=0.2 --decide-on site",
    "worth": "--cost b=price --outcome-worth 5 --weight w",
    "worth-linear": "--cost b=price --outcome-worth 5 --method linear --minimize",
    "cautious": "--cautious",
    "cautious-time": "--cautious --time day --cluster person",
    "decide-on": "--decide-on x,site --time day",
    "tree": "--method tree --cluster person --gamma 1.1",
    "tree-cautious": "--method tree --cautious --decide-on x,z --cost b=1 --outcome-worth 4",
    "no-refit": "--no-refit --holdout 0.5 --seed 3 --randomised",
}
_REFUSED = {
    "budget-linear": "learn --method linear --cost b=1 --budget 0.2",
    "cautious-budget": "learn --cautious --cost b=1 --budget 0.2",
    "cautious-decide-on": "learn --cautious --decide-on x",
    "depth": "learn --depth 2",
    "holdout": "effects --holdout 0.999",
    "by": "effects --by y",
    "sample-rows": "diagnose --sample-rows 10",
}


def commands() -> dict[str, str]:
    """By name, in the order in which they must run."""
    found = {}
    for source_name, source in _SOURCES.items():
        for roles_name, roles in _ROLES.items():
            for question, options in _QUESTIONS.items():
                found[f"{question}-{source_name}-{roles_name}"] = f"{question} {source} {_COLUMNS} {roles} {options}"
        for name, options in _LIMITS.items():
            found[f"learn-{source_name}-{name}"] = f"learn {source} {_COLUMNS} {options}"
        binary = f"{source} {_COLUMNS.replace('--outcome y', '--outcome cured')} --propensity-prefix p_"
        found[f"evaluate-{source_name}-bounds"] = f"evaluate {binary} {_POLICIES}"
        found[f"evaluate-{source_name}-ips"] = f"evaluate {binary} {_POLICIES} --estimator ips"
        found[f"effects-{source_name}-binary"] = f"effects {binary} --by age --reference b"
    for roles_name in ("plain", "all"):
        for question, options in _QUESTIONS.items():
            large = f"large.parquet --sample-rows 3000 {_COLUMNS} {_ROLES[roles_name]}"
            found[f"{question}-large-{roles_name}"] = f"{question} {large} {options}"
    found["learn-large-cluster"] = f"learn large.parquet --sample-rows 3000 {_COLUMNS} --cluster person"
    found["learn-large-limits"] = f"learn large.parquet --sample-rows 3000 {_COLUMNS} {_LIMITS['tree-cautious']}"
    models = " ".join(f"--policy learn-{name}" for name in ("held-cautious", "sampled-budget", "large-limits"))
    for source_name, source in (_SOURCES | {"large": "large.parquet --sample-rows 3000"}).items():
        found[f"evaluate-{source_name}-models"] = f"evaluate {source} {_COLUMNS} {models}"
    found["evaluate-large-ips"] = f"evaluate large.parquet {_COLUMNS} --propensity p {_POLICIES} --estimator snips"
    for method in ("network", "poem", "norm-poem", "deep-treat", "dacpol", "dacpol --objective paper"):
        found[f"learn-{method.replace(' --objective ', '-')}"] = f"learn small.csv {_COLUMNS} --method {method}"
    for method in ("gp", "cfr", "tarnet", "dr", "r", "x", "t"):
        found[f"effects-{method}"] = f"effects cases.csv {_COLUMNS} --method {method}"
    normal, thorough = (_COLUMNS.replace("quick", effort) for effort in ("normal", "thorough"))
    found["learn-normal"] = f"learn small.csv {normal}"
    found["effects-normal"] = f"effects cases.csv {normal}"
    found["effects-thorough"] = f"effects cases.csv {thorough} --propensity p --no-refit"
    plain, scores = f"small.csv {_COLUMNS}", "--scores {out}/scores.csv"
    found["learn-compared"] = f"learn {plain} --against rule --by site --at-least cured=0.6 {scores}"
    found["evaluate-compared"] = f"evaluate {plain} --always b --against learn-held-plain --also cured {scores}"
    found["plan-rule"] = f"plan {plain} --policy-column rule --against a --cluster person"
    found["plan-model"] = f"plan {plain} --policy learn-held-plain"
    found["predict-exploring"] = "predict learn-held-every cases.csv --explore 0.2 --unit person"
    found["demo-kidney"] = "demo kidney"
    for name, command in _REFUSED.items():
        question, options = command.split(" ", 1)
        found[f"refused-{name}"] = f"{question} small.csv {_COLUMNS} {options}"
    return found | snapshot_kinds.commands()


def calls() -> dict[str, Callable[[], Any]]:
    """What only the library can do. Each returns a result, an array or plain JSON."""
    table = pd.read_csv("small.csv").dropna(subset="y")
    cases = pd.read_csv("cases.csv")
    roles = {"action": "action", "outcome": "y", "features": "x,z,age,site"}
    log = lb.read_log(table, **roles, time="day")
    recorded = lb.read_log(table, **roles, propensity="p", cluster="person")
    own = {"outcome_model": LinearRegression(), "propensity_model": LogisticRegression(), "effort": "quick"}
    policies = {"rule": lambda rows: np.where(rows.x > 0, "b", "a"), "array": np.full((len(table), 3), 1 / 3)}
    predictions = np.outer(table.x, [0.5, 1, 0.5])

    def evaluate_given(rows: int | None) -> Any:
        return lb.evaluate(recorded, policies, outcome_predictions=predictions, sample_rows=rows)

    found: dict[str, Callable[[], Any]] = {
        "fit-linear": lambda: lb.LinearPolicy(effort="quick").fit(log).probabilities(cases),
        "fit-tree": lambda: lb.TreePolicy(effort="quick").fit(recorded).probabilities(cases),
        "fit-dr": lambda: lb.DRLearner(effort="quick").fit(log).effect(cases),
        "fit-x": lambda: lb.XLearner(effort="quick", reference="b").fit(recorded).effect(cases),
    }
    large = lb.read_log("large.parquet", **roles, propensity="p")
    found["function-large"] = lambda: lb.evaluate(large, {"rule": policies["rule"]}, estimator="ips")
    for name, rows in (("held", None), ("sampled", 1200)):
        found |= {
            f"own-learn-{name}": lambda rows=rows: lb.learn_policy(log, **own, sample_rows=rows),
            f"own-evaluate-{name}": lambda rows=rows: lb.evaluate(log, policies, **own, sample_rows=rows),
            f"own-effects-{name}": lambda rows=rows: lb.estimate_effects(log, method="s", **own, sample_rows=rows),
            f"given-{name}": lambda rows=rows: evaluate_given(rows),
        }
    return found | snapshot_kinds.calls()


def cases_for(name: str) -> list[str]:
    """The arguments that give `predict` new cases for the model of that name."""
    if "events" in name:
        return ["events-cases.vw", "--format", "vw"]
    kind = next((f"{kind}-" for kind in ("shop", "dose", "trial") if f"-{kind}" in name), "")
    return ["large.parquet" if name == "learn-large-plain" else f"{kind}cases.csv"]
