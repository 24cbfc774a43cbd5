"""A catalogue's tables as users save them, and the faults in them."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import logged_bandits as lb
from tests.shops import FLAGS, QUICK, ROLES, codes, shop

WORLD = shop(600, 40)


def answer(table, **changes):
    log = lb.read_log(table, **{**ROLES, "items": WORLD.items, **changes})
    return lb.evaluate(log, {"best": WORLD.best}, **QUICK).policies[0].value.value


@pytest.fixture(scope="module")
def clean():
    return answer(WORLD.table)


@pytest.mark.slow
@pytest.mark.parametrize(
    "spell",
    [
        " ".join,
        "|".join,
        " | ".join,
        ", ".join,
        ";".join,
        str,
        lambda ids: str(tuple(ids)),
        lambda ids: "{" + ",".join(ids) + "}",
        lambda ids: str(list(np.array(ids))),
        lambda ids: str(np.array(ids)),
        lambda ids: str(ids).replace("'", '"'),
        lambda ids: "  ".join(ids).upper() + " ",
        lambda ids: " ".join(ids[::-1]),
    ],
)
def test_any_spelling_or_order_of_the_candidates_gives_one_answer(spell, clean, saved, either_way):
    path = saved(WORLD.table.assign(offered=WORLD.table.offered.map(spell)))
    items = saved(WORLD.items[::-1], "items.csv")
    assert answer(path, items=items) == pytest.approx(clean, abs=1e-6)


def test_numbers_serve_as_ids_however_they_are_typed(clean):
    table = WORLD.table.assign(item=WORLD.table.item.str[1:].astype(float), offered=list(WORLD.offered))
    log = lb.read_log(table, **ROLES, items=WORLD.items.assign(item=range(40)))
    found = lb.evaluate(log, {"best": [int(one[1:]) for one in WORLD.best]}, **QUICK)
    assert found.policies[0].value.value == pytest.approx(clean, abs=1e-6)


def test_ids_may_hold_spaces_or_differ_only_in_case():
    table = pd.DataFrame(
        {"item": ["red shoe", "aB", "Ab"], "offered": ["red shoe", "aB|red shoe", "Ab aB"], "y": [1, 0, 2]}
    )
    log = lb.read_log(table, action="item", outcome="y", candidates="offered", items=table[["item"]])
    assert sorted(log.actions) == ["Ab", "aB", "red shoe"]
    assert log.own_actions.offers.sizes.tolist() == [1, 2, 2]
    by_id = lb.read_log(table[:2], action="item", outcome="y", candidates="offered")
    assert by_id.actions == ("aB", "red shoe")


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("item", "i77", "not in --items"),
        ("offered", ["i77", WORLD.table.item[6]], "offers 'i77', which is not among the 40 items"),
        ("offered", [WORLD.table.item[6]] * 2, "twice"),
        ("offered", [one for one in WORLD.table.offered[6] if one != WORLD.table.item[6]], "not among the row's"),
        ("offered", [], "offers no item"),
        ("offered", None, "offers no item"),
    ],
)
def test_a_fault_in_the_log_is_named_with_its_row(column, cell, cause, cli, saved, either_way):
    cells = WORLD.table[column].tolist()
    cells[6] = cell
    path = saved(WORLD.table.assign(**{column: cells}), "log.parquet")
    refusal = cli("diagnose", path, *FLAGS, "--items", saved(WORLD.items, "items.csv")).refusal
    assert "row 7" in refusal
    assert cause in refusal


@pytest.mark.parametrize(("cell", "cause"), [("i3", "the ID of an earlier item"), (None, "is not an ID")])
def test_a_fault_in_the_items_is_named_with_its_row(cell, cause):
    with pytest.raises(lb.InputError, match=f"In --items: Column 'item', row 9: .*{cause}"):
        WORLD.log(items=WORLD.items.assign(item=WORLD.items.item.where(WORLD.items.index != 8, cell)))


def test_names_of_features_may_be_of_either_table():
    log = WORLD.log(ignore="v0,x0")
    assert (log.features, log.space.catalogue.encoder.names) == (["x1"], ["v1"])
    log = WORLD.log(features="x0")
    assert (log.features, log.space.catalogue.encoder.names) == (["x0"], ["v0", "v1"])
    with pytest.raises(lb.InputError, match="no column 'v9'"):
        WORLD.log(ignore="v9")


def test_an_items_column_that_was_joined_to_the_log_is_left_out():
    log = lb.read_log(WORLD.table.merge(WORLD.items), **ROLES)
    assert log.features == ["x0", "x1"]
    assert "action_leak" in codes(log)


@pytest.mark.parametrize(
    ("cells", "encoded"),
    [
        ([[0.5, 1], None, [2, 3]], [[0.5, 1], [np.nan, np.nan], [2, 3]]),
        (["[0.5, 1]", "", "[2. 3.]"], [[0.5, 1], [np.nan, np.nan], [2, 3]]),
        ([["a", "b"], [], ["b", "a", "z"]], [[1, 1], [0, 0], [1, 1]]),
        (["sci fi|b", "b", "Sci Fi|z"], [[1, 1], [0, 1], [1, 0]]),
        ([[7, 900], [7], [900]], [[1, 1], [1, 0], [0, 1]]),
        ([{"a": 2.0, "b": 1.0}, {"a": 3.0}, {"b": 4.0}], [[2, 1], [3, 0], [0, 4]]),
        (pa.array([[("a", 2.0)], [("a", 3.0)], []], pa.map_(pa.string(), pa.float64())), [[2], [3], [0]]),
        ([{"indices": [5], "values": [2.0]}, {"indices": [5], "values": [3.0]}, None], [[2], [3], [0]]),
    ],
)
def test_embeddings_and_sparse_features_are_encoded_alike_for_cases_and_items(cells, encoded):
    items = pa.table({"item": ["a", "b", "c"], "f": cells})
    log = lb.read_log(items.append_column("y", [[1, 0, 2]]), action="item", outcome="y", items=items)
    np.testing.assert_array_equal(log.sample.x, encoded)
    np.testing.assert_array_equal(log.space.catalogue.x, encoded)


def test_an_embedding_of_another_length_is_named_with_its_row():
    embeddings = [[0.5, 0.1]] * 39 + [[0.5]]
    with pytest.raises(lb.InputError, match=r"row 40: .* is not a list of 2 numbers"):
        WORLD.log(items=WORLD.items.assign(e=embeddings))


def test_too_many_actions_are_told_of_items(cli, saved):
    path = saved(shop(4000, 3000).table.drop(columns="offered"))
    assert "--items" in cli("learn", path, "--action", "item", "--outcome", "y").refusal


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("effects", "effects cannot take a catalogue"),
        *(
            (f"learn --method {name}", f"--method {name}")
            for name in ("linear", "network", "norm-poem", "deep-treat", "tree")
        ),
        ("learn --cost i1=1", "--cost"),
        ("learn --capacity i1=0.1", "--capacity"),
        ("learn --cautious", "--cautious"),
        ("diagnose --available-prefix x", "--available-prefix"),
        ("evaluate --always i1 --estimator marginal", "--items"),
        ("evaluate --policy-probability p --estimator dr", "--estimator dr"),
    ],
)
def test_what_a_catalogue_cannot_take_is_refused_by_name(words, named, cli, saved):
    command, *options = words.split()
    assert named in cli(command, saved(WORLD.table, "log.parquet"), *FLAGS, *options).refusal


@pytest.mark.parametrize("spell", [json.dumps, str])
def test_ids_in_quotes_may_hold_anything(spell):
    ids = ["a, b", 'c 12"', "café", "d|e", "it's"]
    table = pd.DataFrame({"item": ids, "offered": [spell(ids[row:]) for row in range(5)], "y": range(5)})
    log = lb.read_log(table, action="item", outcome="y", candidates="offered")
    assert list(log.actions) == ids
    assert log.own_actions.offers.sizes.tolist() == [5, 4, 3, 2, 1]


@pytest.mark.parametrize(("cell", "cause"), [("[1 2 3 ... 8 9]", "cut short"), (103121, "save the column as text")])
def test_candidates_that_were_mangled_are_refused(cell, cause):
    with pytest.raises(lb.InputError, match=cause):
        lb.read_log(
            {"item": [1, 2], "offered": [cell] * 2, "y": [0, 1]}, action="item", outcome="y", candidates="offered"
        )


def test_slots_without_numbers_are_told_their_order():
    log = lb.read_log(WORLD.table.assign(place=np.tile(["top", "bottom"], 300)), **ROLES, slot="place")
    assert "slot_order" in codes(log)
