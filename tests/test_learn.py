import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.tree import DecisionTreeRegressor

import logged_bandits as lb
from logged_bandits.datasets.clinic import clinic
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.logs.folds import assign_folds, set_aside
from tests.tables import codes, log_of, noisy_t, table_t

BEST = np.where(table_t().x, "B", "A")


@pytest.mark.parametrize("method", ["auto", *LEARNERS])
def test_every_method_learns_the_planted_rule_and_survives_saving(method, tmp_path):
    # A forward test fits nine times, so one network stands for all in it.
    refit = method not in ("network", "norm-poem", "deep-treat", "dacpol")
    result = lb.learn_policy(log_of(table_t()), method=method, effort="quick", refit=refit)
    assert (result.verdict, result.value.value) == ("better", approx(1, abs=0.03))
    assert result.gain.value == approx(result.value.value - result.current_practice.value)
    assert result.gain_over_best_action.low > 0.3
    result.save(tmp_path)
    policy = lb.load(tmp_path / "model.zip")
    assert policy.predict(table_t()[["z", "x"]]).tolist() == BEST.tolist()
    assert [policy.predict(table_t()[row : row + 1])[0] for row in range(8)] == BEST[:8].tolist()
    np.testing.assert_array_equal(policy.probabilities(table_t()), BEST[:, None] == np.array(["A", "B"]))


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_minimizes_and_respects_availability(name):
    table = table_t().assign(ok_A=lambda t: (t.action == "A") | (t.z > 0))
    learner = clone(LEARNERS[name](effort="quick", seed=1))
    chosen = learner.fit(log_of(table, minimize=True, available_prefix="ok_")).predict(table)
    assert chosen.tolist() == np.where(table.ok_A & (table.x == 1), "A", "B").tolist()
    assert learner.set_params(seed=2).get_params()["seed"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", *LEARNERS])
def test_every_method_takes_a_log_without_features(method):
    table = table_t().assign(y=lambda t: 1 * ((t.action == "B") | (t.z == 0)))[["action", "y"]]
    result = lb.learn_policy(log_of(table, propensity=None), method=method, effort="quick", refit=False)
    assert (result.verdict, result.action_shares) == ("better", {"A": 0, "B": 1})
    assert result.policy.predict(table[:2]).tolist() == ["B", "B"]


@pytest.mark.slow
@pytest.mark.parametrize("effort", ["quick", "normal"])
def test_when_nothing_beats_one_action_the_policy_is_that_action(effort):
    rng = np.random.default_rng(0)
    x, action = rng.normal(size=(1500, 4)), rng.integers(3, size=1500)
    result = lb.learn_policy(lb.Log.from_arrays(x, action, rng.normal(x[:, 0] + 0.5 * (action == 2))), effort=effort)
    assert (result.method, result.best_action, result.verdict) == ("constant", "2", "better")
    assert result.gain_over_best_action == lb.Estimate(0, 0, 0, 0)
    with pytest.warns(UserWarning, match="unlike the log"):
        assert result.policy.predict(3 * x).tolist() == [2] * 1500


@pytest.mark.parametrize(
    ("models", "note"), [({}, "tried at thorough effort"), ({"outcome_model": DummyRegressor()}, None)]
)
def test_at_normal_effort_other_methods_are_tried_only_against_a_users_model(models, note):
    result = lb.learn_policy(log_of(table_t()), refit=False, **models)
    assert {one.method: one.note for one in result.candidates}["linear"] == note
    assert result.method == ("outcome" if note else "linear")
    assert result.policy.predict(table_t()).tolist() == BEST.tolist()


@pytest.mark.slow
def test_a_small_log_keeps_tailoring_that_it_is_too_noisy_to_show():
    """Each of six actions is best for a sixth of the cases, so one action for all would gain nothing."""
    gains = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        angle, action = rng.uniform(0, 2 * np.pi, 500), rng.integers(6, size=500)
        x = np.column_stack([np.cos(angle), np.sin(angle)])
        truth = 0.25 * np.cos(angle[:, None] - np.arange(6) * np.pi / 3)
        log = lb.Log.from_arrays(x, action, rng.normal(truth[np.arange(500), action]), np.full(500, 1 / 6))
        policies = (lb.learn_policy(log, method=one, effort="quick", refit=False).policy for one in ("auto", "outcome"))
        gains.append([np.sum(policy.probabilities(x) * truth, axis=1).mean() for policy in policies])
    auto, outcome = np.mean(gains, axis=0)
    assert auto > 0.9 * outcome > 0.02


def test_held_out_outcomes_do_not_touch_the_tested_policy():
    table = noisy_t()
    held_out = set_aside(log_of(table).sample, 0.3, seed=0, purpose="holdout")
    spoilt = table.assign(y=np.where(held_out, -table.y, table.y))
    honest, other = (lb.learn_policy(log_of(rows, propensity=None), refit=False) for rows in (table, spoilt))
    assert honest.candidates == other.candidates
    np.testing.assert_array_equal(
        honest.policy.rule.scorer.predict(np.eye(2)), other.policy.rule.scorer.predict(np.eye(2))
    )
    assert other.value.value < 0 < honest.value.value
    assert (other.verdict, other.refit) == ("not_shown", False)


def test_time_holds_out_the_latest_rows():
    table = table_t().assign(day=pd.date_range("2024-01-01", periods=400)[::-1])
    table.loc[:119, "y"] = 1 - table.y[:120]  # The rule stops working in the latest 30%.
    result = lb.learn_policy(log_of(table, time="day"), method="outcome", refit=False)
    assert (result.holdout_rows, result.features) == (120, ["x", "z"])
    assert result.value.value < 0.1


def test_splits_keep_clusters_whole_and_stratify():
    sample = log_of(table_t().assign(person=np.arange(400) // 4), cluster="person").sample
    fold = assign_folds(sample, 5, seed=0, purpose="test")
    assert (fold.reshape(-1, 4) == fold[::4, None]).all()
    plain = log_of(table_t()).sample
    assert np.bincount(plain.action[set_aside(plain, 0.3, seed=3, purpose="test")]).tolist() == [60, 60]


@pytest.mark.slow
def test_the_thread_count_changes_nothing_but_the_seed_does():
    log = lb.read_log(clinic(1200)[0], action="treatment", outcome="recovered")
    one, four, other = (lb.learn_policy(log, threads=n, seed=seed).to_dict() for n, seed in [(1, 0), (4, 0), (4, 1)])
    assert one == four
    assert one["value"] != other["value"]


def test_a_rare_action_is_never_recommended():
    lucky = pd.DataFrame([{"x": 0, "z": 0, "action": "C", "p": 0.01, "y": 50}] * 3)
    result = lb.learn_policy(log_of(pd.concat([noisy_t(), lucky])), effort="quick")
    assert result.action_shares["C"] == 0
    assert "rare_action" in codes(result)


def test_new_cases_with_gaps_and_unseen_levels():
    table = table_t().assign(x=lambda t: np.where(t.x, "south", "north"), z=lambda t: t.z.where(t.index % 5 > 0))
    result = lb.learn_policy(log_of(table), effort="quick")
    assert result.rows == 400
    with pytest.warns(UserWarning, match="Column 'X': 'west'.* treated as 'north'"):
        chosen = result.policy.predict(pd.DataFrame({"X": ["SOUTH ", "west"], "z": [None, None]}))
    assert chosen.tolist() == ["B", "A"]
    with pytest.warns(UserWarning, match="'x' has empty cells.*1 row"):
        result.policy.predict({"x": [""], "z": [1]})
    with pytest.raises(lb.InputError, match="lacks 'x'"):
        result.policy.predict(table[["z"]])


def test_a_policy_cannot_mark_its_own_homework():
    def verdict(policy, table, **options):
        result = lb.evaluate(log_of(table, **options), {"learned": policy}, estimator="snips")
        assert ("training_overlap" in codes(result)) == (result.policies[0].verdict is None)
        return result.policies[0].verdict

    policy = lb.learn_policy(log_of(noisy_t()), method="outcome", effort="quick").policy
    assert verdict(policy, noisy_t(seed=1)) == "better"
    assert verdict(policy, noisy_t()) is None
    assert verdict(policy, pd.concat([noisy_t(seed=1), noisy_t().sample(20, random_state=0)])) is None


def test_chance_repeats_in_a_discrete_log_are_not_overlap():
    def draw(seed):
        rng = np.random.default_rng(seed)
        x, action = rng.integers(2, size=(2, 1000))
        y = 1 * (rng.random(1000) < 0.3 + 0.4 * (x == action))
        return pd.DataFrame({"x": x, "z": rng.poisson(30, 1000), "action": action, "p": 0.5, "y": y})

    policy = lb.learn_policy(log_of(draw(0)), method="outcome", effort="quick").policy
    logs = [draw(0).sample(frac=1, random_state=0), draw(0)[300:500], *map(draw, range(1, 9))]
    verdicts = [lb.evaluate(log_of(table), {"p": policy}, estimator="ips").policies[0].verdict for table in logs]
    assert verdicts == [None, None] + ["better"] * 8


def test_a_policy_on_a_users_model_works_and_only_the_model_is_not_saved(tmp_path):
    options = {"outcome_model": DecisionTreeRegressor(max_depth=1)}
    result = lb.learn_policy(log_of(table_t()), method="outcome", **options)
    assert result.policy.predict(table_t()).tolist() == BEST.tolist()
    with pytest.warns(UserWarning, match="DecisionTreeRegressor"):
        result.save(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "result.json"]
    lb.learn_policy(log_of(table_t()), method=lb.LinearPolicy(penalty=1), **options).save(tmp_path)
    assert lb.load(tmp_path).method == "linear"


def test_users_text_stays_text_in_a_notebook_and_a_terminal():
    table = table_t().replace({"action": {"A": "<script>", "B": "\x1b[31m"}})
    result = lb.learn_policy(log_of(table), effort="quick")
    assert "&lt;script&gt;" in result._repr_html_()
    assert "\x1b" not in repr(result)


def test_an_unrefitted_policy_recognises_its_discrete_log():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(600, 3)), columns=["x", "action", "y"]).assign(p=0.5)
    policy = lb.learn_policy(log_of(table), method="outcome", refit=False, effort="quick").policy
    for rows in (table, table[100:300], table[::-1]):
        assert lb.evaluate(log_of(rows), {"p": policy}, estimator="ips").policies[0].verdict is None
