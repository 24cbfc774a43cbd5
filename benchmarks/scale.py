"""Large logs: streaming beside DuckDB, memory, coverage beyond the sample, `learn`, and Dask workers."""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

import logged_bandits as lb
from benchmarks.coverage import constant_values
from benchmarks.running import in_processes, measure, measure_cli, print_table
from benchmarks.simulations import SCENARIOS, World

ROLES = ["--action", "action", "--outcome", "outcome"]
_ROW_GROUP = 250_000
# The sums behind both estimates, their errors and the paired gains. The time is the query's alone.
_DUCKDB = """
import duckdb, json, sys, time
connection = duckdb.connect(config={"threads": int(sys.argv[2])})
connection.execute("SET enable_progress_bar = false")
start = time.perf_counter()
sums = connection.execute('''
    SELECT count(*), sum(w), sum(w * y), sum(w * w),
        sum(w * w * y), sum(w * y * w * y), sum(y), sum(y * y), sum(w * y * y)
    FROM (SELECT (action = {})::DOUBLE / propensity AS w, outcome::DOUBLE AS y FROM read_parquet(?))
'''.format(sys.argv[3]), [sys.argv[1]]).fetchone()
print(json.dumps([time.perf_counter() - start, sums[2] / sums[0], sums[2] / sums[1]]))
"""


def clicks(rows: int, seed: int) -> pd.DataFrame:
    """Ten actions with recorded propensities, a rule's choices, and two features."""
    rng = np.random.default_rng(seed)
    x, favoured = rng.random((rows, 2), np.float32), rng.integers(10, size=rows)
    action = np.where(rng.random(rows) < x[:, 0] / 2, favoured, rng.integers(10, size=rows))
    propensity = (1 - x[:, 0].astype(float) / 2) / 10 + (action == favoured) * x[:, 0] / 2
    outcome = 1 * (rng.random(rows) < 0.1 + 0.02 * action * x[:, 1])
    columns = {"action": action, "outcome": outcome, "propensity": propensity, "rule": (10 * x[:, 1]).astype(int)}
    return pd.DataFrame(x).add_prefix("x").assign(**columns)


