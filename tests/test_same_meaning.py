"""A value means the same in `learn` and in `predict`, whatever file or frame it came in."""

import sys
import warnings
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest

import logged_bandits as lb
from logged_bandits.tables import short_years
from logged_bandits.tables.table import Table
from tests.tables import ROLES, codes, log_of, message, streaming

pytestmark = pytest.mark.usefixtures("shared_fits")

RNG = np.random.default_rng(0)
LEVEL = RNG.integers(1, 60, 600)
BEST = np.where(LEVEL > 30, "b", "a")
ACTION = RNG.choice(["a", "b"], 600)


def cases(values):
    return pd.DataFrame({"v": values, "action": ACTION, "y": 1 * (ACTION == BEST), "p": 0.5})


def learned(source):
    return lb.learn_policy(log_of(source), method="tree", depth=1, effort="quick")


@pytest.fixture
def rates(tmp_path):
    """The same percentages, in four forms."""
    cases([f"{level}%" for level in LEVEL]).to_csv(tmp_path / "signs.csv", index=False)
    cases(LEVEL).to_csv(tmp_path / "bare.csv", index=False)
    cases(LEVEL / 100).to_parquet(tmp_path / "fractions.parquet")
    with pd.ExcelWriter(tmp_path / "cells.xlsx") as book:
        cases(LEVEL / 100).to_excel(book, sheet_name="Data", index=False, startcol=2)
        for cell in book.sheets["Data"]["C"][1:]:
            cell.number_format = "0.0%"
    return {path.stem: path for path in tmp_path.iterdir()}


@pytest.mark.slow
@pytest.mark.parametrize("log", ["signs", "cells", "bare", "fractions"])
def test_percentages_give_the_same_decisions_or_are_refused(log, rates, cli, tmp_path):
    result = learned(rates[log])
    result.save(tmp_path / "model")
    for new, path in rates.items():
        run = cli("predict", tmp_path / "model", path, "--out", tmp_path / "out.csv")
        if (log, new) in (("signs", "fractions"), ("cells", "bare")):
            assert "off by a factor of 100" in run.refusal
        elif {log, new} == {"bare", "fractions"}:
            assert "unlike the log" in run.err
        else:
            assert pd.read_csv(tmp_path / "out.csv").recommended_action.tolist() == BEST.tolist()
            with warnings.catch_warnings(action="ignore"):
                alone = [result.policy.predict(lb.read_table(path)[row : row + 1])[0] for row in range(3)]
            assert alone == BEST[:3].tolist()


def test_percent_cells_among_words_and_in_opendocument(rates, tmp_path):
    with pd.ExcelWriter(tmp_path / "new.xlsx") as book:
        pd.DataFrame({"v": [0.5, "n/a", "n/a"]}).to_excel(book, sheet_name="Data", index=False)
        book.sheets["Data"]["A2"].number_format = "0%"
    spaces = " ".join(f'xmlns:{one}="urn:oasis:names:tc:opendocument:xmlns:{one}:1.0"' for one in ("office", "table"))
    cells = ('"string" office:string-value="v"', '"percentage" office:value="0.5"')
    rows = "".join(f"<table:table-row><table:table-cell office:value-type={one}/></table:table-row>" for one in cells)
    sheet = f'<office:body><office:spreadsheet><table:table table:name="S">{rows}</table:table></office:spreadsheet>'
    with zipfile.ZipFile(tmp_path / "new.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document {spaces}>{sheet}</office:body></office:document>")
    policy = learned(rates["signs"]).policy
    for name in ("new.xlsx", "new.ods"):
        with pytest.warns(UserWarning, match="multiplied by 100"):
            assert policy.predict(lb.read_table(tmp_path / name)[:1]).tolist() == ["b"]


def test_a_column_that_the_user_converts_loses_its_unit(rates):
    table = lb.read_table(rates["signs"])
    table["v"] /= 100
    assert learned(rates["fractions"]).policy.predict(table[:10]).tolist() == BEST[:10].tolist()


def test_a_stream_of_percentages_is_judged_as_a_whole(rates, cli, saved, tmp_path):
    learned(rates["signs"]).save(tmp_path / "model")
    sorted_from_small = saved(pd.DataFrame({"v": np.r_[np.full(900, 0.5), LEVEL]}), "new.parquet")
    with streaming():
        assert cli("predict", tmp_path / "model", sorted_from_small, "--out", tmp_path / "out.csv").status == 0
        refused = cli("predict", tmp_path / "model", rates["fractions"], "--out", tmp_path / "none.csv").refusal
    assert ("off by a factor of 100" in refused, (tmp_path / "none.csv").exists()) == (True, False)


