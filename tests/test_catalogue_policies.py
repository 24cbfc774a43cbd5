"""Learning a policy over a catalogue, and ranking with it."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import logged_bandits as lb
from logged_bandits.catalogues.offers import NO_ITEM, Offers
from logged_bandits.catalogues.pair_scorer import scores_of
from tests.shops import QUICK, ROLES, as_events, codes, shop

pytestmark = pytest.mark.filterwarnings("ignore:Some cases (get an item|have fewer)")

WORLD = shop(on_sale=150)
LATER = shop(seed=1)  # A quarter of its items are new.


@pytest.fixture(scope="module")
def learned():
    return lb.learn_policy(WORLD.log(items=WORLD.items[:150]), **QUICK)


@pytest.fixture(scope="module")
def model(learned, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    learned.save(folder)
    return folder / "model.zip"


@pytest.fixture(scope="module")
def in_slots():
    """Each slot has a best item of its own, but `i0` is the best in both."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"x": rng.normal(size=4000), "item": rng.integers(8, size=4000), "place": np.tile([1, 2], 2000)}
    )
    means = 2 * (table.item == 0) + (table.item == table.place)
    log = lb.read_log(table.assign(y=rng.normal(means)), action="item", outcome="y", propensity=1 / 8, slot="place")
    return lb.learn_policy(log, **QUICK)


def test_the_policy_wins_most_of_the_gain_on_later_cases_and_new_items(learned):
    assert learned.verdict == "better"
    assert learned.gain_over_best_action.low > 0
    assert learned.gain.low < WORLD.gain(learned.policy.predict(WORLD.table))
    with pytest.warns(UserWarning, match="never learned from"):
        assert LATER.share(learned.policy.predict(LATER.table, items=LATER.items)) > 0.9
    assert next(iter(learned.item_choices.case_drivers)) == "x1"
    assert next(iter(learned.item_choices.item_drivers)) == "v1"


def test_the_scores_give_the_tested_gain_and_each_rows_item(learned):
    scores = learned.scores().query("block > 0")
    assert (scores.policy_score - scores.outcome).mean() == pytest.approx(learned.gain.value)
    assert all(item in WORLD.table.offered[row - 1] for row, item in zip(scores.row, scores.policy_item, strict=True))


def test_a_catalogue_without_features_learns_by_id_and_takes_later_ids():
    policy = lb.learn_policy(WORLD.log(items=None), **QUICK).policy
    later = shop(seed=1, on_sale=150)
    assert later.share(policy.predict(later.table)) > 0.75
    assert 0.5 < LATER.share(policy.predict(LATER.table)) < 0.8


def test_lower_outcomes_can_be_the_better_ones(learned):
    log = lb.read_log(WORLD.table.assign(y=-WORLD.table.y), **ROLES, items=WORLD.items[:150], minimize=True)
    found = lb.learn_policy(log, **QUICK)
    assert found.gain.value == pytest.approx(learned.gain.value, abs=0.01)
    assert np.mean(found.policy.predict(WORLD.table) == learned.policy.predict(WORLD.table)) > 0.99


def test_a_policy_reads_only_what_it_may():
    found = lb.learn_policy(WORLD.log(), decide_on="x1", **QUICK)
    assert LATER.share(found.policy.predict(LATER.table.drop(columns="x0"))) > 0.9


def test_wide_embeddings_need_few_rows_where_their_product_matters():
    rng = np.random.default_rng(0)
    tastes, styles = rng.normal(size=(2, 2000, 100)) / 100**0.25
    item = rng.integers(2000, size=2000)
    table = pd.DataFrame({"taste": list(tastes), "item": item, "y": rng.normal(np.sum(tastes * styles[item], axis=1))})
    items = pd.DataFrame({"item": range(2000), "style": list(styles)})
    policy = lb.OutcomePolicy(effort="quick").fit(
        lb.read_log(table, action="item", outcome="y", propensity=1 / 2000, items=items)
    )
    truth = tastes @ styles.T
    assert truth[np.arange(2000), policy.predict(table)].mean() > 0.85 * truth.max(axis=1).mean()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "objective", "least"), [("poem", None, 0.85), ("dacpol", None, 0.85), ("dacpol", "paper", 0.5)]
)
def test_the_slides_learners_share_a_scorer_across_items(method, objective, least, tmp_path):
    found = lb.learn_policy(WORLD.log(), method=method, objective=objective, refit=False, **QUICK)
    found.save(tmp_path)
    assert (found.verdict, found.method) == ("better", method)
    assert LATER.share(lb.load(tmp_path).predict(LATER.table)) > least


