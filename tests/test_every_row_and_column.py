"""Each record of a file is used, counted or refused, and each column is used or named, held or streamed."""

import csv
import uuid

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

import logged_bandits as lb
from logged_bandits.io import lines
from logged_bandits.sources.streaming import LargeLog
from tests.tables import ROLES, always, codes, log_of, message, streaming, table_t, visits

pytestmark = pytest.mark.usefixtures("shared_fits")

PLAIN = {"action": "action", "outcome": "y"}


def noted(cells, place=4):
    """CSV lines with a column of notes, whose `cells` are written as they are."""
    table = visits()[["x", "action", "y", "p"]].astype(str)
    table.insert(place, "note", [cells.get(row, "fine") for row in range(3000)])
    return "".join(",".join(row) + "\n" for row in [table.columns, *table.to_numpy()])


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("place", [0, 2, 4])
@pytest.mark.parametrize(
    "cells",
    [
        {999: '"see notes'},
        {999: '"see notes', 1000: '"see notes'},
        {999: '"see, or ask', 2500: 'a pipe of 5"'},
        {999: '"see notes', 1700: '"Paris"'},
        {999: '"see notes', 1000: '"Paris, TX"'},
        {999: '"see notes', 1000: "one, two"},
    ],
    ids=["open", "next row", "valid CSV", "before a quoted cell", "before a quoted comma", "before a ragged row"],
)
def test_a_stray_quote_is_refused_by_its_row(cells, place, saved):
    with pytest.raises(lb.InputError, match=r"row 1000\b.* opens a quote"):
        len(log_of(saved(noted(cells, place))))


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("place", [0, 2, 4])
def test_quotes_and_line_ends_that_belong_to_a_cell_are_kept(place, saved):
    cells = {
        5: '"one, two, three, four, five\nsix, seven, eight, nine, ten"',
        6: '"Acme\nUnit 4, 12, High St, Leeds, UK"',
        999: 'a 5" pipe',
        2999: '"ends\n"',
    }
    assert len(log_of(saved(noted(cells, place)))) == 3000


@pytest.mark.usefixtures("either_way")
def test_a_ragged_row_is_named(saved):
    with pytest.raises(lb.InputError, match=r"row 2001 \(line 2002\).* this row has 6"):
        len(log_of(saved(noted({2000: "one, two"}))))


@pytest.mark.usefixtures("either_way")
def test_the_limit_on_a_line_is_the_stated_one(saved):
    def with_line_of(length):
        rest = len(noted({2500: ""}).split("\n")[2501])
        return log_of(saved(noted({2500: "é" * (length - rest)})), ignore="note")

    assert len(with_line_of(lines.LONGEST_LINE)) == 3000
    with pytest.raises(lb.InputError, match=r"over 4,000,000 characters \(line 2502\)"):
        len(with_line_of(lines.LONGEST_LINE + 1))


def test_a_stray_quote_in_the_header_is_refused(saved):
    with pytest.raises(lb.InputError, match="the header opens a quote"):
        log_of(saved(noted({}).replace("note", '"note', 1)))


def test_a_title_is_no_header_though_a_name_is_a_number(saved):
    text = "Report,exported,today\n" + table_t().rename(columns={"z": "2023"}).drop(columns="p").to_csv(index=False)
    assert lb.read_log(saved(text), **PLAIN).features == ["x", "2023"]


def test_a_pattern_reads_each_file_once(saved, tmp_path):
    (tmp_path / "g/a/b").mkdir(parents=True)
    saved(table_t(), "g/a/b/log.csv")
    (tmp_path / "g/same.csv").symlink_to(tmp_path / "g/a/b/log.csv")
    assert [len(log_of(f"{tmp_path}/{pattern}")) for pattern in ("g/**/**/*.csv", "g/**/*/**/*.csv", "g/**")] == [
        400
    ] * 3


