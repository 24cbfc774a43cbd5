"""Seeded property tests: any table reads back the same from any format, and a tree's SQL decides as `predict` does."""

import csv
import gzip
import unicodedata
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest

import logged_bandits as lb
from logged_bandits.policies.tree_sql import policy_as_sql
from logged_bandits.predictors.decision_tree import ANY_NUMBER, DecisionTree, Split
from tests.tables import log_of, streaming

WORDS = [
    "plain",
    "New York",
    "Köln",
    "a,b",
    "a;b",
    'say "hi"',
    '"quoted',
    "two\nlines",
    "tab\there",
    "it's",
    "a|b",
    "total",
]


def random_table(rng):
    rows = int(rng.integers(40, 700))
    makers = {
        "word": lambda: rng.choice(rng.choice(WORDS, 4, replace=False), rows),
        "whole": lambda: rng.integers(-5, 30, rows),
        "real": lambda: np.round(rng.normal(size=rows) * 10.0 ** rng.integers(5), 2),
        "day": lambda: pd.Timestamp("1965-01-13") + pd.to_timedelta(rng.integers(30_000, size=rows), "D"),
    }
    columns = {}
    for place, kind in enumerate(rng.choice(list(makers), rng.integers(1, 5))):
        gaps = (rng.random(rows) < rng.choice([0, 0.1])) | (np.arange(rows) < rng.choice([0, 0, rows // 2]))
        columns[f"{kind}{place}"] = pd.Series(makers[kind]()).mask(gaps)
    roles = {"action": rng.choice(["a", "b c", "d,e"], rows), "y": np.round(rng.normal(size=rows), 2)}
    table = pd.DataFrame(columns | roles)
    return table[rng.permutation(table.columns)]


def as_delimited(table, folder, rng):
    separator = str(rng.choice([",", ";", "\t", "|"]))
    text = table.to_csv(
        sep=separator,
        decimal="," if separator != "," and rng.random() < 0.5 else ".",
        index=False,
        na_rep=str(rng.choice(["", "NA", "null"])),
        quoting=int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        lineterminator=str(rng.choice(["\n", "\r\n"])),
        date_format=str(rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%Y-%m-%dT%H:%M:%SZ"])),
    )
    content = (rng.choice(["", "\ufeff", "A title\n\n"]) + text + rng.choice(["", "\n\n"])).encode()
    path = folder / rng.choice(["log.csv", "log.csv.gz"])
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def as_partitioned(table, folder, _):
    table.to_parquet(folder / "log", partition_cols=["action"])
    return folder / "log"


def written_by(write, name):
    return lambda table, folder, _: (write(table, folder / name), folder / name)[1]


WRITERS = {
    "delimited": (as_delimited, 40),
    "partitioned": (as_partitioned, 4),
    "parquet": (written_by(lambda table, path: table.to_parquet(path, row_group_size=99), "log.parquet"), 4),
    "json lines": (
        written_by(lambda table, path: table.to_json(path, orient="records", lines=True, date_format="iso"), "l.jsonl"),
        8,
    ),
    "workbook": (written_by(lambda table, path: table.to_excel(path, index=False), "log.xlsx"), 4),
    "stata": (written_by(pyreadstat.write_dta, "log.dta"), 3),
    "spss": (written_by(pyreadstat.write_sav, "log.sav"), 3),
    "sas": (written_by(pyreadstat.write_sas7bdat, "log.sas7bdat"), 3),
    "sas transport": (written_by(pyreadstat.write_xport, "log.xpt"), 3),
}


def content_of(log):
    """The rows as numbers, in an order of their own, with a column for each named level."""
    whole = log if isinstance(log, lb.Log) else log.sample(None, seed=0)[0]
    columns = {"action": np.array(whole.actions)[whole.sample.action], "y": whole.sample.outcome.round(9)}
    for feature in whole.encoder.features:
        values = feature.read(whole.table, feature.name)[0]
        is_label = feature.kind == "category"
        columns[feature.name] = np.array([*feature.known, "other", "gap"])[values] if is_label else values.round(6)
    return pd.DataFrame(columns).sort_values(list(columns), ignore_index=True)


@pytest.mark.slow
@pytest.mark.parametrize("form", WRITERS)
def test_a_table_reads_back_the_same_held_or_streamed(form, tmp_path_factory):
    write, runs = WRITERS[form]
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        table = random_table(rng)
        options = {"propensity": None, "features": [name for name in table if name not in ("action", "y")]}
        path = write(table, tmp_path_factory.mktemp("log"), rng)
        expected = content_of(log_of(table, **options))
        pd.testing.assert_frame_equal(content_of(log_of(path, **options)), expected, obj=f"seed {seed}")
        with streaming(batch_rows=100):
            pd.testing.assert_frame_equal(content_of(log_of(path, **options)), expected, obj=f"seed {seed}, streamed")


PLACES = [
    "New York",
    "Straße",
    "Köln",
    "İzmir",
    "ΟΔΟΣ",
    "ofﬁce",
    "Na",
    "it's",
    "Hà Nội",
    "½ dose",
    "서울",
    "5 µg",
    "x\\y",
]
RESPELLINGS = [
    str,
    str.upper,
    str.lower,
    str.casefold,
    lambda text: unicodedata.normalize("NFD", text),
    lambda text: unicodedata.normalize("NFKD", text),
    lambda text: text.replace(" ", "  "),
    lambda text: text.replace(" ", "\u00a0"),
    lambda text: f"\t{text}\r\n",
    lambda text: "".join(chr(ord(char) + 0xFEE0) if "!" <= char <= "~" else char for char in text),
    lambda text: text + "?",
]


def messy_table(rng, rows, *, messier):
    def spelt(text):
        return RESPELLINGS[rng.integers(len(RESPELLINGS) - 1 + messier)](text)

    def with_gaps(values, *gaps):
        return [gaps[rng.integers(len(gaps))] if rng.random() < 0.15 else value for value in values]

    seconds = 1_700_000_000 + rng.integers(86_400, size=rows)
    site = rng.choice([-3, -1, 0, 7, 10**16], rows)
    return pa.table(
        {
            'the "place"': with_gaps(map(spelt, rng.choice(PLACES, rows)), None, "", " NA ", "null"),
            "site_id": with_gaps(site * 1.0, np.nan, None) if messier else site,
            "dose": with_gaps(rng.normal(size=rows), np.nan, None, np.inf, -np.inf),
            "age": with_gaps(rng.integers(20, 90, rows) * 1.0, np.nan) if messier else rng.integers(20, 90, rows),
            "single": pa.array(rng.random(rows), pa.float32()),
            "rate": with_gaps([f"{value}%" for value in rng.integers(100, size=rows)], "NA", "", "-"),
            "wait": pa.array(seconds % 1000 * 1000**messier, pa.duration("ms" if messier else "s")),
            "zoned": pa.array(with_gaps(seconds.tolist(), None), pa.timestamp("s", "Asia/Kolkata")),
            "naive": pa.array(seconds * 10**6 + rng.integers(10**6, size=rows), pa.timestamp("us")),
            "written": [
                f"2023-11-15 {hour:02}:30:00{rng.choice(['', 'Z', '+02:00', '-08:00'])}" for hour in seconds % 24
            ],
            "day": pa.array((seconds % 900 - 450).astype(np.int32), pa.date32()),
            "flag": rng.random(rows) < 0.5 if messier else rng.choice(["Yes", "no"], rows),
            "ok_b": rng.choice(["1", "0", "Yes ", "TRUE", "n", "1.0"], rows) if messier else np.ones(rows, bool),
            "action": rng.choice(["a", "b", "o'c"], rows),
            "y": rng.normal(size=rows),
        }
    )


def random_tree(rng, x, owners, depth):
    """Cuts fall on values and between them, and on whether a value is there."""
    if depth == 0:
        return int(rng.integers(3))
    name = rng.choice(sorted(set(owners)))
    columns = [place for place, owner in enumerate(owners) if owner == name]
    columns = rng.choice(columns, rng.integers(1, min(len(columns), 3) + 1), replace=False).tolist()
    values = x[:, columns].sum(axis=1)
    is_level = set(values) <= {0, 1}
    threshold = 0.5 if is_level else float(rng.choice(values[~np.isnan(values)], rng.integers(1, 3)).mean())
    missing_goes_left = bool(rng.integers(2))
    if np.isnan(values).any() and rng.random() < 0.2:
        threshold = -ANY_NUMBER if missing_goes_left else ANY_NUMBER
    return Split(tuple(columns), threshold, missing_goes_left, *(random_tree(rng, x, owners, depth - 1) for _ in "lr"))


@pytest.mark.slow
@pytest.mark.parametrize("zone", ["UTC", "America/Los_Angeles"])
def test_any_trees_sql_decides_as_predict_does_on_messy_tables(zone, database):
    rng = np.random.default_rng(len(zone))
    tables = [messy_table(rng, 500, messier=messier) for messier in (False, True)]
    log = log_of(tables[0], propensity=None, available_prefix="ok_")
    policy = lb.TreePolicy(depth=1, effort="quick").fit(log).policy_
    assert len(policy.features) == 12
    database.set_zone(zone)
    for _ in range(40):
        tree = DecisionTree(random_tree(rng, log.sample.x, log.encoder.owners, depth=2), rng.permutation(3))
        changed = replace(policy, rule=replace(policy.rule, scorer=tree))
        for table in tables:
            with warnings.catch_warnings(action="ignore"):
                expected = changed.predict(table).tolist()
            assert database.decide(policy_as_sql(changed), table) == expected, tree.root
