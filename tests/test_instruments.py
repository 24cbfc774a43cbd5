"""`--instrument`: the offer's effect, the compliers, the bounds, and whom to offer it."""

from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
import scipy
from pytest import approx  # noqa: PT013

import logged_bandits as lb
from benchmarks.cohort_designs import ENCOURAGEMENTS, OFFERS
from logged_bandits.instruments.ratio import per_uptake
from tests.tables import codes, message

pytestmark = pytest.mark.usefixtures("shared_fits")


def counted(counts):
    """From the numbers of cases by the digits of (offer, took, y)."""
    return pd.DataFrame(
        [map(int, key) for key, rows in counts.items() for _ in range(rows)], columns=["offer", "took", "y"]
    )


def effects(table, options=(), **more):
    return lb.estimate_effects(lb.read_log(table, **OFFERS | dict(options)), effort="quick", **more)


def people(name="A strong instrument", cases=3000):
    return ENCOURAGEMENTS[name].people(0, 0.5, cases)


def seen(table):
    return table.filter(regex="^(?!true_)")


def is_near(estimate, truth):
    return abs(estimate.value - truth) < 3 * estimate.std_error


def by_linear_programme(table):
    """Balke and Pearl's, over what each kind of person takes under each offer, and how each treatment ends."""
    kinds = np.array(list(np.ndindex(2, 2, 2, 2)))
    kinds = kinds[kinds[:, 0] <= kinds[:, 1]]
    cells = list(np.ndindex(2, 2, 2))
    shows = [(kinds[:, offer] == took) & (kinds[:, 2 + took] == y) for offer, took, y in cells]
    shares = [table[table.offer == offer].eval(f"took == {took} and y == {y}").mean() for offer, took, y in cells]
    return [
        sign * scipy.optimize.linprog(sign * (kinds[:, 3] - kinds[:, 2]), A_eq=shows, b_eq=shares).fun
        for sign in (1, -1)
    ]


CHOLESTYRAMINE = {"000": 158, "001": 14, "100": 52, "101": 12, "110": 23, "111": 78}
BOTH_WAYS = {"000": 300, "001": 100, "010": 40, "011": 60, "100": 90, "101": 60, "110": 150, "111": 300}


def test_the_programme_gives_the_published_bounds():
    assert by_linear_programme(counted(CHOLESTYRAMINE)) == approx([0.3913319, 0.7792107])


@pytest.mark.parametrize("counts", [CHOLESTYRAMINE, BOTH_WAYS])
@pytest.mark.parametrize("reference", [0, 1])
def test_without_features_the_figures_are_wald_s_and_balke_and_pearl_s(counts, reference):
    table = counted(counts)
    result = effects(table.assign(took=np.take(["no", "yes"], table.took)), reference=reference)
    label, change = str(1 - reference), table.groupby("offer").mean().diff().iloc[1] * (1 - 2 * reference)
    found = [one[label].value for one in (result.offer_effects, result.uptake, result.complier_effects)]
    assert found == approx([change.y, change.took, change.y / change.took], abs=0.003)
    bounds = result.effect_bounds[label]
    assert [bounds.lower, bounds.upper] == approx(by_linear_programme(table), abs=0.003)
    assert bounds.low < bounds.lower < bounds.upper < bounds.high


def test_the_interval_holds_the_ratios_that_the_log_does_not_reject():
    found = per_uptake(lb.Estimate.around(0.3, 0.1), lb.Estimate.around(0.4, 0.1), 0.5)
    ratios = np.linspace(-2, 4, 600_001)
    kept = ratios[np.abs(0.3 - 0.4 * ratios) <= 1.959964 * 0.1 * np.sqrt(1 - ratios + ratios**2)]
    assert (found.value, found.low, found.high) == approx((0.75, kept[0], kept[-1]), abs=1e-4)


