"""A database, a bucket or a stream gives the answers of the file that holds the same rows."""

import gc
import os
import pickle
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
import traceback
import types
import uuid
from contextlib import closing
from importlib.machinery import ModuleSpec
from pathlib import Path
from urllib.parse import urlencode

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pyarrow as pa
import pytest
from adbc_driver_postgresql import dbapi

import logged_bandits as lb
from logged_bandits.base.passwords import without_passwords
from logged_bandits.io import databases
from tests.object_storage import SECRET
from tests.tables import ROLES, flat, streaming, visits

TABLE = visits(1500).assign(x=lambda table: table.x.mask(table.index % 17 == 0))
ASK = (*ROLES, "--features", "x,site", "--propensity", "p", "--effort", "quick", "--json")
EVALUATE = (*ASK, "--policy-column", "rule")


@pytest.fixture
def postgres():
    if not (settings := os.environ.get("LOGGED_BANDITS_POSTGRES")):
        pytest.skip("no PostgreSQL server; .ci/run starts one, or set LOGGED_BANDITS_POSTGRES to a connection string")
    return f"postgresql://?{urlencode(psycopg.conninfo.conninfo_to_dict(settings))}"


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def stored(request, tmp_path):
    """A database's name, and that of its table."""
    name, path = f"visits_{uuid.uuid4().hex}", tmp_path / "shop.db"
    if request.param == "postgres":
        address = request.getfixturevalue("postgres")
        with dbapi.connect(address, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest(name, pa.table(TABLE))
            yield address, name
            cursor.execute(f"DROP TABLE {name}")
        return
    with closing({"duckdb": duckdb, "sqlite": sqlite3}[request.param].connect(path)) as connection:
        if request.param == "duckdb":
            connection.from_arrow(pa.table(TABLE)).create(name)
        else:
            TABLE.to_sql(name, connection, index=False)
    yield str(path), name


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_a_query_gives_the_answer_of_the_file(stored, cli, saved, either_way, temporary):
    database, name = stored
    from_file = cli("evaluate", saved(TABLE, "log.parquet"), *EVALUATE).json
    from_query = cli("evaluate", database, "--query", f"SELECT * FROM {name};", *EVALUATE).json
    assert flat(from_query) == pytest.approx(flat(from_file))
    gc.collect()
    assert not list(temporary.iterdir())


def test_a_query_whose_order_changes_is_run_once_and_its_copy_lasts_as_long_as_the_log(stored, temporary):
    database, name = stored
    with streaming():
        query = f"SELECT * FROM {name} ORDER BY random()"
        log = lb.read_log(database, query=query, action="action", outcome="y", propensity="p", features="x")
        first, second = (pa.concat_tables(batch.cells for batch in log.table.batches()) for _ in range(2))
    assert first == second
    sent = pickle.dumps(log.table.partitions)
    assert list(temporary.iterdir())
    del log
    gc.collect()
    assert not list(temporary.iterdir())
    on_worker = [batch.cells for part in pickle.loads(sent) for batch in part.batches(["y"], 100)]
    assert pa.concat_tables(on_worker) == first.select(["y"])


def test_predict_reads_a_query_and_never_replaces_the_database(stored, cli, saved, tmp_path):
    database, name = stored
    file = saved(TABLE, "log.parquet")
    assert cli("learn", file, *ASK, "--method", "tree", "--out", tmp_path / "model").status == 0
    cli("predict", tmp_path / "model", file, "--out", tmp_path / "a.csv")
    cli("predict", tmp_path / "model", database, "--query", f"SELECT * FROM {name}", "--out", tmp_path / "b.csv")
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()
    if not databases.is_address(database):
        (link := tmp_path / "link.csv").symlink_to(database)
        run = cli("predict", tmp_path / "model", f"sqlite:///{database}", "--query", "SELECT 1", "--out", link)
        assert "which is an input" in run.refusal


def test_a_failed_query_names_its_cause_and_changes_nothing(stored, cli, temporary):
    database, name = stored

    def refusal(query):
        return cli("evaluate", database, *(["--query", query] if query else []), *EVALUATE).refusal

    assert "nowhere" in refusal("SELECT * FROM nowhere")
    assert "Say which rows" in refusal(None)
    assert "no rows" in refusal(f"SELECT * FROM {name} WHERE y > 99")
    refusal(f"DELETE FROM {name}")
    refusal(f"DELETE FROM {name} RETURNING x")
    assert len(lb.read_table(database, query=f"SELECT y FROM {name}")) == len(TABLE)
    assert not list(temporary.iterdir())


def test_sqlites_values_keep_their_meaning_when_their_types_change(tmp_path, monkeypatch):
    monkeypatch.setattr(databases, "_BATCH_ROWS", 2)
    rows = [(None, 1, 1), (None, 2, 2), (1, 0.123456789012345, "NA"), (2, 4, 0.123456789012345), (3, 5, 5)]
    with closing(sqlite3.connect(tmp_path / "a.sqlite")) as connection, connection:
        connection.execute("CREATE TABLE t (late, widened, mixed)")
        connection.executemany("INSERT INTO t VALUES (?, ?, ?)", rows)
    expected = [[np.nan if one in (None, "NA") else one for one in row] for row in rows]
    np.testing.assert_array_equal(lb.read_table(tmp_path / "a.sqlite", query="SELECT * FROM t"), expected)


def test_postgresqls_own_types_mean_what_they_do_there(postgres):
    unit = uuid.uuid4()
    frame = lb.read_table(
        postgres,
        query=f"""SELECT 1.500::numeric(6, 3) AS price, 123456789012345678901::numeric AS card, '{unit}'::uuid AS unit,
            interval '1 year 2 days' AS wait, EXTRACT(EPOCH FROM interval '1 year 2 days') AS seconds, true AS paid,
            timestamptz '2024-03-04 09:00+09' AS seen, '1,5' AS note, '2,5' AS other""",
    )
    (row,) = frame.itertuples()
    assert (row.price, row.card, str(row.unit), row.paid) == (1.5, "123456789012345678901", str(unit), True)
    assert (row.wait.total_seconds(), row.seen) == (row.seconds, pd.Timestamp("2024-03-04", tz="UTC"))


def test_types_that_the_driver_would_misread_are_cast_on_the_server(postgres):
    query = """SELECT i, 12.34::money AS "the ""price""\", b'1' AS flag, '10.0.0.1'::inet AS address,
        '24:00'::time AS ends, '{1.5}'::numeric[] AS sizes
        FROM generate_series(1, 3) i ORDER BY i DESC; -- the last first"""
    frame = lb.read_table(postgres, query=query)
    assert frame.i.tolist() == [3, 2, 1]
    assert (frame['the "price"'][0], frame.flag[0], frame.sizes[0].tolist()) == (12.34, 1, [1.5])
    assert (frame.address[0], frame.ends[0]) == ("10.0.0.1/32", "24:00:00")


@pytest.mark.parametrize("stored", ["duckdb", "postgres"], indirect=True)
def test_an_infinite_date_is_a_gap(stored):
    database, _ = stored
    cells = "(VALUES ('infinity'), ('-infinity'), ('9999-12-31')) AS given (cell)"
    frame = lb.read_table(
        database, query=f"SELECT cell::date AS a, cell::timestamp AS b, '24:00'::time FROM {cells} --"
    )
    assert frame[["a", "b"]].isna().to_numpy().tolist() == [[True, True], [True, True], [False, False]]


@pytest.mark.parametrize("kind", ["date", "timestamp"])
def test_an_infinite_date_is_a_gap_in_a_file_too(kind, cli, tmp_path, either_way):
    def learned(gap):
        ends = f"CASE WHEN i % 9 = 0 THEN {gap} ELSE DATE '2024-01-01' + i::int % 50 END::{kind}"
        duckdb.sql(f"SELECT i % 2 AS action, sin(i) AS y, {ends} AS ends FROM range(400) r(i)").write_parquet(str(file))
        assert lb.read_table(file).ends.isna().sum() == 45
        return cli("learn", file, *ROLES, "--effort", "quick", "--json").json

    file = tmp_path / "log.parquet"
    assert learned("DATE 'infinity'") == learned("NULL")


def test_a_signal_stops_a_query_of_sqlite(tmp_path, temporary):
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        connection.execute("CREATE TABLE t (x)")
    endless = "WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r) SELECT max(i) FROM r"
    command = [Path(sys.executable).with_name("logged-bandits"), "diagnose", tmp_path / "a.db", "--query", endless]
    with subprocess.Popen([*command, *ROLES], env=os.environ | {"TMPDIR": str(temporary)}) as process:
        try:
            while process.poll() is None and not list(temporary.iterdir()):
                time.sleep(0.05)
            time.sleep(0.3)
            process.terminate()
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert not list(temporary.iterdir())


def test_another_database_is_read_by_its_own_driver(postgres, monkeypatch):
    with pytest.raises(lb.InputError, match="needs the ADBC driver 'toy'"):
        lb.read_table("toy://server", query="SELECT 1")
    driver = types.SimpleNamespace(__spec__=ModuleSpec("adbc_driver_toy", None))
    driver.connect = lambda address: dbapi.connect({"toy://server": postgres}[address])
    for name in ("adbc_driver_toy", "adbc_driver_toy.dbapi"):
        monkeypatch.setitem(sys.modules, name, driver)
    assert lb.read_table("toy://server", query="SELECT 7 AS x").x.tolist() == [7]


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "adbc_driver_postgresql.dbapi", None)
    with pytest.raises(lb.InputError, match=r"adbc_driver_postgresql.*logged-bandits\[databases\]"):
        lb.read_table("postgresql://127.0.0.1/shop", query="SELECT 1")