@pytest.mark.parametrize("either_way", ["held", pytest.param("streamed", marks=pytest.mark.slow)], indirect=True)
@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("actions", [("a", "b"), (0, 1)])
def test_a_last_row_that_is_rated_average_is_no_total(actions, saved, tmp_path):
    rng = np.random.default_rng(0)
    for number in range(200):
        rating = [*rng.choice(["poor", "good"], 5), "average"]
        columns = {"rating": rating, "age": rng.integers(20, 70, 6), "action": rng.choice(actions, 6)}
        saved(pd.DataFrame(columns | {"y": rng.integers(2, size=6)}), f"{number}.csv")
    log = lb.read_log(f"{tmp_path}/*.csv", **PLAIN)
    assert (len(log), "total_skipped" in codes(log)) == (1200, False)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(
    "total", ["Total,3,7", "Average,0.6,1.4", "Total,,7", "Total,,", "TOTAL:,All,7", "Sum,3,7\nMean,0.6,1.4"]
)
def test_totals_are_skipped_and_counted(total, saved, tmp_path):
    for number in range(3):
        saved(f"ward,action,y\nn,0,1\ns,1,2\nn,1,0\ns,0,3\nn,1,1\n{total}\n", f"{number}.csv")
    log = lb.read_log(f"{tmp_path}/*.csv", **PLAIN)
    assert (len(log), message(log, "total_skipped")[-7:]) == (15, f"{3 * len(total.split())} rows.")


@pytest.fixture
def partitioned(tmp_path):
    """The region sways the action and adds 2. The action does nothing."""
    rng = np.random.default_rng(0)
    north = rng.random(3000) < 0.5
    table = pd.DataFrame({"x": rng.normal(size=3000), "region": np.where(north, "north/east", "007")})
    table["action"] = np.where(rng.random(3000) < np.where(north, 0.8, 0.2), "b", "a")
    table["y"] = 2 * north + rng.normal(size=3000)
    table["year"] = rng.choice([2023, 2024], 3000)
    table.to_parquet(tmp_path / "log", partition_cols=["region", "year"])
    (tmp_path / "log/_SUCCESS").touch()
    table[:9].to_parquet(tmp_path / "log/_temporary", partition_cols=["region", "year"])
    return tmp_path / "log"


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("pattern", ["", "/*", "/**", "/**/*.parquet", "/*/*/*.parquet"])
def test_the_folders_of_partitioned_parquet_are_columns(pattern, partitioned):
    log = lb.read_log(f"{partitioned}{pattern}", **PLAIN)
    assert (len(log), log.features) == (3000, ["x", "region", "year"])
    theirs = duckdb.sql(f"FROM '{partitioned}/region=*/*/*.parquet' ORDER BY x").df()
    ours = lb.read_table(f"{partitioned}{pattern}").sort_values("x")
    assert ours[theirs.columns].to_numpy().tolist() == theirs.to_numpy().tolist()


def test_a_confounder_in_the_folders_is_adjusted_for_and_predicted_on(partitioned, cli, tmp_path):
    effect = cli("effects", partitioned, *ROLES, "--effort", "quick", "--method", "s", "--out", tmp_path, "--json").json
    assert effect["average_effects"]["b"]["low"] < 0 < effect["average_effects"]["b"]["high"] < 0.2
    assert cli("predict", tmp_path, partitioned, "--out", tmp_path / "out.csv", "--json").json["rows"] == 3000
    assert "a part of the table" in cli("predict", tmp_path, partitioned, "--out", partitioned / "o.parquet").refusal


def test_a_parquet_file_with_one_name_twice_is_refused(tmp_path):
    pyarrow.parquet.write_table(pa.table([["a"], ["b"]], names=["y", "y"]), tmp_path / "log.parquet")
    with pytest.raises(lb.InputError, match="More than one column is named 'y'"):
        lb.read_log(tmp_path / "log.parquet", **PLAIN)


def test_a_folder_that_is_more_than_its_parquet_files_is_refused(partitioned):
    (partitioned / "notes.csv").write_text("a\n1\n")
    with pytest.raises(lb.InputError, match="not one of Parquet files alone"):
        lb.read_log(partitioned, **PLAIN)
    (partitioned / "_delta_log").mkdir()
    for folder in (partitioned, partitioned / "region=007"):
        with pytest.raises(lb.InputError, match="Delta Lake"):
            lb.read_log(folder, **PLAIN)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("separator", [" ", "\t", ","])
