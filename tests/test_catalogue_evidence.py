"""Evidence on a catalogue, against the dense log's and against known truth."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy.special import expit, softmax

import logged_bandits as lb
from tests.shops import QUICK, ROLES, codes, shop

WORLD = shop()


def covers(estimate, truth):
    return estimate.low <= truth <= estimate.high


def test_with_every_item_on_offer_a_catalogue_gives_the_dense_answer():
    world = shop(1500, 6, 6)
    rng = np.random.default_rng(0)
    predictions = rng.normal(size=(1500, 6))
    policies = {"soft": softmax(2 * predictions, axis=1), "best": world.best, "one": lb.Always("i2")}
    one_hot = pd.get_dummies(world.items.item).assign(item=world.items.item)
    options = {"estimator": ["dr", "ips", "snips", "sndr", "switch"], "outcome_predictions": predictions, **QUICK}
    for against in (None, "i1"):
        dense, by_item = (
            lb.evaluate(world.log(candidates=None, items=items, features="x*"), policies, against=against, **options)
            for items in (None, one_hot)
        )
        for one, other in zip(dense.policies, by_item.policies, strict=True):
            for mine, theirs in [
                (one.gain, other.gain),
                *zip(one.estimators.values(), other.estimators.values(), strict=True),
            ]:
                assert (mine.value, mine.low, mine.high) == pytest.approx((theirs.value, theirs.low, theirs.high))
            assert one.action_shares == pytest.approx(other.action_shares)


@pytest.mark.parametrize("propensity", ["p", None])
def test_intervals_cover_and_claim_no_gain_where_no_item_matters(propensity):
    """The plain average would: the logger gives items with a high `v0` to the cases that do well anyway."""
    errors = []
    for seed in range(12):
        world = shop(1200, 60, seed=seed, effect=0)
        highest = world.offered[np.arange(1200), world.items.v0.to_numpy()[world.offered].argmax(axis=1)]
        log = world.log(propensity=propensity, features="x*")
        gain = lb.evaluate(log, {"high": world.items.item.to_numpy()[highest]}, **QUICK).policies[0].gain
        errors.append(gain.value / gain.std_error)
    assert abs(np.mean(errors)) < 3.5 / np.sqrt(12)
    assert 0.4 < np.std(errors) < 1.7


def test_estimated_propensities_are_near_the_true_ones():
    scores = lb.diagnose(WORLD.log(propensity=None, features="x*"), **QUICK).scores()
    assert np.corrcoef(scores.propensity, WORLD.table.p)[0, 1] > 0.9
    assert scores.weight.mean() == pytest.approx(5, rel=0.1)


def test_a_logger_that_knew_the_items_leaves_little_bias():
    """With three rows an item, both models shrink its quality, which would leave several standard errors of it."""
    rng = np.random.default_rng(0)
    quality = rng.normal(size=1000)
    offered = rng.random((3000, 1000)).argsort(axis=1)[:, :5]
    rows = np.arange(3000)
    shown = offered[rows, (quality[offered] + rng.gumbel(size=offered.shape)).argmax(axis=1)]
    best = offered[rows, quality[offered].argmax(axis=1)]
    table = pd.DataFrame({"item": shown, "offered": list(offered), "y": rng.normal(quality[shown] + 2, 0.5)})
    log = lb.read_log(table, **{**ROLES, "propensity": None}, items=True)
    truth = quality[best].mean() + 2
    value = lb.evaluate(log, {"best": best}, **QUICK).policies[0].value
    assert value.value == approx(truth, abs=2 * value.std_error)
    assert covers(value, truth)
    assert lb.evaluate(log, {"best": best}, estimator="ips", **QUICK).policies[0].verdict is None


def test_a_large_catalogues_logit_is_summed_over_a_part_of_it_with_little_error():
    from logged_bandits.catalogues.nuisances import fit_item_nuisances
    from logged_bandits.catalogues.pair_scorer import scores_at
    from logged_bandits.nuisance.models import NuisanceModels

    log = shop(1500, 6000, 50).log(propensity=None, candidates=None, features="x*")
    estimates = fit_item_nuisances(log, NuisanceModels("quick"))[0].items
    rows = np.flatnonzero(estimates.fold == 0)[:20]
    logits = scores_at(
        estimates.models.choice[0], estimates.x[rows], log.space.catalogue.x, np.tile(np.arange(6000), (20, 1))
    )
    np.testing.assert_allclose(estimates.log_total[rows], np.log(np.exp(logits).sum(axis=1)), atol=0.05)


@pytest.mark.parametrize("candidates", ["offered", None])
def test_an_item_that_the_log_never_shows_gets_the_worst_case(candidates):
    world = shop(2000, 30, 20, on_sale=20)
    found = lb.evaluate(world.log(candidates=candidates, features="x*"), {"new": lb.Always("i25")}, **QUICK)
    policy = found.policies[0]
    assert (policy.verdict, policy.unsupported_share, policy.new_item_share) == ("unsupported", 1, 1)
    assert policy.value.low <= world.table.y.min()
    assert ("candidates_not_logged" in codes(found)) == (candidates is None)


def test_items_that_chance_left_out_of_a_sparse_log_keep_their_support():
    world = shop(2000, 3000)
    policy = lb.evaluate(world.log(), {"best": world.best}, **QUICK).policies[0]
    assert policy.new_item_share > 0.3
    assert (policy.verdict, policy.unsupported_share) == ("better", 0)
    assert covers(policy.gain, world.gain(world.best))


def test_a_black_box_gets_the_weighting_estimates_of_the_policy_behind_it():
    table = WORLD.table.assign(q=1.0 * (WORLD.table.item == WORLD.best))
    log = lb.read_log(table, **ROLES, items=WORLD.items)
    found = lb.evaluate(log, {"box": lb.PolicyProbability("q"), "open": WORLD.best}, **QUICK)
    box, whole = found.policies
    assert (found.estimator, found.features, box.action_shares) == ("snips", ["x0", "x1"], {})
    assert (box.value.value, box.value.low) == pytest.approx((whole.value.value, whole.value.low))
    assert box.verdict == "better"


@pytest.mark.parametrize("size", [5, 3000])
def test_a_black_box_needs_no_items_however_many_actions_there_are(size, cli, saved, either_way):
    world = shop(3000, size)
    table = world.table.drop(columns="offered").assign(q=1.0 * (world.table.item == world.best))
    words = "--action item --outcome y --propensity p --policy-probability q --estimator ips --json"
    (policy,) = cli("evaluate", saved(table), *words.split()).json["policies"]
    assert policy["value"]["value"] == pytest.approx(np.mean(table.q / table.p * table.y))
    assert (policy["verdict"], policy["unsupported_share"]) == ("better", 0)


def test_marginal_weights_give_an_estimate_where_few_rows_follow_the_policy_and_no_verdict():
    world = shop(2500, 500, 500)
    log = world.log(candidates=None, features="x*")
    first, second = (
        lb.evaluate(log, {"best": world.best}, estimator=names, **QUICK).policies[0]
        for names in (["marginal", "ips"], ["ips", "marginal"])
    )
    assert first.estimators == second.estimators
    assert first.verdict is None
    assert "the marginal estimator" in first.no_verdict_reason
    errors = [abs(one.value.value - world.value(world.best)) for one in (first, second)]
    assert errors[0] < min(errors[1], 0.2 * world.gain(world.best))
    assert first.effective_rows > 20 * second.effective_rows


def test_the_propensity_of_a_whole_list_is_no_items_own():
    log = lb.read_log(WORLD.table.assign(p=WORLD.table.p / 3), **ROLES, items=WORLD.items)
    found = lb.diagnose(log, **QUICK)
    assert "propensities disagree" in found.no_verdict_reason
    assert not codes(lb.diagnose(WORLD.log(), **QUICK))


def test_uniform_propensities_for_a_logger_with_favourites_are_caught():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"item": rng.choice(300, 4000, p=softmax(rng.normal(size=300))), "y": rng.random(4000)})
    log = lb.read_log(table, action="item", outcome="y", propensity=1 / 300, items=pd.DataFrame({"item": range(300)}))
    assert "propensities disagree" in lb.diagnose(log, **QUICK).no_verdict_reason


@pytest.mark.parametrize(
    "summary",
    [
        np.mean,
        np.sum,
        lambda clicks: "hot" if clicks.mean() > 0.25 else "cold",
        lambda clicks: ["sale", "bestseller"] if clicks.mean() > 0.25 else ["sale"],
        lambda clicks: "2024-05-01" if clicks.any() else None,
    ],
    ids=["rate", "count", "label", "tag", "date"],
)
def test_an_items_feature_from_this_very_log_withholds_the_verdict(summary):
    world = shop(3000, 500, effect=0)
    table = world.table.assign(y=1 * (world.table.y > 1))
    of_items = {item: summary(clicks) for item, clicks in table.groupby("item").y}
    items = world.items.assign(leak=[of_items.get(item) for item in world.items.item])
    found = lb.learn_policy(lb.read_log(table, **ROLES, items=items, features="*,leak"), **QUICK)
    assert found.verdict is None
    assert "item_feature_leak" in codes(found)


def test_an_items_true_rate_is_no_leak():
    world = shop(3000, 500)
    rng = np.random.default_rng(1)
    items = world.items.assign(rate=expit(rng.normal(-3, 1.5, 500)))
    table = world.table.assign(y=1 * (rng.random(3000) < world.table.item.map(items.set_index("item").rate)))
    assert lb.learn_policy(lb.read_log(table, **ROLES, items=items), **QUICK).verdict == "better"


def test_users_whom_the_logger_knew_better_than_the_features_withhold_the_verdict():
    table = WORLD.table.assign(user_id=WORLD.table.x0.rank().astype(int) // 6)
    roles = {**ROLES, "propensity": None, "items": WORLD.items, "cluster": "user_id"}
    hidden, known = (lb.diagnose(lb.read_log(table, **roles, features=names), **QUICK) for names in ("x1", "x*"))
    assert "items_follow_groups" in codes(hidden)
    assert known.no_verdict_reason is None


def test_outcomes_that_are_missing_for_some_items_are_adjusted_for():
    rng = np.random.default_rng(0)
    v0 = WORLD.table.item.map(WORLD.items.set_index("item").v0)
    table = WORLD.table.assign(y=WORLD.table.y.mask(rng.random(3000) < 0.7 * expit(2 * v0)))
    found = lb.learn_policy(lb.read_log(table, **ROLES, items=WORLD.items), **QUICK)
    assert table.y.mean() < found.current_practice.low
    assert covers(found.current_practice, WORLD.table.y.mean())
    assert "Rows without an outcome were adjusted for" in str(found)


def test_a_loggers_hidden_shortlist_is_not_extrapolated_beyond():
    """It draws among a case's 25 best items of 50. The others look as good to the model, and never get a click."""
    rng = np.random.default_rng(0)
    items = pd.DataFrame({"item": range(50), "v": np.linspace(-1, 1, 50)})
    covered = []
    for _ in range(10):
        shortlists = rng.random((2000, 50)).argsort(axis=1)[:, :25]
        table = pd.DataFrame({"x": rng.normal(size=2000), "item": shortlists[:, 0]})
        table["y"] = 1 * (rng.random(2000) < 0.45 + 0.4 * items.v[table.item].to_numpy())
        log = lb.read_log(table, action="item", outcome="y", propensity=1 / 25, items=items)
        found = lb.evaluate(log, {"last": lb.Always(49)}, **QUICK)
        assert found.policies[0].value.low > 0.05
        assert "hidden_shortlist" in codes(found)
        against = lb.evaluate(log, {"last": lb.Always(49)}, against=0, **QUICK).policies[0]
        covered.append([covers(found.policies[0].value, 0.85 / 2), covers(against.gain, (0.85 - 0.05) / 2)])
    assert np.mean(covered, axis=0).min() >= 0.9


