"""The same answers from real worker processes on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import CancelledError
from unittest import mock

import duckdb
import numpy as np
import pandas as pd
import pytest

import logged_bandits as lb
from logged_bandits.io import partitions
from logged_bandits.io.objects import StoredObject
from logged_bandits.parallel import cluster
from logged_bandits.sources import streaming
from tests.tables import visits

distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")

ROLES = {"action": "action", "outcome": "y", "features": "x,site"}
OPTIONS = ["--action", "action", "--outcome", "y", "--features", "x,site", "--effort", "quick", "--json"]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as workers,
        distributed.Client(workers, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "MOST_ROWS_IN_MEMORY", 1)
    assert streaming.MOST_ROWS_IN_MEMORY > 8000  # The files count as large, but the default sample holds them.
    monkeypatch.chdir(tmp_path)  # The workers are elsewhere.
    for number, rows in enumerate(np.split(np.arange(8000), 8)):
        visits(8000).iloc[rows].to_parquet(f"part{number}.parquet")
    return "part*.parquet"


def tasks_run(client):
    return np.array(list(client.run(lambda dask_worker: dask_worker.state.executed_count).values()))


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "evaluate --always b --policy-column rule --cluster person --weight w --sample-rows 1000",
        "evaluate --always b",
        "learn --sample-rows 1000",
        "effects --by site --sample-rows 300",
    ],
)
def test_workers_give_the_local_answer(command, client, files, cli):
    name, *options = command.split()
    before, remote = tasks_run(client), cli(name, files, *OPTIONS, *options, "--scheduler", client.scheduler.address)
    assert remote.json == cli(name, files, *OPTIONS, *options).json
    assert (tasks_run(client) > before + 1).all()


def test_predict_on_workers(client, files, cli):
    lb.learn_policy(lb.read_log(visits(500), **ROLES), effort="quick").save("model")
    assert cli("predict", "model", files, "--out", "remote.csv", "--scheduler", client.scheduler.address).status == 0
    assert cli("predict", "model", files, "--out", "local.csv").status == 0
    pd.testing.assert_frame_equal(pd.read_csv("remote.csv"), pd.read_csv("local.csv"))


def test_bad_input_on_a_worker_is_reported_as_such(client, files, cli):
    visits(1000).assign(p=7.0).to_parquet("part5.parquet")
    options = "--always b --estimator ips --propensity p --sample-rows 500 --scheduler"
    assert (
        "row 1 of part5.parquet" in cli("evaluate", files, *OPTIONS, *options.split(), client.scheduler.address).refusal
    )


@pytest.mark.slow
def test_the_answer_survives_a_worker_that_is_killed_in_mid_run(client, files, tmp_path):
    here, marker, fatal = os.getpid(), tmp_path / "killed", visits(8000).x[4000]

    def rule(rows):
        if os.getpid() != here and rows.x[0] == fatal and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return np.where(rows.x > 0, "b", "a")

    remote, local = (
        lb.evaluate(lb.read_log(files, **ROLES), {"rule": rule}, effort="quick", sample_rows=1000, scheduler=scheduler)
        for scheduler in (client, None)
    )
    assert (marker.exists(), remote.to_dict()) == (True, local.to_dict())


@pytest.mark.parametrize("kind", [TimeoutError, FileNotFoundError, ConnectionResetError, CancelledError, KeyError])
def test_a_tasks_own_error_arrives_as_it_is(kind, client, monkeypatch):
    def task(_):
        raise kind("the task's own")

    def items():
        yield 1
        raise kind("the reader's own")

    # A loop that took the error for a wait would otherwise never end.
    monkeypatch.setattr(cluster, "time", mock.Mock(monotonic=mock.Mock(side_effect=[0.0] * 200)))
    with cluster.using_scheduler(client):
        with pytest.raises(kind, match="the task's own") as raised:
            list(cluster.distributed_map(task, [1]))
        with pytest.raises(kind, match="the reader's own"):
            list(cluster.distributed_map(str, items()))
    assert raised.traceback[-1].name == "task"


@pytest.mark.slow
def test_a_connection_that_is_lost_in_mid_run_is_reported_as_such():
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, silence_logs=50, **options) as workers,
        cluster.using_scheduler(workers.scheduler_address),
    ):
        results = cluster.distributed_map(time.sleep, [0.2] * 20)
        next(results)
        workers.sync(workers.scheduler.close)
        with pytest.raises(lb.InputError, match="connection to the Dask scheduler was lost"):
            list(results)


@pytest.mark.slow
@pytest.mark.parametrize("listening", [False, True])
def test_an_address_where_no_scheduler_answers(listening, saved, cli, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert "No Dask scheduler answers" in cli("diagnose", saved(visits()), *OPTIONS, "--scheduler", address).refusal


@pytest.mark.slow
def test_a_scheduler_without_workers(saved, cli, monkeypatch, tmp_path):
    monkeypatch.setattr(cluster, "WORKERLESS_SECONDS", 1)
    command = (
        "-m dask scheduler --host 127.0.0.1 --port 0 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file"
    )
    found = tmp_path / "scheduler.json"
    with subprocess.Popen([sys.executable, *command.split(), found], stderr=subprocess.DEVNULL) as scheduler:
        try:
            while scheduler.poll() is None and not (found.exists() and found.read_text().endswith("}")):
                time.sleep(0.1)
            address = json.loads(found.read_text())["address"]
            assert "no worker" in cli("diagnose", saved(visits()), *OPTIONS, "--scheduler", address).refusal
        finally:
            scheduler.kill()


def test_workers_read_objects_themselves(client, files, bucket, tmp_path, monkeypatch):
    for file in tmp_path.glob(files):
        bucket.put(file.name, file)
    settings = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    client.run(lambda: os.environ.update(settings))
    expected = lb.evaluate(lb.read_log(files, **ROLES), {"b": lb.Always("b")}, effort="quick", sample_rows=2000)
    log = lb.read_log(f"s3://{bucket.name}/{files}", **ROLES)
    monkeypatch.delattr(StoredObject, "opened")  # In this process alone.
    found = lb.evaluate(log, {"b": lb.Always("b")}, effort="quick", sample_rows=2000, scheduler=client)
    assert found.to_dict() == expected.to_dict()


def test_workers_are_sent_the_rows_of_a_query(client, files):
    duckdb.connect("empty.duckdb").close()
    log = lb.read_log("empty.duckdb", query=f"SELECT * FROM '{files}'", **ROLES)
    here, there = (
        lb.evaluate(log, {"b": lb.Always("b")}, effort="quick", sample_rows=2000, scheduler=one)
        for one in (None, client)
    )
    assert here.to_dict() == there.to_dict()