@pytest.mark.parametrize("password", ["hunter2", "hun%40ter2", "hun%zzter2", "hun/ter2", "hun?ter2", "hun ter2"])
@pytest.mark.parametrize("form", ["postgresql://ann:{}@127.0.0.1:{}/shop", "postgres+psycopg://ann:{}@127.0.0.1:{}"])
def test_no_error_holds_the_password(password, form, cli, tmp_path):
    address = form.format(password, closed_port()) + "?host=127.0.0.1"
    with pytest.raises(lb.InputError, match="Cannot connect to postgres") as error:
        lb.read_table(address, query="SELECT 1")
    said = [
        "".join(traceback.format_exception(error.value, limit=0)),
        cli("evaluate", address, "--query", "SELECT 1", *EVALUATE).refusal,
        cli("evaluate", address, *EVALUATE).refusal,
        cli("evaluate", "log.csv", address).refusal,
        cli("predict", address, "model.zip", "--out", tmp_path / "out.csv").refusal,
    ]
    assert not [text for text in said if "hun" in text or "ter2" in text]


@pytest.mark.parametrize(
    "given",
    [
        "x://a?password=hunter2&port=1",
        "host=a password='hunter2 b' port=1",
        "PWD={hunter2};UID=a",
        "SECRET 'hunter2'",
        "dblink('password=''a hunter2'' port=1')",
        "password = a''hunter2",
        "x://a?password=a hunter2",
        "ann:hunter2@/shop",
    ],
)
def test_a_password_in_a_setting_is_masked_too(given):
    assert "hunter2" not in without_passwords(given)
    assert without_passwords("SELECT * FROM a JOIN b ON a.key = b.key") == "SELECT * FROM a JOIN b ON a.key = b.key"