@pytest.mark.parametrize("sways_outcome", [0, 1])
def test_an_order_of_the_candidates_that_knows_the_outcome_withholds_the_verdict(sways_outcome):
    rng = np.random.default_rng(0)
    place = rng.choice(5, 3000, p=[0.6, 0.2, 0.1, 0.05, 0.05])
    table = WORLD.table.assign(item=[ids[at] for ids, at in zip(WORLD.table.offered, place, strict=True)])
    table["y"] = rng.normal(-0.3 * sways_outcome * place)
    found = lb.diagnose(lb.read_log(table, **ROLES | {"propensity": None}, features="x*", items=WORLD.items), **QUICK)
    assert (found.no_verdict_reason is not None) == ("order_of_candidates" in codes(found)) == sways_outcome


def test_one_item_in_every_slot_is_pointed_out():
    table = pd.concat(
        [WORLD.table.assign(place=1), shop(seed=1).table.assign(place=2, x0=WORLD.table.x0, x1=WORLD.table.x1)]
    )
    log = lb.read_log(table, **ROLES, items=WORLD.items, slot="place")
    for second, repeats in ((WORLD.best, True), (shop(seed=1).best, False)):
        found = lb.evaluate(log, {"rule": np.r_[WORLD.best, second]}, estimator="ips", **QUICK)
        assert ("repeats_in_slots" in codes(found)) == repeats
    others = lb.read_log(
        table.assign(user=np.arange(len(table))), **ROLES, items=WORLD.items, slot="place", cluster="user"
    )
    found = lb.evaluate(others, {"rule": np.r_[WORLD.best, WORLD.best]}, estimator="ips", **QUICK)
    assert "repeats_in_slots" not in codes(found)
