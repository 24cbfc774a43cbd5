import numpy as np
import pandas as pd
import pytest

from tests.tables import codes, log_of, message, noisy_t, table_t

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "values", "code"),
    [
        ("user_id", 100_000 + np.arange(400), "id_column"),
        ("n", RNG.permutation(400), "id_column"),
        ("customerId", RNG.integers(10**9, size=400), "id_column"),
        ("paid", 20 * table_t().y, "outcome_leak"),
        ("paid", table_t().y * RNG.uniform(1, 50, 400), "outcome_leak"),
        ("paid", np.where(table_t().y, RNG.uniform(1, 50, 400), np.nan), "outcome_leak"),
        ("status", np.where(table_t().y, "won", RNG.choice(["lost", "gone"], 400)), "outcome_leak"),
        ("sent", 1 * (table_t().action == "B"), "action_leak"),
    ],
)
def test_ids_and_leaks_are_left_out_unless_named_in_full(name, values, code):
    table = table_t().assign(**{name: values})
    log = log_of(table)
    assert (log.features, codes(log)) == (["x", "z"], [code])
    assert repr(name) in message(log, code)
    assert log_of(table, features="*").features == ["x", "z"]
    assert log_of(table, features=["x", name]).features == ["x", name]


def test_text_that_never_repeats_is_left_out():
    log = log_of(table_t().assign(ref=[f"r{value:x}" for value in RNG.integers(2**40, size=400)]))
    assert (log.features, codes(log)) == (["x", "z"], ["id_column"])


def test_a_continuous_outcome_leaks_through_any_increasing_function_but_a_good_baseline_stays():
    table = noisy_t().assign(bill=lambda t: np.exp(t.y), baseline=lambda t: t.y + RNG.normal(0, 0.15, 400))
    log = log_of(table)
    assert (log.features, codes(log)) == (["x", "z", "baseline"], ["outcome_leak", "strong_predictor"])


def test_a_column_that_determines_the_action_is_kept_unless_propensities_prove_it_a_copy():
    table = table_t().assign(sent=lambda t: 1 * (t.action == "B"))
    for log in (log_of(table, propensity=None), log_of(table.assign(p=1))):
        assert "sent" in log.features
        assert "--ignore" in message(log, "determines_action")


def test_a_coarser_copy_of_the_action_is_a_leak_too():
    table = pd.DataFrame({"action": np.arange(400) % 4, "y": RNG.random(400), "p": 0.25})
    assert codes(log_of(table.assign(treated=table.action > 0))) == ["action_leak"]


@pytest.mark.parametrize("repeats", [10, 100])
def test_repeated_people_are_pointed_out_and_their_features_are_no_leak(repeats):
    people = table_t().assign(user_id=100_000 + np.arange(400), height=RNG.normal(170, 9, 400))
    table = people.loc[people.index.repeat(repeats)]
    log = log_of(table)
    assert log.features == ["x", "z", "height"]
    assert "--cluster 'user_id'" in message(log, "repeated_id")
    assert codes(log_of(table, cluster="user_id")) == []


def test_a_site_number_is_a_category():
    log = log_of(table_t().assign(site_id=RNG.integers(1, 9, 400)))
    assert [feature.kind for feature in log.encoder.features if feature.name == "site_id"] == ["category"]


@pytest.mark.parametrize("rows", [40, 300, 5000])
@pytest.mark.parametrize("rate", [0.02, 0.5])
def test_clean_logs_raise_no_alarm(rows, rate):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame({f"f{j}": rng.normal(size=rows) for j in range(5)}).assign(
            income=rng.integers(10**4, 10**7, rows),
            flag=rng.random(rows) < 0.1,
            region=rng.choice(list("nsew"), rows),
            action=np.arange(rows) % 2,
            y=np.r_[1, rng.random(rows - 1) < rate],
            p=0.5,
        )
        assert codes(log_of(table)) == []
