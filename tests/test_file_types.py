"""Dates, durations, labels and numbers come from the file's own types."""

import gzip
import json
import sqlite3
from contextlib import closing
from datetime import date, time, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest

import logged_bandits as lb
from logged_bandits.io.reading import whole_table
from logged_bandits.io.writing import as_csv
from logged_bandits.logs.case_reader import encoded
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.feature import Feature
from logged_bandits.tables.table import Table
from tests.tables import log_of, table_t

WRITERS = {
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "por": pyreadstat.write_por,
    "xpt": pyreadstat.write_xport,
    "sas7bdat": pyreadstat.write_sas7bdat,
}
DAY = 86_400
SINCE_1960, SINCE_1582 = ((date(2024, 4, 3) - origin).days for origin in (date(1960, 1, 1), date(1582, 10, 14)))
APRIL_3, AT_NOON, HOURS_30 = date(2024, 4, 3), pd.Timestamp("2024-04-03 12:00"), pd.Timedelta(hours=30)
SAS_DATES = "DATE9. MONYY7. monyy YYMMDD10. MMDDYYS10. WORDDATE18. YYQ6. YEAR4. JULIAN7. E8601DA10. NLDATE20. DEUDFDE9."
SAS_MOMENTS = "DATETIME22.3 DTDATE9. DTMONYY7. E8601DN10. E8601DZ25. NLDATM30. TOD8."
TIMES = [
    ("dta", "%td %tdnn/dd/CCYY %-tdMon_DD,_CCYY %d %dD_m_Y", SINCE_1960, APRIL_3),
    ("dta", "%tc %tC %tcCCYY-NN-DD_HH:MM %tcHH:MM", (SINCE_1960 + 0.5) * DAY * 1000, AT_NOON),
    ("dta", "%tcHH:MM %tcHH:MM:SS.sss %tchh:MM_am", 30 * 3_600_000, HOURS_30),
    ("dta", "%tw", 64 * 52 + 13, date(2024, 4, 1)),
    ("dta", "%tm %tmMon_CCYY", 64 * 12 + 3, date(2024, 4, 1)),
    ("dta", "%tq", -1, date(1959, 10, 1)),
    ("dta", "%th", 64 * 2 + 1, date(2024, 7, 1)),
    ("dta", "%ty %tg %9.0g", 2024, 2024),
    *[
        row
        for suffix in ("sav", "por")
        for row in (
            (suffix, "DATE11 ADATE10 EDATE10 JDATE7 SDATE10 QYR8 MOYR8 WKYR10", SINCE_1582 * DAY, APRIL_3),
            (suffix, "DATETIME20 YMDHMS19", (SINCE_1582 + 0.5) * DAY, AT_NOON),
            (suffix, "DTIME11 TIME8 MTIME8", 30 * 3600, HOURS_30),
            (suffix, "TIME11.2", -1.25, pd.Timedelta(seconds=-1.25)),
            (suffix, "WKDAY9 MONTH9", 4, 4),
        )
    ],
    *[
        row
        for suffix in ("xpt", "sas7bdat")
        for row in (
            (suffix, SAS_DATES, SINCE_1960, APRIL_3),
            (suffix, SAS_MOMENTS, (SINCE_1960 + 0.5) * DAY, AT_NOON),
            (suffix, "TIME8. HHMM5. HOUR2. MMSS5. E8601TM8. TOD8.", 30 * 3600, HOURS_30),
            (suffix, "BEST12. DAYS8. YEARGRP8.", 4, 4),
        )
    ],
]


@pytest.fixture
def written(tmp_path):
    def write(table, suffix="dta", name="log", **options):
        WRITERS[suffix](pd.DataFrame(table), tmp_path / f"{name}.{suffix}", **options)
        return tmp_path / f"{name}.{suffix}"

    return write


def feature_of(cells):
    (feature,) = log_of(table_t().assign(v=np.repeat(cells, 200)), features="v").encoder.features
    return feature


@pytest.mark.parametrize(("suffix", "formats", "stored", "meant"), TIMES)
def test_every_format_of_time(suffix, formats, stored, meant, written):
    shown_as = {f"V{place}": one for place, one in enumerate(formats.split())}
    frame = lb.read_table(written(dict.fromkeys(shown_as, (stored, np.nan)), suffix, variable_format=shown_as))
    assert dict(zip(shown_as.values(), frame.iloc[0], strict=True)) == dict.fromkeys(shown_as.values(), meant)
    assert frame.iloc[1].isna().all()