def test_a_cost_keeps_its_currency():
    table = cases(LEVEL).assign(price=[f"${level % 5 / 10}" for level in LEVEL])
    policy = lb.learn_policy(log_of(table), cost={"b": "price"}, outcome_worth=1, effort="quick").policy
    with pytest.raises(lb.InputError, match="'price' is in '¥'"):
        policy.predict(table.assign(price="¥75"))


@pytest.mark.parametrize("levels", [("0.50", "1.50"), ("5 mg", "10 mg"), ("31/01/2024", "15/02/2024")])
def test_levels_are_found_again_once_they_are_typed(levels, saved):
    path = saved(cases(np.where(LEVEL > 30, *levels)))
    policy = lb.learn_policy(log_of(path, categorical="v"), effort="quick").policy
    assert policy.predict(lb.read_table(path)).tolist() == BEST.tolist()


def test_a_comma_that_the_log_and_the_table_disagree_on_is_refused(cli, saved, tmp_path):
    learned(cases([f"{level},5" for level in LEVEL])).save(tmp_path)
    run = cli("predict", tmp_path, saved('id,v\n1,"1,234"\n'), "--out", tmp_path / "out.csv")
    assert "had a decimal comma in the log" in run.refusal


def test_another_unit_is_refused_and_a_bare_number_is_not():
    policy = learned(cases([f"{level} kg" for level in LEVEL])).policy
    assert policy.predict({"v": [10, 50]}).tolist() == ["a", "b"]
    with pytest.raises(lb.InputError, match="in 'lb', but in the log it was in 'kg'"):
        policy.predict({"v": ["50 lb"]})


def test_durations_are_converted():
    policy = learned(cases(LEVEL.astype("timedelta64[s]"))).policy
    with pytest.warns(UserWarning, match="multiplied by 1e-09"):
        assert policy.predict({"v": np.array([10, 50], "timedelta64[s]").astype("m8[ns]")}).tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("values", "new", "assumed"),
    [
        ([f"{level * 40:_},5".replace("_", ".") for level in LEVEL], ["2.000"], "a decimal comma"),
        ((pd.Timestamp("2024-01-01") + pd.to_timedelta(LEVEL, "D")).strftime("%d/%m/%Y"), ["01/03/2024"], "day first"),
    ],
)
def test_a_case_that_does_not_show_its_spelling_is_read_as_the_log_was(values, new, assumed):
    with pytest.warns(UserWarning, match=assumed):
        assert learned(cases(values)).policy.predict({"v": new}).tolist() == ["b"]


def test_yes_and_no_are_the_same_in_any_type():
    for logged in (LEVEL > 30, np.where(LEVEL > 30, "Y", "N")):
        policy = learned(cases(logged)).policy
        for new in ([True, False], [1, 0], [1.0, 0.0], ["TRUE", "false"], ["yes", "no"]):
            assert policy.predict({"v": new}).tolist() == ["b", "a"]


def days(*texts):
    values = Table.of({"v": list(texts)}).days("v").values
    return np.round(values * 1440).astype("datetime64[m]").astype(str).tolist()


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2024-01-31 10:00 GMT+0200", "2024-01-31T08:00"),
        ("31/01/2024 10:00 UTC-5", "2024-01-31T15:00"),
        ("Wed Jan 31 2024 10:00:00 GMT+0530 (India Standard Time)", "2024-01-31T04:30"),
        ("2024-01-31 10:00:00 +0200 EET", "2024-01-31T08:00"),
        ("31/01/55", "1955-01-31T00:00"),
        ("31-Jan-55", "1955-01-31T00:00"),
        ("31/01/24 10:00", "2024-01-31T10:00"),
        ("9999-12-31", "9999-12-31T00:00"),
        ("31/12/9999", "9999-12-31T00:00"),
        ("0001-01-01", "0001-01-01T00:00"),
    ],
)
def test_dates(text, moment, monkeypatch):
    monkeypatch.setattr(short_years, "this_year", lambda: 2026)
    assert days(text, "2020-01-01 00:00:00.123456789") == [moment, "2020-01-01T00:00"]


