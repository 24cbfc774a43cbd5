"""Tables as people save them give the clean table's log, or a refusal that names the cause."""

import gzip

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import logged_bandits as lb
from logged_bandits.tables.frames import user_frame
from logged_bandits.tables.table import Table
from tests.tables import codes, log_of, message, table_t


def shop():
    rng = np.random.default_rng(0)
    return table_t().assign(
        spent=rng.integers(100, 900_000, 400) / 100,
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, 400), "D"),
        city=rng.choice(["Köln", "New York", "Paris, TX"], 400),
    )


def text(table=None, **options):
    return (shop() if table is None else table).to_csv(index=False, lineterminator="\n", **options)


def spent_as(spell, **options):
    return text(shop().assign(spent=shop().spent.map(spell)), **options)


def assert_same(log, clean):
    assert log.actions == clean.actions
    assert sorted(map(str.lower, log.features)) == sorted(clean.features)
    for name in ("x", "action", "outcome"):
        np.testing.assert_allclose(getattr(log.sample, name), getattr(clean.sample, name))
    np.testing.assert_allclose(log.propensity, clean.propensity)


SAVED_AS = {
    "plain": text,
    "semicolons and decimal commas": lambda: text(sep=";", decimal=","),
    "tabs": lambda: text(sep="\t"),
    "pipes": lambda: text(sep="|"),
    "spaces": lambda: text(sep=" "),
    "all quoted": lambda: text(quoting=1),
    "byte-order mark": lambda: "\ufeff" + text(),
    "windows line ends": lambda: text().replace("\n", "\r\n"),
    "old mac line ends": lambda: text().replace("\n", "\r"),
    "title": lambda: "Campaign results\n\nExported,2024-01-01\n" + text(),
    "padded title": lambda: "Campaign results,,,,,,,\n,,,,,,,\n" + text(),
    "separator line": lambda: "sep=;\n" + text(sep=";"),
    "empty rows": lambda: text().replace("\n", "\n\n  \n,,,,,,,\n", 5) + "\n\n",
    "total": lambda: text() + "Total,,,,200,,,\n",
    "trailing separator": lambda: text().replace("\n", ",\n"),
    "shouted header": lambda: text(shop().rename(columns=lambda name: f" {name.upper()} ")),
    "columns reversed": lambda: text(shop().iloc[:, ::-1]),
    "row numbers": lambda: shop().to_csv(),
    "thousands commas": lambda: spent_as("{:,.2f}".format),
    "thousands points": lambda: spent_as(lambda v: f"{v:_.2f}".replace(".", ",").replace("_", "."), sep=";"),
    "row of units": lambda: text().replace("\n", "\n,,,(share),[0/1],EUR,,\n", 1),
    "currency": lambda: spent_as("${:,.2f}".format),
    "units": lambda: spent_as("{} kg".format),
    "day first": lambda: text(date_format="%d/%m/%Y"),
    "month first": lambda: text(date_format="%m/%d/%Y"),
    "dotted dates": lambda: text(date_format="%d.%m.%Y"),
    "named months": lambda: text(date_format="%d %b %Y"),
    "label spellings": lambda: text().replace(",B,", ", b ,", 3).replace("Köln", "KO\u0308LN", 1),
    "yes and no": lambda: text(shop().assign(y=lambda table: np.where(table.y, "Yes", "no"))),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(form, saved):
    assert_same(log_of(saved(SAVED_AS[form]())), log_of(shop()))


def test_every_source_gives_the_same_log(saved, tmp_path):
    table = shop()
    saved(table[:150], "part2.csv"), saved(table[150:].iloc[:, ::-1], "part10.csv")
    sources = [
        saved(table, "log.parquet"),
        saved(gzip.compress(text().encode()), "log.CSV.GZ"),
        str(tmp_path / "part*.csv"),
        pl.from_pandas(table),
        pl.from_pandas(table).lazy(),
        pa.Table.from_pandas(table),
        table.astype({"city": "category", "action": "category", "z": "Int64", "y": bool}),
        table.set_index(np.random.default_rng(0).permutation(400)),
    ]
    for source in sources:
        assert_same(log_of(source), log_of(table))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named_not_guessed(encoding, saved):
    path = saved(text().encode(encoding))
    with pytest.raises(lb.InputError, match="--encoding"):
        log_of(path)
    assert_same(log_of(path, encoding=encoding), log_of(shop()))


def test_late_values_are_not_bent_to_fit_early_ones(saved):
    rows = ["7,0,1", "8,0,0"] * 20_000 + ["007,0.6,1"]
    log = lb.read_log(saved("action,x,y\n" + "\n".join(rows)), action="action", outcome="y")
    assert log.actions == ("007", "7", "8")
    assert log.sample.x[-1, 0] == 0.6


@pytest.mark.parametrize(
    "labels",
    [("no offer", "10% off"), ("3", "1000000"), ("False", "True"), ("no", "yes"), ("1.1", "1.10"), ("None", "Na")],
)
def test_labels_come_back_as_written(labels, saved):
    log = log_of(saved(table_t().replace({"action": dict(zip("AB", labels, strict=True))})))
    assert [log.actions[action] for action in log.sample.action[:2]] == list(labels)


def test_rows_without_action_or_outcome_are_dropped_and_counted(saved):
    table = table_t().astype(object)
    table.loc[:2, "y"], table.loc[3, "y"], table.loc[10:11, "action"] = "NA", "", ""
    table.loc[0, "p"] = ""
    log = log_of(saved(table))
    assert (len(log), sum(log.census.dropped.values())) == (394, 6)
    assert "2 with no action in 'action', 4 with no outcome in 'y'" in message(log, "rows_dropped")


def test_accountants_negative_numbers():
    assert Table.of({"v": ["(1,200.50)", "3.5-", "(2)", "4"]}).numbers("v").values.tolist() == [-1200.5, -3.5, -2, 4]


def test_text_outcomes():
    table = table_t().assign(y=["cured", "died", "left", "Cured "] * 100)
    with pytest.raises(lb.InputError, match="--success"):
        log_of(table)
    log = log_of(table, success="cured")
    assert log.sample.outcome[:4].tolist() == [1, 0, 0, 1]
    assert "'died', 'left'" in message(log, "outcomes_merged")


def test_a_stray_word_among_numbers_is_missing_and_named():
    table = shop().astype({"spent": object})
    table.loc[4, "spent"] = "about 5"
    log = log_of(table)
    assert np.flatnonzero(np.isnan(log.sample.x).any(axis=1)).tolist() == [4]
    assert "'spent', row 5: 'about 5'" in message(log, "unreadable_cells")


def changed(column, row, value):
    table = table_t().astype(object)
    table.loc[row, column] = value
    return text(table)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "is empty"),
        ("\n \n", {}, "is empty"),
        ("action,y,p\n", {}, "no rows"),
        (b"\x89PNG\r\n\x1a\n\x00\xff", {}, "not utf-8 text"),
        (text(table_t()), {"outcome": "yy"}, "no column 'yy' .* Did you mean 'y'"),
        (text(table_t()), {"ignore": "q*"}, "No column matches"),
        (text(table_t()), {"features": "x,y"}, "is the action or the outcome"),
        (text(table_t()), {"outcome": "action"}, "--success|both"),
        (text(table_t()), {"propensity": 1.5}, r"not a probability in \(0, 1\]"),
        (text(table_t()), {"outcome_range": (0, 0.5)}, "row 1: '1' is outside"),
        (text(table_t().assign(action="A")), {}, "only one action, 'A'"),
        (text(table_t().assign(action=np.linspace(0, 1, 400))), {}, "add --dose"),
        (text(table_t().assign(y="")), {}, "No row can be used"),
        (text(table_t().assign(p=50)), {}, "percentages"),
        (text(table_t().assign(p="0.5%")), {}, "percentages"),
        (changed("p", 0, 0), {}, "Column 'p', row 1: '0' is not a probability"),
        (changed("p", 7, ""), {}, "row 8: an empty cell"),
        (changed("y", 2, "inf"), {}, "row 3: 'inf' is not a finite number"),
        (changed("z", 2, -1), {"weight": "z"}, "row 3: '-1' is not a sampling weight"),
        (changed("z", 2, ""), {"cluster": "z"}, "does not name a cluster"),
        (text(table_t()) + "1,2,A\n", {}, "this row has 3: '1,2,A'"),
        (text(table_t().rename(columns={"z": "x"})), {}, "More than one column is named 'x'"),
        (text(table_t().assign(day=["01/02/2024", "03/04/2024"] * 200)), {}, "day or the month first"),
        (text(table_t().assign(p=1, v=["1,234", "5,678"] * 200), sep=";"), {}, "decimals or thousands"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_bad_input_names_its_cause(content, options, cause, saved):
    with pytest.raises(lb.InputError, match=cause):
        log_of(saved(content), **options)


@pytest.mark.parametrize("name", ["log.parquet", "log.csv.gz"])
def test_a_file_that_was_cut_short_is_refused(name, saved):
    whole = saved(shop(), name).read_bytes()
    with pytest.raises(lb.InputError, match="cannot be read"):
        log_of(saved(whole[: len(whole) // 2], name))


def test_a_propensity_of_one_is_legal_and_a_fraction_is_a_number(saved):
    assert log_of(saved(changed("p", 0, 1))).propensity[0] == 1
    assert log_of(table_t(), propensity="1/2").propensity[0] == 0.5


def test_columns_per_action():
    table = table_t().assign(e_A=0.25, e_b=0.75, ok_B=lambda table: np.where(table.z + table.index % 2, "yes", "no"))
    log = log_of(table, propensity=None, propensity_prefix="e_", available_prefix="ok_")
    assert log.features == ["x", "z"]
    assert log.propensity[:2].tolist() == [0.25, 0.75]
    assert log.sample.available[:2].tolist() == [[True, False], [True, True]]
    with pytest.raises(lb.InputError, match=r"sum to 1\.25"):
        log_of(table.assign(e_A=0.5), propensity=None, propensity_prefix="e_")
    with pytest.raises(lb.InputError, match="row 2: 'B' was taken, though"):
        log_of(table.assign(ok_B=0), available_prefix="ok_")


def test_arrays_and_pandas_indexes():
    table = table_t()
    clean = log_of(table)
    assert_same(
        lb.Log.from_arrays(table[["x", "z"]], table.action, table.y.sample(frac=1, random_state=0), table.p), clean
    )
    plain = lb.Log.from_arrays(
        table[["x", "z"]].to_numpy(), list(table.action), table.y.to_numpy(), np.full((400, 2), 0.5)
    )
    assert plain.features == ["x0", "x1"]
    np.testing.assert_array_equal(plain.sample.x, clean.sample.x)
    assert lb.Log.from_arrays(None, table.action, table.y).features == []
    with pytest.raises(lb.InputError, match="different pandas indexes"):
        lb.Log.from_arrays(table[["x"]].to_numpy(), table.action, table.y[::-1])
    with pytest.raises(lb.InputError, match="outcome has shape"):
        lb.Log.from_arrays(table[["x"]], table.action, [1, 0])


def test_a_feature_may_be_named_like_a_role():
    table = table_t()
    log = lb.Log.from_arrays(
        table[["x", "z"]].rename(columns={"z": "weight"}), table.action, table.y, weight=table.z + 1
    )
    assert log.features == ["x", "weight"]
    assert codes(log) == []


@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8),
    st.sampled_from([(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\u00a0")]),
)
def test_numbers_survive_any_local_spelling(cents, marks):
    spelt = [f"{value / 100:_.2f}".replace(".", marks[0]).replace("_", marks[1]) for value in cents]
    np.testing.assert_array_equal(Table.of({"v": spelt}).numbers("v").values, np.array(cents) / 100)


@given(st.lists(st.text("0123456789.,-+e $%/:kA", max_size=10), min_size=1, max_size=6))
def test_any_text_is_read_or_refused(cells):
    try:
        typed = user_frame(Table(Table.of({"v": cells}).cells))
    except lb.InputError:
        return
    assert len(typed) == len(cells)