@pytest.mark.parametrize("lists", [True, False])
def test_the_ranking_is_that_of_scoring_every_pair(learned, lists):
    rule = learned.policy.rule.rule
    catalogue = learned.policy.rule.catalogue
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 2))
    sizes = rng.integers(1, 150, 50) if lists else np.full(50, 150)
    offered = [np.sort(rng.choice(150, size, replace=False)) for size in sizes]
    offers = Offers.of_lists(sizes, np.concatenate(offered), 150) if lists else Offers.of_all(50, 150)
    items = rule.scorer.of_items(catalogue.x, np.arange(150))
    ranked = replace(rule, shortlist=150).ranked(x, items, offers, top=40).items
    scores = scores_of(rule.scorer, rule.scorer.of_cases(x), items, np.tile(np.arange(150), (50, 1)))
    for row, own in enumerate(offered):
        best = own[np.argsort(-scores[row, own])][:40].tolist()
        assert ranked[row].tolist() == best + [NO_ITEM] * (40 - len(best))


def test_a_case_gets_one_ranking_alone_or_in_a_batch_and_for_any_top(learned):
    cases = LATER.table[:20]
    options = {"items": LATER.items, "candidates": False}
    together = learned.policy.predict(cases, top=50, **options)
    assert all(len(set(row)) == 50 for row in together)
    assert together[:, 0].tolist() == learned.policy.predict(cases, **options).tolist()
    assert together[7:8, :3].tolist() == learned.policy.predict(cases[7:8], top=3, **options).tolist()


def test_predict_writes_distinct_items_and_says_how_many_are_new(model, cli, saved, tmp_path, either_way):
    cases = saved(LATER.table[["x0", "x1", "offered"]], "cases.parquet")
    words = ["predict", model, cases, "--out", tmp_path / "shown.csv", "--top", 6]
    assert "is not among the 150 items" in cli(*words).refusal
    done = cli(*words, "--items", saved(LATER.items, "items.csv"), "--json").json
    shown = pd.read_csv(tmp_path / "shown.csv")
    ranked = shown[["recommended_action", *(f"recommended_{place}" for place in range(2, 6))]]
    assert [set(row) for row in ranked.to_numpy()] == [set(row) for row in LATER.table.offered]
    assert shown.recommended_6.isna().all()
    assert done["new_item_share"] == pytest.approx(np.mean(shown.recommended_action.str[1:].astype(int) >= 150))
    assert {one["code"] for one in done["warnings"]} == {"new_items", "too_few_candidates"}


def test_the_model_remembers_its_candidates_and_its_items_features(model, cli, saved, tmp_path):
    words = ["predict", model, saved(LATER.table[["x0", "x1"]]), "--out", tmp_path / "shown.csv"]
    assert "lacks 'offered'" in cli(*words).refusal
    assert "Wrote 3,000 decisions" in cli(*words, "--no-candidates").out
    assert (
        "In --items: The table lacks 'v1'"
        in cli(*words, "--items", saved(LATER.items[["item", "v0"]], "i.csv")).refusal
    )
    assert "--top 0" in cli(*words, "--top", 0).refusal


def test_a_model_is_evaluated_on_later_rows_and_items_but_not_on_its_own(learned, model):
    policy = lb.evaluate(LATER.log(), {"model": lb.load(model)}, **QUICK).policies[0]
    assert policy.gain.low < LATER.gain(learned.policy.predict(LATER.table, items=LATER.items)) < policy.gain.high
    assert "training_overlap" in codes(lb.evaluate(WORLD.log(), {"model": learned}, **QUICK))
    both = lb.read_log(pd.concat([WORLD.table, LATER.table]), **ROLES, items=LATER.items)
    found = lb.learn_policy(both, against=model, **QUICK)
    assert found.baseline.left_out_rows == 3000
    assert abs(found.gain.value) < 0.1


def test_slots_get_distinct_items_and_evidence_of_their_own(in_slots):
    cases = pd.DataFrame({"x": [0.0, 1.0]})
    assert in_slots.policy.predict(cases, top=2).tolist() == [[0, 2], [0, 2]]
    assert in_slots.policy.predict(cases.assign(place=[2, 1])).tolist() == [2, 0]
    for slot, value in {"1": 2, "2": 1}.items():
        assert in_slots.gains_by[slot].value == pytest.approx(value - 3 / 8, abs=0.3)
    assert "neighbours" in str(in_slots)
    with pytest.raises(lb.InputError, match=r"row 2: 3 is none of the log's slots"):
        in_slots.policy.predict(cases.assign(place=[2, 3]))