def test_an_open_end_date_is_learned_from_and_survives_sparks_timestamps(cli, saved, tmp_path):
    ends = np.where(LEVEL > 30, "9999-12-31", "2024-01-31")
    assert (
        cli("learn", saved(cases(ends)), *ROLES, "--method", "tree", "--effort", "quick", "--out", tmp_path).status == 0
    )
    table = pa.table({"v": ends.astype("datetime64[ms]")})
    pyarrow.parquet.write_table(table, tmp_path / "new.parquet", use_deprecated_int96_timestamps=True)
    assert lb.load(tmp_path).predict(lb.read_table(tmp_path / "new.parquet")).tolist() == BEST.tolist()


LABELS = {"v": {1: "Low", 2: "High", 9: "Not asked"}, "action": {1: "a", 2: "b"}, "y": {1: "Yes", 2: "No"}}


def coded():
    table = cases(1.0 + (LEVEL > 30))
    return table.assign(action=1 + (ACTION == "b"), y=2 - table.y, age=np.where(np.arange(600) < 9, 99.0, LEVEL % 7))


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels_and_missing_codes(suffix, cli, saved, tmp_path):
    path = tmp_path / f"log.{suffix}"
    if suffix == "sav":
        pyreadstat.write_sav(coded(), path, variable_value_labels=LABELS, missing_ranges={"age": [99]})
    else:
        table = coded().assign(age=lambda t: t.age.astype(object).replace(99, "a"))
        pyreadstat.write_dta(table, path, variable_value_labels=LABELS, missing_user_values={"age": ["a"]})
    table = lb.read_table(path)
    assert (table.action.tolist(), set(table.v), table.age.isna().sum()) == (ACTION.tolist(), {"Low", "High"}, 9)
    result = learned(path)
    assert (result.value.value, "v is High" in result.rules) == (pytest.approx(1, abs=0.02), True)
    assert result.policy.predict(coded()[9:]).tolist() == BEST[9:].tolist()
    for log in (coded(), coded().astype({"v": "category"})):
        learned(log.assign(action=ACTION, y=2 - log.y)).save(tmp_path / "of codes")
        cli("predict", tmp_path / "of codes", path, "--out", tmp_path / "out.csv")
        assert pd.read_csv(tmp_path / "out.csv").recommended_action.tolist() == BEST.tolist()


def test_value_labels_that_are_numbers_are_told_from_their_codes(tmp_path):
    table = cases(1.0 + LEVEL // 31 + (LEVEL > 50))
    pyreadstat.write_sav(table, tmp_path / "log.sav", variable_value_labels={"v": {1: "0", 2: "1", 3: "2"}})
    policy = learned(tmp_path / "log.sav").policy
    for new in (table, table.assign(v=table.v - 1)):
        assert policy.predict(new).tolist() == BEST.tolist()
    with pytest.raises(lb.InputError, match="both a value label and the code of another"):
        policy.predict({"v": [1]})


def test_codes_are_no_outcome_and_a_label_among_numbers_is_named(tmp_path):
    labels = {"y": {1: "Cured", 2: "Died"}, "age": {99: "Refused"}}
    pyreadstat.write_sav(coded(), tmp_path / "log.sav", variable_value_labels=labels)
    with pytest.raises(lb.InputError, match=r"'Cured'.*--success"):
        log_of(tmp_path / "log.sav")
    assert log_of(tmp_path / "log.sav", outcome_range=(1, 2)).sample.outcome.tolist() == coded().y.tolist()
    assert "99 is 'Refused'" in message(log_of(tmp_path / "log.sav", success="cured"), "partly_labelled")


def test_sas_takes_its_labels_from_the_catalog_beside_it(tmp_path, monkeypatch):
    table = coded().assign(age=lambda t: t.age.astype(object).replace(99, "A"))
    options = {"variable_format": {"action": "ARM"}, "missing_user_values": {"age": ["A"]}}
    pyreadstat.write_sas7bdat(table, tmp_path / "log.sas7bdat", **options)
    assert log_of(tmp_path / "log.sas7bdat").actions == ("1", "2")
    # The library cannot write a catalog.
    (tmp_path / "formats.sas7bcat").touch()
    catalog = pyreadstat.metadata_container(value_labels={"ARM": {1.0: "a", 2.0: "b"}})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda _: (None, catalog))
    log = log_of(tmp_path / "log.sas7bdat")
    assert (log.actions, np.isnan(log.sample.x).sum(), "partly_labelled" in codes(log)) == (("a", "b"), 9, False)


def test_a_damaged_statistical_file_or_a_missing_extra_is_named(saved, monkeypatch):
    with pytest.raises(lb.InputError, match="cannot be read"):
        log_of(saved("action,y\n" * 99, "log.dta"))
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(lb.InputError, match=r"logged-bandits\[stats\]"):
        log_of(saved("action,y\n", "log.sav"))