def written(folder: Path, name: str, rows: int, draw: Callable[[int, int], pd.DataFrame]) -> Path:
    """A Parquet file, made unless an earlier run left it in the folder."""
    path = folder / f"{name}-{rows}.parquet"
    if not path.exists():
        step = min(rows, _ROW_GROUP)
        with pyarrow.parquet.ParquetWriter(path.with_suffix(".part"), pa.Schema.from_pandas(draw(9, 0), False)) as file:
            for seed in range(rows // step):
                file.write_table(pa.table(draw(step, seed)))
        path.with_suffix(".part").rename(path)
    return path


def confounded(folder: Path, rows: int, actions: int, features: int) -> Path:
    world = World("curved", actions, features)
    return written(folder, f"curved-{actions}-{features}", rows, lambda count, seed: world.draw(count, seed)[0])


def as_duckdb_writes(path: Path) -> Path:
    """With text labels, at DuckDB's defaults."""
    import duckdb

    copy = path.with_name(f"duckdb-{path.name}")
    if not copy.exists():
        labelled = "* REPLACE ('action ' || action AS action, 'action ' || rule AS rule)"
        duckdb.read_parquet(str(path)).select(labelled).write_parquet(str(copy.with_suffix(".part")))
        copy.with_suffix(".part").rename(copy)
    return copy


def in_twenty_files(path: Path) -> Path:
    """The glob of files that DuckDB writes from the same rows."""
    import duckdb

    folder = path.with_name(f"parts-{path.stem}")
    if not folder.exists():
        (unfinished := folder.with_suffix(".part")).mkdir(exist_ok=True)
        each = pyarrow.parquet.read_metadata(path).num_rows // 20
        for part in range(20):
            rows = duckdb.read_parquet(str(path)).limit(each, offset=part * each)
            rows.write_parquet(str(unfinished / f"{part:02}.parquet"))
        unfinished.rename(folder)
    return folder / "*.parquet"


def weighting(folder: Path, threads: int) -> None:
    def compare(rows: int, writer: str, always: str | None) -> list[object]:
        path = written(folder, "clicks", rows, clicks)
        path = path if writer == "Arrow" else as_duckdb_writes(path)
        path = in_twenty_files(path) if writer == "DuckDB, 20 files" else path
        policy = ["--always", always] if always else ["--policy-column", "rule"]
        options = f"--propensity propensity --estimator ips --estimator snips --threads {threads} --json"
        runs = [
            (
                measure_cli("evaluate", path, *ROLES, *policy, *options.split()),
                measure(sys.executable, "-c", _DUCKDB, path, threads, repr(always) if always else "rule"),
            )
            for _ in range(3)
        ]
        ours, theirs = (sorted(side)[1] for side in zip(*runs, strict=True))
        query, *values = json.loads(theirs.output)
        estimates = json.loads(ours.output)["policies"][0]["estimators"].values()
        np.testing.assert_allclose([estimate["value"] for estimate in estimates], values)
        times = (ours.seconds, theirs.seconds, query, ours.seconds / query)
        return [f"{rows:,}", writer, policy[0], round(ours.megabytes), *(f"{one:.2f}" for one in times)]

    cases = [(10**7, "Arrow", None), (10**8, "Arrow", None), (10**8, "DuckDB", None), (10**8, "DuckDB", "action 3")]
    cases.append((10**8, "DuckDB, 20 files", None))
    header = ["Rows", "Writer", "Policy", "MB", "Seconds", "DuckDB's process", "Its query", "Ratio to the query"]
    print_table(header, (compare(*case) for case in cases))


def memory(folder: Path, threads: int) -> None:
    def costs(rows: int) -> list[object]:
        path, common = confounded(folder, rows, 3, 10), ["--threads", threads, "--json"]
        evaluating = measure_cli("evaluate", path, *ROLES, "--always", "0", *common)
        predicting = measure_cli("predict", folder / "model", path, "--out", folder / "decisions.parquet", *common)
        return [f"{rows:,}", *(round(figure) for cost in (evaluating, predicting) for figure in cost[:2])]

    measure_cli(
        "learn", confounded(folder, 10_000, 3, 10), *ROLES, "--effort", "quick", "--out", folder / "model", "--json"
    )
    print_table(["Rows", "`evaluate`, seconds", "MB", "`predict`, seconds", "MB"], map(costs, (10**6, 5 * 10**6)))


def learning(folder: Path, threads: int) -> None:
    def cost(rows: int) -> list[object]:
        path = confounded(folder, rows, 10, 30)
        seconds, megabytes, output = measure_cli("learn", path, *ROLES, "--threads", threads, "--json")
        found = json.loads(output)
        counts = (rows, found["training_rows"], found["holdout_rows"])
        return [*(f"{count:,}" for count in counts), round(seconds), round(megabytes), found["gain"]["value"]]

    print_table(["Rows", "Learned on", "Tested on", "Seconds", "MB", "Gain"], map(cost, (10**5, 10**6)))


def covers(seed: int, sample_rows: int) -> list[float]:
    """The share of one-action values that their intervals cover, and that intervals for 100 times the rows would."""
    world = World(SCENARIOS[seed % len(SCENARIOS)])
    log = lb.read_log(world.draw(100 * sample_rows, seed)[0], action="action", outcome="outcome")
    policies = {label: lb.Always(label) for label in log.actions}
    found = lb.evaluate(log, policies, sample_rows=sample_rows, seed=seed, threads=1, quiet=True).policies
    pairs = list(zip((policy.value for policy in found), constant_values(world), strict=True))
    naive = [abs(value.value - truth) < 1.96 * value.std_error / 10**0.5 for value, truth in pairs]
    return [np.mean([value.low <= truth <= value.high for value, truth in pairs]), np.mean(naive)]


def coverage(_: Path, threads: int, runs: int = 60) -> None:
    rates = np.array(in_processes(covers, [(seed, 2000) for seed in range(runs)], threads))
    rows = ([name, *rates[at :: len(SCENARIOS)].mean(axis=0)] for at, name in enumerate(SCENARIOS))
    print_table([f"Scenario, {runs} runs in all", "Coverage", "If all rows counted"], rows)


def workers(folder: Path, _: int, rows: int = 5 * 10**6) -> None:
    from distributed import Client, LocalCluster

    from logged_bandits.parallel import cluster

    os.environ.update(MALLOC_MMAP_THRESHOLD_=str(2**25), MALLOC_TRIM_THRESHOLD_=str(2**26))  # As the manual advises.
    path, sizes, run = confounded(folder, rows, 3, 10), [], cluster._on_cluster

    def counted(client: Client, task: Callable[..., object], items: list[object]) -> object:
        """Note the bytes of each stage's task, and of its largest item and result."""
        from cloudpickle import dumps

        results = list(run(client, task, items := list(items)))
        sizes[:] = [len(items), len(dumps(task)), *(max(len(dumps(one)) for one in each) for each in (items, results))]
        return iter(results)

    def timed(count: int) -> tuple[float, dict[str, object]]:
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "memory_limit": None}
        with LocalCluster(n_workers=count, **options) as local, Client(local) as client:
            client.run(lambda: lb.evaluate and __import__("lightgbm") and None)  # A standing cluster has done this.
            start, log = time.perf_counter(), lb.read_log(path, action="action", outcome="outcome")
            result = lb.evaluate(log, {"0": lb.Always(0)}, scheduler=client, quiet=True)
            return time.perf_counter() - start, result.to_dict()

    cluster._on_cluster = counted
    (one, first), (two, second) = timed(1), timed(2)
    print(f"{rows:,} rows: {one:.0f} s on one worker and {two:.0f} s on two, {one / two:.2f} times as fast.")
    print(f"The answers are {'equal' if first == second else 'DIFFERENT'}.")
    print(
        "Scoring {:,} partitions sent {:,} bytes to each worker; a partition is {:,} out and {:,} back.".format(*sizes)
    )


PARTS = {"weighting": weighting, "memory": memory, "coverage": coverage, "learn": learning, "dask": workers}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--folder", type=Path, help="keep the generated logs, about 3 GB, here for the next run")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.parts:
            PARTS[part](options.folder or Path(scratch), options.threads)


if __name__ == "__main__":
    main()