@pytest.mark.parametrize("columns", [["action", "y"], ["x", "action", "y"], ["x", "site", "w", "day", "action", "y"]])
def test_rs_header_has_no_cell_for_the_row_names(columns, separator, saved):
    table = visits(300)[columns]
    named = table.set_axis([f"case {row}" for row in range(300)])
    text = named.to_csv(sep=separator, index_label=False, quoting=csv.QUOTE_NONNUMERIC)
    log = lb.read_log(saved(text, "log.txt"), **PLAIN, propensity=0.5)
    assert (log.features, "'Unnamed: 0'" in message(log, "id_column")) == (columns[:-2], True)
    assert always(log, "a", estimator="ips").value.value == pytest.approx(2 * (table.y * (table.action == "a")).mean())


def test_rs_table_of_text_alone_with_commas_in_it(saved):
    rows = "".join(f'"p{row}" "Leeds, {row % 3}" "{"ab"[row % 2]}" "{"ynn"[row % 5 % 3]}"\n' for row in range(99))
    log = lb.read_log(saved('"town" "action" "y"\n' + rows), **PLAIN)
    assert (len(log), log.features) == (99, ["town"])


def test_a_short_header_above_rows_without_names_is_refused(saved):
    with pytest.raises(lb.InputError, match="has 3 cells, but its rows have 4"):
        lb.read_log(saved("x,action,y\n" + "1,5,a,1\n2,5,b,0\n" * 50), **PLAIN)


def late(early, later):
    return np.where(np.arange(6000) < 2500, early, np.resize(later, 6000))


DAYS = pd.date_range("2024-01-01", periods=90).strftime("%d/%m/%Y").tolist()
LATE = {
    "dates": late("NA", DAYS),
    "numbers": late("", [f"{value},5" for value in range(50)]),
    "a unit": late("0", [f"{value} kg" for value in range(50)]),
    "a decimal comma": late("1.250", ["1.250,5", "2,25"]),
    "words": late("1", ["1", "2", "2b"]),
    "one word": np.r_[np.resize(["0", "1"], 5999), ["oops"]],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["late", ""])
@pytest.mark.parametrize("what", LATE)
def test_what_first_appears_late_in_a_stream_is_read_as_in_memory(what, name, saved):
    path = saved(visits(6000)[["action", "y"]].assign(**{name: LATE[what]}).to_csv(index=False, sep=";"))
    held = lb.read_log(path, **PLAIN)
    with streaming():
        log = lb.read_log(path, **PLAIN)
        sample, _ = log.sample(5000, seed=0)
    assert (type(log), len(held.features), sample.features) == (LargeLog, 1, held.features)
    assert sample.encoder.features[0].kind == held.encoder.features[0].kind
    np.testing.assert_array_equal(held.encoder.transform(sample.table)[0], held.sample.x[sample.position])


@pytest.mark.usefixtures("either_way")
def test_json_lines_get_one_type_for_each_key(saved):
    table = visits().assign(
        action=lambda t: 1 * (t.action == "b"), tags=[["a"], []] * 1500, w=lambda t: t.w.astype(object)
    )
    table.loc[2900, "w"] = "NA"
    path = saved(table.to_json(orient="records", lines=True), "log.jsonl")
    result = lb.learn_policy(log_of(path, features="x,w,tags"), effort="quick")
    assert (result.features, "'tags'" in message(result, "unusable_column")) == (["x", "w"], True)
    assert set(result.policy.predict(table.drop(index=2900))) == {0, 1}
    with pytest.raises(lb.InputError, match=r"two values for the column 'a\.b'"):
        log_of(saved('{"a.b": 1, "a": {"b": 2}}\n', "log.jsonl"))