def test_no_saved_file_holds_the_password(postgres, cli, tmp_path):
    query = "SELECT i % 7 AS x, i % 2 AS action, sin(i) AS y FROM generate_series(1, 200) i"
    address = postgres.replace("://", "://ann:hunter2@") + "&password=hunter2"
    run = cli("learn", address, "--query", query, *ROLES, "--effort", "quick", "--out", tmp_path)
    assert "postgresql://ann:***@" in (tmp_path / "report.html").read_text()
    assert "hunter2" not in run.out + run.err + "".join(one.read_text("latin-1") for one in tmp_path.iterdir())


class Stream:
    """It has nothing but the interface, and can be read once."""

    def __init__(self, table):
        self.reader = pa.table(table).to_reader(100)

    def __arrow_c_stream__(self, requested_schema=None):
        return self.reader.__arrow_c_stream__(requested_schema)


@pytest.mark.parametrize("kind", [Stream, lambda table: duckdb.from_arrow(pa.table(table))])
def test_any_stream_is_a_table(kind):
    def learned(table):
        log = lb.read_log(table, action="action", outcome="y", propensity="p", features="x,site")
        return lb.learn_policy(log, method="tree", effort="quick")

    from_frame, from_stream = learned(TABLE), learned(kind(TABLE))
    assert from_stream.gain == from_frame.gain
    assert (from_stream.policy.predict(kind(TABLE)) == from_frame.policy.predict(TABLE)).all()