def test_an_older_model_still_gets_the_times_of_day_that_it_was_taught(tmp_path):
    hours = pd.DataFrame({"stay": [30 * 3600.0, 60 * 3600.0, 6 * 3600.0, np.nan]})
    pyreadstat.write_sav(hours, tmp_path / "cases.sav", variable_format={"stay": "DTIME11"})
    older = Feature("stay", "category", ("06:00:00", "12:00:00"), marks_missing=True)
    assert older.read(whole_table(tmp_path / "cases.sav"), "stay")[0].tolist() == [0, 1, 0, -1]


def test_a_workbooks_durations_are_durations(tmp_path):
    book = openpyxl.Workbook()
    for cell in ("stay", timedelta(hours=30), timedelta(hours=6), time(1, 30), 0.5):
        book.active.append([cell])
    book.save(tmp_path / "log.xlsx")
    table = whole_table(tmp_path / "log.xlsx")
    stays = table.numbers("stay")
    assert (stays.unit, (stays.values / 3600).tolist()) == ("duration[s]", [30, 6, 1.5, 12])
    assert Feature("stay", "category", ("6:00:00", "1 day, 6:00:00")).read(table, "stay")[0][:2].tolist() == [1, 0]


def test_a_number_that_is_no_date_in_its_format_is_refused(written):
    with pytest.raises(lb.InputError, match=r"'v', row 2: in its format %td, 1e\+300 is not a date"):
        lb.read_table(written({"v": [1, 1e300]}, variable_format={"v": "%td"}))


def test_a_count_of_days_is_no_date():
    feature = feature_of([APRIL_3, date(2024, 5, 1)])
    with pytest.raises(lb.InputError, match=r"is not a date.*give the column a date format"):
        feature.read(Table.of({"v": [SINCE_1960]}), "v")


def test_a_row_of_dashes_below_the_header_is_no_case(saved):
    with pytest.warns(UserWarning, match="holds units"):
        assert len(lb.read_table(saved("city,age,income\n,-,-\n" + "Paris,30,5.5\n" * 20))) == 20
    assert len(lb.read_table(saved("city,age,income\n" + ",-,-\nParis,30,5.5\n" * 10))) == 20


def test_older_models_still_get_the_stored_numbers(written, tmp_path):
    for name, month in (("first", 771), ("second", 772)):
        written({"v": [month]}, name=name, variable_format={"v": "%tm"})
    older = Feature("v", "number", unit="")
    for table in (whole_table(tmp_path / "*.dta"), Table.of(lb.read_table(tmp_path / "*.dta"))):
        assert (table.kind("v"), older.read(table, "v")[0].tolist()) == ("date", [771, 772])
    clock = whole_table(written({"v": [37_800, 60]}, "sav", variable_format={"v": "TIME8"}))
    assert Feature("v", "category", ("00:01:00", "10:30:00")).read(clock, "v")[0].tolist() == [1, 0]


@pytest.mark.parametrize(("suffix", "shown_as", "stored"), [("sav", "PCT8", 15), ("xpt", "PERCENT8.", 0.15)])
def test_a_percent_format_is_a_unit(suffix, shown_as, stored, written):
    path = written({"v": [stored]}, suffix, variable_format={"v": shown_as})
    for table in (whole_table(path), Table.of(lb.read_table(path))):
        for logged, expected in ((["10%", "20%"], 15), ([0.1, 0.2], 0.15)):
            feature = feature_of(logged)
            assert feature.read(table, "v")[0] == pytest.approx([expected])


CODES = np.arange(400) % 4 + 1
DOUBLING = {1: "1 mg", 2: "2 mg", 3: "4 mg", 4: "8 mg"}


def labelled(written, labels, codes=CODES):
    return written(table_t().assign(v=codes), variable_value_labels={"v": labels})


def doses_of(source):
    return lb.read_log(source, action="v", outcome="y", dose=True, features="z").own_actions.given.tolist()


def test_labels_that_state_amounts_are_the_amounts(written):
    path, amounts = labelled(written, DOUBLING), (2 ** (CODES - 1)).tolist()
    for source in (path, lb.read_table(path)):
        assert doses_of(source) == amounts
        assert log_of(source, outcome="v").sample.outcome.tolist() == amounts
        assert log_of(source, outcome="v", outcome_range=(0, 8)).sample.outcome.tolist() == amounts


def test_codes_are_amounts_if_the_labels_agree_with_them(written):
    labels = {0: "Placebo", 10: "10 mg", 20: "20 mg", 30: "30 mg"}
    assert doses_of(labelled(written, labels, 10 * CODES - 10)) == (10 * CODES - 10).tolist()


@pytest.mark.parametrize(
    "labels", [DOUBLING | {1: "Placebo"}, DOUBLING | {4: "1 g"}, {1: "low", 2: "medium", 3: "high", 4: "top"}]
)
def test_other_codes_are_no_amounts(labels, written):
    path = labelled(written, labels)
    for options in (
        {"action": "v", "dose": True, "propensity": None},
        {"weight": "v"},
        {"count": "v"},
        {"outcome": "v", "event": "y", "horizon": 2},
    ):
        with pytest.raises(lb.InputError, match="codes behind them may not be amounts"):
            log_of(path, **options)


