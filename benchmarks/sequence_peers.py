"""What sequences are compared with: lmtp, in R, and backward Q-learning on LightGBM."""

import subprocess
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.sequence_designs import Chooser


def _features(table: pd.DataFrame) -> list[str]:
    return [name for name in table if name not in ("unit", "step", "action", "y", "p") and not name.startswith("rule")]


def by_lmtp(table: pd.DataFrame, rule: str, follow: float, estimator: str, rscript: str) -> list[float]:
    """The estimate, its standard error, and the seconds without R's start-up. The wide table is made for it."""
    rng = np.random.default_rng(0)
    wide = table.pivot(index="unit", columns="step")
    steps, y = table.step.max(), wide["y"]
    at_each_step = y[1].notna().any()
    if at_each_step and (left := y[1].notna() & wide["action"][2].isna()).any():
        # lmtp loses units only after an action. In the one design where they leave before it, that is a fair coin.
        wide.loc[left, ("action", 2)] = rng.integers(2, size=left.sum())
        wide.loc[left, (rule, 2)] = wide[rule][1][left]
    columns = {"Y": y.sum(axis=1).where(y[steps].notna()), "mixed": int(follow < 1)}
    for step in range(1, steps + 1):
        action = wide["action"][step]
        known = {name: wide[name][step] for name in _features(table)}
        if at_each_step and step > 1:
            known["y"] = y[step - 1]
        varying = {
            name: one for name, one in known.items() if step == 1 or name == "y" or not one.equals(wide[name][1])
        }
        varying = {name: one for name, one in varying.items() if one.nunique() > 1}
        columns |= {
            f"L_{step}_{name}": one for name, one in (varying or {"idle": 0 * action + rng.normal(size=len(y))}).items()
        }
        columns |= {f"A_{step}": action, f"D_{step}": wide[rule][step].where(rng.random(len(y)) < follow, action)}
        if columns["Y"].isna().any():
            columns[f"C_{step}"] = 1 * (wide["action"][step + 1] if step < steps else y[steps]).notna()
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(columns).to_csv(path := Path(folder, "wide.csv"), index=False)
        command = [rscript, Path(__file__).with_name("lmtp_side.R"), path, str(steps), estimator]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return list(map(float, done.stdout.split()[-3:]))


# LightGBM's defaults, and slower, smaller trees.
BOOSTING = {
    "default": ({}, 100),
    "small trees": ({"learning_rate": 0.05, "num_leaves": 8, "min_data_in_leaf": 10}, 400),
}


def q_learning(table: pd.DataFrame, setting: str) -> Chooser:
    """For a log of two actions, with a final outcome and no losses."""
    names = _features(table)
    settings, rounds = BOOSTING[setting]

    def returns(model: lightgbm.Booster, rows: pd.DataFrame) -> np.ndarray:
        x = history(rows)
        found = np.column_stack([model.predict(np.column_stack([x, np.full(len(x), action)])) for action in (0, 1)])
        if "can_0" in rows:
            found[rows.can_0[rows.step == rows.step.max()] == 0, 0] = -np.inf
        return found

    def history(rows: pd.DataFrame) -> np.ndarray:
        wide = rows.pivot(index="unit", columns="step")
        return np.column_stack([wide[names], wide["action"].iloc[:, :-1]])

    models = {}
    target = table.y[table.step == table.step.max()].to_numpy()
    for step in range(table.step.max(), 0, -1):
        rows = table[table.step <= step]
        x = np.column_stack([history(rows), rows.action[rows.step == step]])
        models[step] = lightgbm.train(settings | {"verbose": -1, "num_threads": 1}, lightgbm.Dataset(x, target), rounds)
        target = returns(models[step], rows).max(axis=1)
    return lambda rows: returns(models[rows.step.max()], rows).argmax(axis=1)
