"""A batch is cut by the size of its output too, and a catalogue past its limit is never read."""

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest

import logged_bandits as lb
from logged_bandits.catalogues import catalogue
from logged_bandits.io import partitions, reading
from tests.shops import QUICK, ROLES, as_events, shop
from tests.tables import log_of, streaming, visits

CELLS = 40_000


def many_actions(rows):
    rng = np.random.default_rng(0)
    x, action = rng.normal(size=rows), rng.integers(40, size=rows)
    return pd.DataFrame({"x": x, "user": np.arange(rows), "action": action, "y": x * (action % 3), "p": 1 / 40})


@pytest.mark.slow
@pytest.mark.parametrize("options", ["--top 150 --no-candidates", "--explore 0.1 --unit user", "--top 150 --format vw"])
@pytest.mark.usefixtures("either_way")
def test_predict_cuts_its_batches_by_their_output_and_writes_the_same(options, cli, saved, tmp_path, monkeypatch):
    if "vw" in options:
        log = lb.read_log(cases := saved(as_events(shop(800)), "cases.vw"), format="vw")
    elif "--top" in options:
        log, cases = shop(2000).log(), saved(shop(2000).table, "cases.parquet")
    else:
        log, cases = log_of(many_actions(2000), features="x"), saved(many_actions(2000))
    lb.learn_policy(log, method="outcome", refit=False, **QUICK).save(tmp_path / "model")
    command = "predict", tmp_path / "model", cases, *options.split(), "--json", "--out"
    whole = cli(*command, tmp_path / "whole.parquet").json
    monkeypatch.setattr(partitions, "_BATCH_CELLS", CELLS)
    assert cli(*command, tmp_path / "cut.parquet").json | {"out": ""} == whole | {"out": ""}
    footer = pyarrow.parquet.read_metadata(tmp_path / "cut.parquet")
    assert footer.row_group(0).num_rows <= 300  # Each batch is a row group.
    pd.testing.assert_frame_equal(*(pd.read_parquet(tmp_path / f"{name}.parquet") for name in ("cut", "whole")))


def test_the_scores_of_one_long_file_are_made_as_they_are_written(saved, monkeypatch):
    with streaming(batch_rows=200):
        result = lb.diagnose(log_of(saved(visits(6000)), features="x"), sample_rows=500, **QUICK)
        made = []
        monkeypatch.setattr(
            "logged_bandits.evaluation.row_scores._table", lambda batch, _: made.append(batch.log.cases)
        )
        next(result.row_scores.tables())
    assert 0 < sum(made) < 1000


@pytest.fixture
def items(monkeypatch):
    """3,000 of them, where with their four numbers the limit is 2,500."""
    monkeypatch.setattr(catalogue, "MOST_ITEM_CELLS", 10_000)
    values = np.random.default_rng(0).normal(size=(3000, 4)).round(3)
    return pd.DataFrame(values, columns=["v0", "v1", "v2", "v3"]).assign(item=[f"i{row}" for row in range(3000)])


def stored(items, name, saved):
    return saved(items.to_json(orient="records", lines=True) if name.endswith("jsonl") else items, name)


@pytest.mark.parametrize("name", ["items.csv", "items.parquet", "items.jsonl", "lists.parquet", "lists.jsonl", None])
def test_too_many_items_are_refused_before_they_are_read(name, items, saved, monkeypatch):
    policy = lb.learn_policy(shop(400, 20).log(items=items[:20]), refit=False, **QUICK).policy
    if name and name.startswith("lists"):
        items = items[["item"]].assign(v=items.drop(columns="item").to_numpy().tolist())
    source = stored(items, name, saved) if name else items
    monkeypatch.setattr(reading, "_read_file", lambda *_: pytest.fail("The whole file was read."))
    table = shop(100, 20).table
    for call in (lambda: lb.read_log(table, **ROLES, items=source), lambda: policy.predict(table, items=source)):
        with pytest.raises(lb.InputError, match="over 2,500 items with 4 or more"):
            call()


@pytest.mark.parametrize("name", ["items.csv", "items.parquet", "items.jsonl"])
def test_items_within_the_limit_are_not_refused_for_what_does_not_count(name, items, saved):
    world = shop(100, 20)
    for options in ({"ignore": "v3"}, {"features": "x*,v0,v1"}):
        assert len(world.log(items=stored(items, name, saved), **options).space.catalogue) == 3000
    at_limit = items[:2500].assign(same=1, note='two\n"lines"')
    assert len(world.log(items=stored(at_limit, name, saved)).space.catalogue) == 2500
