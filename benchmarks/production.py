"""One decision from an exported file beside Vowpal Wabbit; and the time and error of reasons."""

import argparse
import json
import os
import subprocess
import tempfile
import timeit
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime
import pandas as pd

import logged_bandits as lb
from benchmarks.running import measure_cli, print_table
from benchmarks.weekly import World, vw_events
from logged_bandits.policies import shapley

_CASES, _ROUNDS = 300, 15
_NODE = """
const ort = require("onnxruntime-node");
(async () => {
  const session = await ort.InferenceSession.create("policy.onnx", { intraOpNumThreads: 1 });
  const tensor = (value) => new ort.Tensor(typeof value === "string" ? "string" : "float64", [value ?? NaN], [1, 1]);
  const cases = require("./cases.json"), times = [];
  for (let round = 0; round < %d; round++) {
    const start = performance.now();
    for (const one of cases) await session.run(Object.fromEntries(session.inputNames.map((n) => [n, tensor(one[n])])));
    times.push((performance.now() - start) / cases.length);
  }
  console.log(times.sort((a, b) => a - b)[times.length >> 1]);
})();
"""


def simulated(rows: int, features: int, seed: int) -> pd.DataFrame:
    """Five actions, whose effects have curves, steps and products of three features."""
    rng = np.random.default_rng(seed)
    x, action = rng.normal(size=(rows, features)), rng.integers(5, size=rows)
    effects = np.c_[0 * x[:, 0], x[:, 0], np.sin(2 * x[:, 1]), x[:, 2] * x[:, 3], 2 * (x[:, :3] > -0.5).all(axis=1) - 1]
    outcome = x[:, 4] + effects[np.arange(rows), action] + rng.normal(size=rows)
    return pd.DataFrame(x).add_prefix("x").assign(action=action, outcome=outcome, propensity=0.2)


def learned(table: pd.DataFrame) -> object:
    return lb.learn_policy(lb.read_log(table, action="action", outcome="outcome", propensity="propensity"), quiet=True)


def milliseconds(call: object) -> float:
    return 1000 * float(np.median(timeit.repeat(call, number=1, repeat=_ROUNDS))) / _CASES


def decision_row(name: str, table: pd.DataFrame, folder: Path) -> list[object]:
    from vowpalwabbit import Workspace

    policy = learned(table).policy
    inputs = lb.export(policy, folder / "policy.onnx")["inputs"]
    cases = table[:_CASES][[one["name"] for one in inputs]]
    cases = cases.astype({one["name"]: float if one["type"] == "double" else str for one in inputs})
    cases = cases.fillna({one["name"]: "" for one in inputs if one["type"] == "string"})
    (folder / "cases.json").write_text(cases.to_json(orient="records"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "policy.onnx", options)
    feeds = [{column: values.to_numpy()[[row], None] for column, values in cases.items()} for row in range(_CASES)]
    offered = np.tile(policy.actions, (_CASES, 1))
    events, workspace = vw_events(World(cases, offered, offered, None)), Workspace("--cb_explore_adf -q xv --quiet")
    environment = os.environ | {"NODE_PATH": os.environ["LOGGED_BANDITS_NODE_MODULES"]}
    node = json.loads(subprocess.check_output(["node", "-e", _NODE % _ROUNDS], cwd=folder, env=environment))
    theirs = milliseconds(lambda: list(map(workspace.predict, events)))
    python = milliseconds(lambda: [session.run(None, one) for one in feeds])
    return [name, len(inputs), len(policy.actions), node, python, theirs, node / theirs]


def reasons_row(folder: Path) -> list[object]:
    """The error is against the exact values for 10 features, as a share of the values' own root mean square."""
    learned(simulated(10_000, 20, 0)).save(folder)
    simulated(10_000, 20, 1).to_parquet(folder / "cases.parquet")
    cost = measure_cli("predict", folder, folder / "cases.parquet", "--explain", 3, "--out", folder / "out.parquet")
    policy, cases = learned(simulated(10_000, 10, 0)).policy, simulated(100, 10, 1)

    def values() -> np.ndarray:
        found = policy.predict(cases, explain=10)
        order = np.argsort(found.filter(like="reason_").to_numpy(str), axis=1)
        return np.take_along_axis(found.filter(like="contribution_").to_numpy(), order, axis=1)

    with mock.patch.object(shapley, "MOST_EXACT_FEATURES", 10):
        exact = values()
    return [cost.seconds, cost.megabytes, float(np.linalg.norm(values() - exact) / np.linalg.norm(exact))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", default=["decide", "reasons"])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logs = {"10,000 simulated rows": simulated(10_000, 20, 0)}
    for task in ("warfarin", "mailing", "pendigits"):
        logs[f"`{task}`"] = pd.read_parquet(min(options.suite.glob(f"{task}-*"))).filter(regex="^(?!truth:|split)")
    with tempfile.TemporaryDirectory() as folder:
        if "decide" in options.parts:
            header = ["Log", "Inputs", "Actions", "Node", "Python", "Vowpal Wabbit", "Node over Vowpal Wabbit"]
            print_table(header, (decision_row(name, table, Path(folder)) for name, table in logs.items()))
        if "reasons" in options.parts:
            print_table(["Seconds", "Megabytes", "Error"], [reasons_row(Path(folder))])


if __name__ == "__main__":
    main()