def test_a_partly_labelled_dose_must_agree_with_its_labels(written):
    with pytest.raises(lb.InputError, match="is labelled '4 mg'"):
        doses_of(labelled(written, {1: "1 mg", 3: "4 mg"}))


def test_a_labelled_code_counts_in_any_of_the_files(written, tmp_path):
    for name, last in (("first", 4), ("second", 99)):
        written(table_t().assign(v=np.r_[CODES[1:], last]), name=name, variable_value_labels={"v": {99: "Refused"}})
    with pytest.raises(lb.InputError, match="is labelled 'Refused'"):
        log_of(tmp_path / "*.dta", outcome="v")


def test_new_cases_give_labels_to_a_model_with_their_unit(written):
    table = whole_table(labelled(written, DOUBLING))
    with_unit, bare = (feature_of(cells) for cells in (["1 mg", "8 mg"], [1, 8]))
    assert with_unit.read(table, "v")[0][:4].tolist() == [1, 2, 4, 8]
    assert Feature("v", "number", unit="").read(table, "v")[0][:4].tolist() == [1, 2, 3, 4]
    with pytest.raises(lb.InputError, match="'4 mg' is the value label of the code 3"):
        bare.read(table, "v")


@pytest.mark.parametrize("encoding", ["latin-1", "latin_1", "L1", "cp1252", "utf-8-sig"])
def test_an_encoding_goes_by_any_of_pythons_names(encoding, tmp_path):
    pd.DataFrame({"v": ["Köln"]}).to_stata(tmp_path / "old.dta", version=114)
    assert lb.read_table(tmp_path / "old.dta", encoding=encoding).v.tolist() == ["Köln"]


def test_a_decimal_is_the_number_that_its_digits_say():
    labels = ["0", "10", "1.5", "0.0000001", "-0.07", "12345678901234567890123456789"]
    cells = pa.table({"v": pa.array(map(Decimal, labels), pa.decimal128(38, 9))})
    assert Table(cells).labels("v").names == tuple(labels)
    assert Table(cells).numbers("v").values.tolist() == list(map(float, labels))
    assert as_csv(cells).decode().split() == ["v", *labels]
    older = Feature("v", "category", ("1.500000000", "0E-9"))
    assert older.read(Table(cells[:3]), "v")[0].tolist() == [1, -2, 0]


def test_a_mask_marks_missing_values():
    table, mask = table_t(), np.arange(400) % 5 == 0
    z = np.ma.array(table.z, mask=mask)
    for x in (z, np.ma.column_stack([z]), np.ma.array(table[["z"]].to_records(index=False), mask=mask)):
        log = lb.Log.from_arrays(x, table.action, table.y, 0.5)
        assert np.isnan(log.sample.x[:, 0]).tolist() == mask.tolist()
    assert len(lb.Log.from_arrays(None, table.action, np.ma.array(table.y, mask=mask)[:, None], 0.5)) == 320
    mixed = np.ma.array(["a", 1, "b"], object, mask=[0, 0, 1])
    assert Table.of({"v": mixed}).labels("v").names == ("a", "1")
    with pytest.raises(lb.InputError, match="masked entries"):
        lb.evaluate(log_of(table), {"given": np.ma.array(table.action, mask=mask)}, effort="quick")


def test_a_masked_value_of_one_case_is_missing():
    encoder = Encoder((Feature("z", "number", marks_missing=True),))
    assert np.isnan(encoded({"z": np.ma.masked}, encoder)).all()


class Patients(pd.DataFrame):
    pass


class Visits(polars.DataFrame):
    pass


@pytest.mark.parametrize("kind", [Patients, Visits, duckdb.from_df, lambda table: table.to_records(index=False)])
def test_any_kind_of_frame_keeps_its_names(kind):
    assert log_of(kind(table_t())).encoder.names == ["x", "z"]