LEVEL = np.arange(400) % 3
IDS = [uuid.UUID(int=level) for level in LEVEL.tolist()]
TYPED = {
    "bins": (pd.cut(LEVEL, [-1, 0, 1, 2]), "(-1, 0]"),
    "intervals": (pd.arrays.IntervalArray.from_arrays(LEVEL, LEVEL + 1), "(0, 1]"),
    "UUIDs": (IDS, str(IDS[0])),
    "Arrow's UUIDs": (pa.array([one.bytes for one in IDS], pa.uuid()), str(IDS[0])),
    "bytes": (pa.array([b"ab", b"\xff", b"c"], pa.large_binary()).take(LEVEL), "ab"),
    "bytes of one length": (pa.array([b"ab", b"\xff\x00", b"cd"], pa.binary(2)).take(LEVEL), "ab"),
    "JSON": (pa.array(['{"a": 1}', "[]", "{}"], pa.json_()).take(LEVEL), '{"a": 1}'),
    "times": (pa.array(LEVEL.astype(np.int32) * 1000, pa.time32("ms")), "00:00:00"),
}


@pytest.mark.parametrize("kind", TYPED)
def test_ordinary_types_are_categories(kind, cli, tmp_path):
    values, first = TYPED[kind]
    is_arrow = isinstance(values, pa.Array)
    source = pa.table({**table_t(), "k": values}) if is_arrow else table_t().assign(k=values)
    result = lb.learn_policy(log_of(source, features="k"), effort="quick")
    assert (len(result.policy.encoder.features[0].levels), result.policy.encoder.features[0].levels[0]) == (3, first)
    if is_arrow:
        result.save(tmp_path)
        pyarrow.parquet.write_table(source, tmp_path / "cases.parquet")
        assert cli("predict", tmp_path, tmp_path / "cases.parquet", "--out", tmp_path / "o.csv", "--json").json["rows"]
        assert pd.read_csv(tmp_path / "o.csv", dtype=str).k[0] == first


def test_every_column_that_is_no_feature_is_named():
    table = (
        table_t().assign(same=1, empty=None, lists=[[1]] * 400, region=["n", "n", "s", "e"] * 100).set_index("region")
    )
    log = log_of(table)
    assert log.features == ["x", "z"]
    assert all(repr(name) in repr(log) for name in ("same", "empty", "lists", "region"))
    assert log_of(table, features="x,region").features == ["x", "region"]


def test_long_text_is_streamed_by_its_bytes_and_never_held(tmp_path, monkeypatch):
    for place in ("io.parquet.BATCH_BYTES", "io.partitions._MOST_BYTES_OF_PARQUET_TEXT"):
        monkeypatch.setattr(f"logged_bandits.{place}", 100_000)
    monkeypatch.setattr("logged_bandits.tables.style.MOST_BYTES_OF_LONG_TEXT", 100_000)
    table = visits().assign(notes=lambda t: t.site * 200)
    table.to_parquet(tmp_path / "log.parquet")
    log = log_of(tmp_path / "log.parquet", ignore="person,rule")
    assert max(batch.cells["notes"].nbytes for batch in log.table.batches()) < 110_000
    assert log.sample(None, seed=0)[0].table.unread == {"notes", "person", "rule"}
    assert log.warnings == log_of(table, ignore="person,rule").warnings
    assert "'notes': it holds long free text" in message(log, "unusable_column")
    assert log_of(tmp_path / "log.parquet", features="notes").features == ["notes"]
    rules = {"column": lb.PolicyColumn("rule"), "function": lambda rows: np.where(rows.notes > "n", "a", "b")}
    assert len(lb.evaluate(log, rules, effort="quick").policies) == 2


def test_too_many_columns_or_empty_cells_are_refused_before_the_work(saved, tmp_path, monkeypatch):
    monkeypatch.setattr("logged_bandits.screening.features.TimingScreen", None)
    keys = "".join(f'{{"action": {row % 2}, "y": {row % 3}, "k{row}": 1}}\n' for row in range(9000))
    with pytest.raises(lb.InputError, match="9,000 columns that could be features; the limit is 5,000"):
        lb.diagnose(lb.read_log(saved(keys, "log.jsonl"), **PLAIN))
    with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
        table_t().to_excel(book, sheet_name="Data")
        book.sheets["Data"]["XFD1048576"] = " "
    with pytest.raises(lb.InputError, match="reaches to XFD1048576"):
        log_of(tmp_path / "log.xlsx")