@pytest.mark.slow
def test_open_bandit_gets_three_different_items(real_data, cli, tmp_path):
    folder = real_data / "open_bandit/random/men"
    words = (
        "--action item_id --outcome click --propensity propensity_score --slot position --time timestamp --effort quick"
    )
    run = cli(
        "learn",
        folder / "men.csv.gz",
        *words.split(),
        "--items",
        folder / "item_context.csv",
        "--out",
        tmp_path,
        "--json",
    )
    assert (run.json["verdict"], list(run.json["gains_by"])) == ("not_shown", ["1", "2", "3"])
    assert cli("predict", tmp_path, folder / "men.csv.gz", "--top", 3, "--out", tmp_path / "top.csv").status == 0
    assert (pd.read_csv(tmp_path / "top.csv").filter(like="recommended").nunique(axis=1) == 3).all()


@pytest.mark.slow
def test_a_large_catalogue_keeps_the_result_short_and_memory_small(tmp_path):
    rng = np.random.default_rng(0)
    items = pd.DataFrame({"item": range(30_000), "v": rng.normal(size=30_000)})
    table = pd.DataFrame({"x": rng.normal(size=4000), "item": rng.integers(30_000, size=4000)})
    table["y"] = rng.normal(table.x * items.v[table.item].to_numpy())
    tracemalloc.start()
    found = lb.learn_policy(
        lb.read_log(table, action="item", outcome="y", propensity=1 / 30_000, items=items), threads=1, **QUICK
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    found.save(tmp_path)
    assert peak < 4000 * 30_000  # A byte for each pair.
    assert len(str(found).splitlines()) < 30
    assert max((tmp_path / name).stat().st_size for name in ("report.html", "result.json")) < 150_000


def test_events_share_a_scorer_and_keep_their_positions(cli, saved, tmp_path):
    log = saved(as_events(shop(1500, on_sale=150)), "log.vw"), "--format", "vw", "--effort", "quick", "--json"
    found = cli("learn", *log, "--out", tmp_path).json
    assert (found["verdict"], found["actions"]) == ("better", list("12345"))
    later = shop(500, candidates=7, seed=1)
    done = cli(
        "predict",
        tmp_path,
        saved(as_events(later), "later.vw"),
        "--format",
        "vw",
        "--out",
        tmp_path / "a.csv",
        "--json",
    )
    shown = pd.read_csv(tmp_path / "a.csv")
    assert later.share(shown.recommended_item) > 0.85
    assert [
        ids[at - 1] for ids, at in zip(later.table.offered, shown.recommended_action, strict=True)
    ] == shown.recommended_item.tolist()
    assert (shown.filter(like="expected:").to_numpy().argmin(axis=1) + 1 == shown.recommended_action).all()
    assert 0.15 < done.json["new_item_share"] < 0.35
    evaluated = cli("evaluate", tmp_path / "later.vw", *log[1:], "--policy", tmp_path, "--always", 2).json["policies"]
    assert [one["verdict"] for one in evaluated] == ["not_shown", "better"]
    assert cli("learn", *log, "--method", "linear", "--no-refit").json["item_choices"] is None


def test_events_that_were_saved_as_a_table_get_the_same_positions(cli, saved, tmp_path):
    events = saved(as_events(shop(400, 12)), "log.vw"), "--format", "vw"
    assert cli("learn", *events, "--effort", "quick", "--out", tmp_path).status == 0
    assert cli("predict", tmp_path, *events, "--out", tmp_path / "a.csv").status == 0
    table = pd.read_csv(tmp_path / "a.csv")
    assert lb.load(tmp_path).predict(table).tolist() == table.recommended_action.tolist()


def test_the_shop_demo_writes_what_its_commands_need(cli, tmp_path):
    demo = cli("demo", "shop", "--out", tmp_path, "--json").json["demo"]
    assert demo["true_practice_value"] * 2 < demo["true_policy_value"] < demo["true_best_value"]
    words = [tmp_path / "requests.parquet", "--items", tmp_path / "tomorrow.parquet", "--out", tmp_path / "shown.csv"]
    assert cli("predict", tmp_path, *words, "--json").json["new_item_share"] == pytest.approx(demo["new_item_share"])


def test_later_ids_that_only_look_like_numbers_stay_as_written(in_slots):
    ranked = in_slots.policy.predict({"x": [0.0]}, items={"item": ["007", "7", "0099"]}, top=3)
    assert sorted(ranked[0]) == ["007", "0099", "7"]


def test_an_earlier_ranking_does_not_pass_for_the_new_one(model, cli, saved, tmp_path):
    cases = saved(WORLD.table[:5].assign(recommended_action="i1", recommended_2="i2"), "cases.parquet")
    assert cli("predict", model, cases, "--out", tmp_path / "again.csv").status == 0
    assert list(pd.read_csv(tmp_path / "again.csv").filter(regex="^recommended")) == ["recommended_action"]