@pytest.mark.parametrize("ids", [("aB", "Ab", "cd"), ("101", "104", "109"), ("12A", "13A", "14A")])
@pytest.mark.parametrize("separator", [" ", ",", "|"])
def test_a_frame_names_the_items_that_its_file_does(ids, separator, saved):
    rows = np.arange(300)
    shown, other = np.array(ids)[rows % 3], np.array(ids)[(rows + 1) % 3]
    offered = [separator.join(ids if row % 2 else (shown[row], other[row])) for row in rows]
    paths = {
        "source": saved(pd.DataFrame({"action": shown, "y": rows % 2, "p": 0.3, "offered": offered})),
        "items": saved(pd.DataFrame({"action": ids, "price": [1.5, 2.5, 0.5]}), "items.csv"),
    }
    frames = {name: lb.read_table(path) for name, path in paths.items()}
    log = log_of(**frames, candidates="offered")
    offers = log.space.catalogue.offers(Table.of(frames["source"]), "offered")
    assert [
        log.space.catalogue.ids[item] for item in log.space.catalogue.places_in(log.table, "action")
    ] == shown.tolist()
    assert (set(log.space.catalogue.ids), np.bincount(offers.row_of_item).tolist()) == (set(ids), [2, 3] * 150)


CODECS = {"gz": "gzip", "gzip": "gzip", "GZ": "gzip", "zst": "zstd", "zstd": "zstd", "bz2": "bz2", "lz4": "lz4"}


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("suffix", CODECS)
def test_text_is_read_under_any_compression(suffix, tmp_path):
    table = table_t()
    for name, text in (("csv", table.to_csv(index=False)), ("jsonl", table.to_json(orient="records", lines=True))):
        with pa.output_stream(path := tmp_path / f"log.{name}.{suffix}", compression=CODECS[suffix]) as file:
            file.write(text.encode())
        assert (len(log_of(path)), lb.read_table(path).to_dict()) == (400, table.to_dict())


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(("suffix", "codec"), [("gzip", "gzip"), ("gz", "gzip"), ("snappy", "snappy"), ("zst", "zstd")])
def test_parquet_may_be_named_after_its_own_compression(suffix, codec, tmp_path):
    pyarrow.parquet.write_table(pa.table(table_t()), path := tmp_path / f"log.parquet.{suffix}", compression=codec)
    assert (len(log_of(path)), len(log_of(tmp_path))) == (400, 400)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *[(f"log.{kind}.gz", "is compressed.*Unpack it") for kind in ("parquet", "xlsx", "dta", "sas7bdat")],
        ("log.sav.zst", "is compressed"),
        ("log.csv.xz", ".xz compression cannot be read"),
        ("log.tar.gz", ".tar files cannot be read. Unpack it"),
        ("log.orc", ".orc files cannot be read"),
    ],
)
def test_what_cannot_be_unpacked_is_named(name, cause, saved):
    with pytest.raises(lb.InputError, match=cause):
        log_of(saved(gzip.compress(table_t().to_parquet()), name))


def test_a_database_is_called_one(tmp_path):
    duckdb.connect(tmp_path / "log.duckdb").close()
    with closing(sqlite3.connect(tmp_path / "log.sqlite")) as connection:
        table_t().to_sql("log", connection)
    for name in ("log.duckdb", "log.sqlite"):
        with pytest.raises(lb.InputError, match="is a database"):
            log_of(tmp_path / name)


def decisions(*extras):
    context = {"_multi": [{"f": {"a": 1}}, {"f": {"b": 1}}]}
    label = {"_label_cost": -1, "_label_probability": 0.5}
    choices = [{"_label_Action": 1 + at, "_labelIndex": at, "a": [1 + at, 2 - at], "c": context} for at in (0, 1)]
    events = (label | choice | one for one in extras for choice in choices)
    return "".join(json.dumps(event) + "\n" for event in events)


DEFERRED = {"DeferredAction": True}
SHOWN = [{}, DEFERRED | {"o": [{"ActionTaken": True}, {"v": 1}]}, DEFERRED | {"o": [{"DeferredAction": False}]}]
NOT_SHOWN = [DEFERRED, DEFERRED | {"o": [{"v": 0, "ActionTaken": False}]}, DEFERRED | {"_deferred": True}]


def test_a_deferred_action_counts_only_once_it_is_activated(saved):
    log = lb.read_log(saved(decisions(*SHOWN, *[one | {"_label_cost": 0} for one in NOT_SHOWN])), format="dsjson")
    assert log.sample.outcome.tolist() == [-1] * 6


def test_we_keep_the_events_that_vowpal_wabbit_keeps_once_its_joiner_has_marked_them(saved):
    vowpalwabbit = pytest.importorskip("vowpalwabbit", reason="it is installed on x86 Linux only")
    marked = saved(decisions(*SHOWN, *[one | {"_skipLearn": True} for one in NOT_SHOWN]), "marked.json")
    workspace = vowpalwabbit.Workspace(arg_list=["--cb_explore_adf", "--dsjson", "--quiet", "-d", str(marked)])
    theirs = workspace.get_weighted_examples()
    workspace.finish()
    unmarked = saved(decisions(*SHOWN, *NOT_SHOWN))
    assert [len(lb.read_log(path, format="dsjson")) for path in (marked, unmarked)] == [theirs] * 2