@pytest.mark.parametrize("name", ["log.parquet", "week 1+é.csv.gz", "log.xlsx"])
def test_an_object_gives_the_answer_of_the_file(name, bucket, cli, saved, tmp_path, either_way):
    file = tmp_path / name
    TABLE.to_excel(file, index=False) if name.endswith("xlsx") else saved(TABLE, name)
    assert cli("evaluate", bucket.put(f"logs/{name}", file), *EVALUATE).json == cli("evaluate", file, *EVALUATE).json


def test_a_folder_or_a_pattern_of_objects_is_one_table(bucket, tmp_path):
    TABLE.to_parquet(tmp_path / "log", partition_cols="site", basename_template="part{i}.parquet")
    (tmp_path / "log/_SUCCESS").touch()
    for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        bucket.put(file.relative_to(tmp_path).as_posix(), file)
    for name in ("log", "log/", "log/**", "log/*/part?.parquet", "**/*.parquet", "log/site=[ns]*/*", "log/site=[ns]*"):
        expected = lb.read_table(f"{tmp_path}/{name}")
        pd.testing.assert_frame_equal(lb.read_table(f"s3://{bucket.name}/{name}"), expected)
    bucket.put("log/_delta_log/0.json", tmp_path / "log/_SUCCESS")
    for name in ("log", "log/site=n*"):
        with pytest.raises(lb.InputError, match="Delta Lake"):
            lb.read_table(f"s3://{bucket.name}/{name}")


def test_an_object_that_changes_is_noticed(bucket, saved):
    with streaming():
        log = lb.read_log(bucket.put("log.csv", saved(TABLE)), action="action", outcome="y")
        bucket.put("log.csv", saved(TABLE[1:]))
        with pytest.raises(lb.InputError, match="changed while it was being read"):
            lb.diagnose(log)


def test_what_is_missing_in_storage_is_named(bucket, cli, saved, tmp_path):
    def refusal(address, *more):
        return cli("evaluate", address, *EVALUATE, *more).refusal

    assert "There is no bucket 'nowhere'" in refusal("s3://nowhere/log.csv")
    assert f"There is no file s3://ann:***@{bucket.name}/a.csv" in refusal(f"s3://ann:{SECRET}@{bucket.name}/a.csv")
    unreachable = f"gs://anonymous@logs/a.csv?endpoint_override=127.0.0.1:{closed_port()}&retry_limit_seconds=0.1"
    assert "cannot be reached" in refusal(f"{unreachable}&scheme=http")
    assert "outputs go only to this machine" in refusal(saved(TABLE), "--out", f"s3://{bucket.name}/out")
