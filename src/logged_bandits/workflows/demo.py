"""The demos: a log whose right answer is known, beside the naive answer and ours."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa

from logged_bandits.base.effort import Effort
from logged_bandits.datasets.clinic import clinic
from logged_bandits.datasets.dosing import RANGE, dosing
from logged_bandits.datasets.kidney import kidney_stones, stratified_rate
from logged_bandits.datasets.shop import shop
from logged_bandits.datasets.trial import HORIZON, MOST_TOXICITY, trial
from logged_bandits.datasets.visits import TREATMENTS, VISITS, Doctor, clinic_visits, mean_good_days
from logged_bandits.evaluation.policy_kinds import Always
from logged_bandits.io.atomic import Outputs
from logged_bandits.io.writing import table_writer
from logged_bandits.logs.log import Log
from logged_bandits.options.values import check_numbers
from logged_bandits.sequences.log import SequenceLog
from logged_bandits.sources.streaming import AnyLog
from logged_bandits.storage.plain import as_json
from logged_bandits.workflows.effects import estimate_effects
from logged_bandits.workflows.evaluate import evaluate
from logged_bandits.workflows.learn import learn_policy
from logged_bandits.workflows.options import check_choice
from logged_bandits.workflows.reading import read_log
from logged_bandits.workflows.records import DoseEffects
from logged_bandits.workflows.result import Result, result_files


@dataclass(frozen=True, eq=False)
class Demo:
    tables: dict[str, pa.Table]  # By the name of the file that each is saved as.
    result: Result
    comparison: dict[str, Any]
    recipe: str = ""

    def to_dict(self) -> dict[str, Any]:
        return {**self.result.to_dict(), "demo": as_json(self.comparison)}

    def files(self, folder: Path) -> Outputs:
        tables = {folder / name: table_writer([table], folder / name, []) for name, table in self.tables.items()}
        return {**result_files(replace(self.result, recipe=self.recipe), folder), **tables}


def run_demo(
    name: str, *, seed: int = 0, threads: int | None = None, scheduler: str | None = None, quiet: bool = False
) -> Demo:
    running: dict[str, Any] = {"seed": seed, "threads": threads, "scheduler": scheduler, "quiet": quiet}
    check_numbers(running)
    others = {"dose": _dose, "shop": _shop, "trial": _trial, "visits": _visits}
    check_choice("demo", name, ["clinic", "kidney", *others])
    if name in others:
        return others[name](running)
    table, recovery = clinic(seed=abs(seed)) if name == "clinic" else (kidney_stones(), None)
    log = read_log(table, action="treatment", outcome="recovered")
    # In the clinic, these figures only stand beside the naive ones, and the policy is the result.
    effort: Effort = "normal" if recovery is None else "quick"
    adjusted = evaluate(log, {label: Always(label) for label in log.actions}, effort=effort, **running)
    truth = [stratified_rate(label) for label in log.actions] if recovery is None else recovery.mean(axis=0)
    comparison: dict[str, Any] = {"name": name, "treatments": _treatments(log, adjusted, truth)}
    if recovery is None:
        return Demo({f"{name}.csv": table}, adjusted, comparison)
    learned = learn_policy(log, **running)
    new_patients, new_recovery = clinic(20_000, seed=seed + 1)
    comparison["true_policy_value"] = np.sum(learned.policy.probabilities(new_patients) * new_recovery, axis=1).mean()
    comparison["true_best_value"] = new_recovery.max(axis=1).mean()
    return Demo({f"{name}.csv": table}, learned, comparison)


def _treatments(log: AnyLog | SequenceLog, adjusted: Any, truth: Iterable[float]) -> list[dict[str, Any]]:
    """`adjusted` has a policy for each action."""
    sample = cast(Log, log).sample
    return [
        {
            "label": label,
            "naive": sample.outcome[sample.action == action].mean(),
            "adjusted": policy.value,
            "truth": true,
        }
        for action, (label, policy, true) in enumerate(zip(log.actions, adjusted.policies, truth, strict=True))
    ]


def _trial(running: dict[str, Any]) -> Demo:
    world = trial(seed=abs(running["seed"]))
    roles: dict[str, Any] = {"action": "arm", "outcome": "months", "event": "relapsed", "horizon": HORIZON}
    roles |= {"propensity": 1 / 3, "randomised": True, "ignore": "toxicity"}
    log = read_log(world.log, **roles)
    adjusted = evaluate(log, {label: Always(label) for label in log.actions}, effort="quick", **running)
    log = read_log(world.log, **roles, allowed_prefix="allowed_")
    learned = learn_policy(log, at_most={"toxicity": MOST_TOXICITY}, effort="quick", **running)
    new = trial(20_000, seed=abs(running["seed"]) + 1)
    policy = learned.policy.probabilities(new.log)
    comparison = {
        "name": "trial",
        "treatments": _treatments(log, adjusted, world.relapse_free.mean(axis=0)),
        "true_policy_value": np.sum(policy * new.relapse_free, axis=1).mean(),
        "true_policy_harm": np.sum(policy * new.toxicity, axis=1).mean(),
    }
    return Demo({"trial.csv": world.log}, learned, comparison)


def _dose(running: dict[str, Any]) -> Demo:
    world = dosing(seed=abs(running["seed"]))
    log = read_log(world.log, action="mg", outcome="relief", dose=True, dose_range=RANGE)
    effects = estimate_effects(log, effort="quick", **running)
    assert isinstance(effects, DoseEffects)
    learned = learn_policy(log, **running)
    new = dosing(20_000, seed=abs(running["seed"]) + 1)
    comparison = {
        "name": "dose",
        "treatments": [
            {
                "label": f"{one.dose:g}",
                "naive": one.naive,
                "adjusted": one.value,
                "truth": world.relief(one.dose).mean(),
            }
            for one in effects.dose_curve[4:-3:8]
        ],
        "true_policy_value": new.relief(learned.policy.predict(new.log)).mean(),
        "true_best_value": new.relief(new.best_dose).mean(),
    }
    return Demo({"dose.csv": world.log}, learned, comparison)


def _shop(running: dict[str, Any]) -> Demo:
    world = shop(seed=abs(running["seed"]))
    roles: dict[str, Any] = {"action": "item", "outcome": "clicked", "propensity": "probability"}
    learned = learn_policy(read_log(world.log, **roles, items=world.items, candidates="candidates"), **running)
    with warnings.catch_warnings(action="ignore"):  # That some of the items are new, which the demo says itself.
        chosen = learned.policy.predict(world.requests, items=world.tomorrow)
    shown = np.array(world.requests["candidates"].to_pylist()) == chosen[:, None]
    comparison = {
        "name": "shop",
        "new_item_share": np.mean(~np.isin(chosen, world.items["item"])),
        "true_practice_value": np.sum(world.practice * world.truth, axis=1).mean(),
        "true_policy_value": world.truth[shown].mean(),
        "true_best_value": world.truth.max(axis=1).mean(),
    }
    tables = {"shop": world.log, "items": world.items, "tomorrow": world.tomorrow, "requests": world.requests}
    return Demo({f"{name}.parquet": table for name, table in tables.items()}, learned, comparison)


def _visits(running: dict[str, Any]) -> Demo:
    seed = abs(running["seed"])
    table = clinic_visits(seed=seed)
    log = read_log(table, action="treatment", outcome="good_days", unit="patient", step="visit")
    adjusted: Any = evaluate(log, {label: Always(label) for label in log.actions}, effort="quick", **running)
    learned = learn_policy(log, **running)
    treatment, days = (np.reshape(table[name], (-1, VISITS)) for name in ("treatment", "good_days"))

    def always(label: str) -> Doctor:
        return lambda rows: np.full(len(np.unique(rows["patient"])), label == TREATMENTS[0])

    def by_regime(rows: dict[str, np.ndarray]) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):  # That the regime leads to pressures which were rare in the log.
            return learned.policy.predict(rows)[rows["visit"] == rows["visit"].max()] == TREATMENTS[0]

    treatments = [
        {
            "label": label,
            "naive": days[np.all(treatment == label, axis=1)].sum(axis=1).mean(),
            "adjusted": policy.value,
            "truth": mean_good_days(always(label), seed + 1),
        }
        for label, policy in zip(log.actions, adjusted.policies, strict=True)
    ]
    comparison = {"name": "visits", "treatments": treatments, "true_policy_value": mean_good_days(by_regime, seed + 1)}
    return Demo({"visits.csv": table}, learned, comparison)