def test_the_compliers_effect_and_traits_are_found_where_the_offer_is_random_only_given_a_feature(tmp_path):
    name = "Random only given a feature"
    table, everyone = people(name, 5000), people(name, 500_000)
    compliers = everyone[everyone.true_complier]
    result = effects(seen(table))
    assert is_near(result.complier_effects["1"], compliers.true_gain.mean())
    assert is_near(result.uptake["1"], everyone.true_complier.mean())
    assert not is_near(effects(seen(table), {"features": "idle"}).complier_effects["1"], compliers.true_gain.mean())
    assert all(is_near(one.compliers, compliers[one.feature].mean()) for one in result.compliers["1"].traits)
    assert result.compliers["1"].always_treated == approx(
        1 - result.uptake["1"].value - result.compliers["1"].never_treated
    )
    result.save(tmp_path)
    page = " ".join((tmp_path / "report.html").read_text().split())
    assert all(words in page for words in ("Who complies", "Anderson and Rubin", "Had took = 1 under offer = 0"))
    assert str(lb.load_result(tmp_path)) == str(result)


def test_where_all_comply_the_answer_is_the_plain_one():
    table = seen(people(cases=600)).assign(took=lambda rows: rows.offer)
    plain = lb.estimate_effects(
        lb.read_log(table.drop(columns="took"), action="offer", outcome="y"), method="s", effort="quick"
    )
    result = effects(table)
    assert result.offer_effects == plain.average_effects
    assert astuple(result.complier_effects["1"]) == approx(astuple(plain.average_effects["1"]), abs=0.01)


def two_groups(rows=3000):
    """Where `keen` is 1, nine in ten take the offer, and gain 1. Elsewhere three in ten do, and gain 3."""
    rng = np.random.default_rng(0)
    offer, keen = rng.integers(2, size=(2, rows))
    took = offer * (rng.random(rows) < 0.3 + 0.6 * keen)
    columns = {"offer": np.take(["none", "sent"], offer), "keen": keen, "took": took}
    return pd.DataFrame(columns | {"y": rng.normal(took * (3 - 2 * keen), 0.5)})


def test_each_group_has_its_own_compliers_in_memory_and_streamed(saved, either_way):
    result = effects(saved(two_groups()), {"propensity": 0.5}, by="keen", sample_rows=1500)
    for group, uptake, effect in zip(result.effects_by, (0.3, 0.9), (3, 1), strict=True):
        assert is_near(group.uptake["sent"], uptake)
        assert is_near(group.effects["sent"], effect)
    assert (result.by_p_value < 1e-6, sum(group.rows for group in result.effects_by)) == (True, 3000)
    assert is_near(result.complier_effects["sent"], 1.5)
    assert is_near(result.compliers["sent"].traits[0].compliers, 0.75)


@pytest.mark.parametrize(
    ("options", "shares", "spending"),
    [
        ({"cost": {1: 2}, "outcome_worth": 1}, (1, 0), 0.3),
        ({"cost": {1: 1}, "budget": 0.15}, (1, 0), 0.15),
        ({"cost": {1: 0.1, "sent": 2}, "outcome_worth": 1}, (0, 0), 0),
    ],
)
def test_a_cost_falls_on_those_who_take_it_up(options, shares, spending):
    """An offer gains 0.9 in either group, but is taken up, and paid for, three times as often by the keen."""
    result = lb.learn_policy(
        lb.read_log(two_groups(), **OFFERS, propensity=0.5), effort="quick", holdout=0.5, **options
    )
    chosen = result.policy.probabilities(pd.DataFrame({"keen": [0, 1]}))
    assert np.asarray(chosen)[:, 1] == approx(shares, abs=0.15)
    assert result.spending.per_case.value == approx(spending, abs=0.04)
    if "budget" not in options:
        assert result.policy.decide({"keen": 0}, explore=0.1, unit=1).probability < 1


@pytest.mark.parametrize("also_blank", [False, True])
def test_outcomes_that_the_untreated_lose_more_often_are_adjusted_for(also_blank):
    """The treatment does nothing, and those who refuse it fare worse."""
    rng = np.random.default_rng(0)
    offer, refuses = rng.random((2, 8000)) < 0.5
    took, y = 1.0 * (offer & ~refuses), rng.normal(-1.0 * refuses, 0.5)
    table = pd.DataFrame({"offer": 1 * offer, "took": took, "y": np.where(rng.random(8000) < 0.5 + took, y, np.nan)})
    table.loc[table.index[: 1000 * also_blank], ["took", "y"]] = np.nan
    result = effects(table)
    assert is_near(result.complier_effects["1"], 0)
    assert is_near(result.uptake["1"], 0.5)
    assert result.complier_effects["1"].high < 0.15


def test_a_treatment_that_is_recorded_less_for_those_who_fared_well_is_adjusted_for():
    table = two_groups()
    result = effects(table.assign(took=table.took.mask((table.y > 0.5) & (table.index % 2 > 0))))
    assert is_near(result.uptake["sent"], 0.6)


@pytest.mark.parametrize("labels", [("nonparticipant", "enrolled"), ("declined", "attended"), ("placebo", "drug")])
def test_the_label_of_going_without_is_known(labels):
    table = two_groups(300)
    facts = effects(table.assign(took=np.take(labels, table.took))).instrument
    assert (facts.untreated, facts.treated) == labels


def test_a_copy_of_what_was_received_is_left_out_and_named():
    table = two_groups(600)
    log = lb.read_log(table.assign(sessions=3 * table.took), **OFFERS)
    assert (list(log.features), "reveals 'took'" in message(log, "action_leak")) == (["keen"], True)


def test_a_weak_instrument_gives_no_effect_on_compliers():
    result = effects(seen(people("A weak instrument", 600)))
    assert (result.complier_effects["1"], result.compliers["1"]) == (lb.Estimate(None, None, None, None), None)
    assert ("weak_instrument" in codes(result), result.offer_effects["1"].low is not None) == (True, True)
    assert "cannot tell" in str(result)


def with_defiers():
    table = two_groups().assign(took=lambda rows: 1 * ((rows.offer == "sent") == (rows.index % 4 > 0)))
    return table.assign(keen=1 * (table.index % 4 > 0))


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (counted({"000": 450, "001": 50, "100": 50, "101": 250, "110": 100, "111": 100}), "more than its uptake"),
        (with_defiers(), "lowers that of others"),
    ],
)
def test_a_contradicted_instrument_gives_no_verdict(table, words):
    result = effects(table)
    assert words in message(result, "instrument_contradicted")
    assert "contradicts" in result.no_verdict_reason
    assert [one.value for one in result.complier_effects.values()] == list(result.effect_bounds.values()) == [None]


def test_a_treatment_that_is_blank_for_the_controls_gives_no_verdict():
    table = two_groups(600)
    result = effects(table.assign(took=table.took.where(table.offer == "sent")))
    assert "write it so" in message(result, "uptake_unknown")
    assert result.complier_effects["sent"].value is None


@pytest.mark.parametrize(
    ("changes", "options", "words"),
    [
        ({"offer": "sent"}, {}, "'sent' in every row.*without the offer"),
        ({"took": 0}, {}, "some took the treatment, and some not"),
        ({"took": np.arange(300) % 3}, {}, "Write it as treated or not"),
        ({}, {"action": "offer"}, "both --instrument and --action"),
    ],
)
def test_what_cannot_be_an_instrument_is_refused(changes, options, words):
    with pytest.raises(lb.InputError, match=words):
        effects(two_groups(300).assign(**changes), options)


def test_a_trial_with_a_column_like_the_treatment_received_is_told_of_the_option():
    def diagnosed(table):
        return lb.diagnose(lb.read_log(table, action="offer", outcome="y", randomised=True), effort="quick")

    table = two_groups(600)
    assert "--instrument 'offer' --action 'took'" in message(diagnosed(table), "looks_like_uptake")
    assert "looks_like_uptake" not in codes(diagnosed(table.drop(columns="took")))
    observed = table.rename(columns={"took": "readmitted", "offer": "arm"})
    assert "looks_like_uptake" not in codes(
        lb.diagnose(lb.read_log(observed, action="arm", outcome="y"), effort="quick")
    )


@pytest.mark.slow
def test_the_pension_plans_effect_is_the_published_one(real_data):
    roles = {"instrument": "e401", "action": "p401", "outcome": "net_tfa"}
    log = lb.read_log(
        real_data / "instruments/pension_401k.parquet", **roles, features="age,inc,educ,fsize,marr,twoearn,db,pira,hown"
    )
    assert lb.estimate_effects(log, effort="quick").complier_effects["1"].value == approx(11_884, abs=1610 / 2)
