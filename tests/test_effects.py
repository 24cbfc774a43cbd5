import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import logged_bandits as lb
from benchmarks.simulations import World
from logged_bandits.datasets.kidney import kidney_stones
from logged_bandits.effects.auto import simplex_least_squares
from logged_bandits.effects.calibration import HeldOutEffects, calibration_slope, quantile_groups, targeting
from logged_bandits.effects.loss import EffectLoss
from logged_bandits.effects.registry import EFFECT_LEARNERS
from logged_bandits.effects.task import EffectTask
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.regression.outcome import OutcomeFit
from tests.tables import ROLES, codes, log_of, noisy_t, table_t
from tests.test_estimators import kidney_evidence

pytestmark = pytest.mark.usefixtures("shared_fits")


def held_out(observed, predicted):
    return HeldOutEffects(
        np.array(observed, float), np.array(predicted, float), np.ones(len(observed)), np.arange(len(observed))
    )


@pytest.mark.parametrize("name", ["s", "t", "x", "r", "dr"])
def test_saturated_learners_give_the_kidney_effects(name):
    evidence, tree = kidney_evidence(), DecisionTreeRegressor()
    sample = evidence.sample
    chance = np.where(sample.action == 1, evidence.propensity, 1 - evidence.propensity)
    task = EffectTask(
        sample=sample,
        propensities=np.column_stack([1 - chance, chance]),
        reference=0,
        models=NuisanceModels(outcome_model=tree, propensity_model=DecisionTreeClassifier()),
        fitted_outcome=OutcomeFit(None, evidence.predicted),
    )
    learner = EFFECT_LEARNERS[name](**({} if name in "st" else {"effect_model": tree}))
    outcomes = learner.learn(task).member.predictor.predict(np.array([[0.0], [1.0]]))
    assert outcomes @ [-1, 1] == approx([-0.064368, -0.042538], abs=1e-6)


def test_targeting_by_hand():
    found = targeting(held_out([0, 4, -2, 2], [2, 4, 1, 3]), seed=0)
    assert (found.autoc.value, found.qini.value) == approx((1.5, 0.625))
    assert found.toc_curve.value[4::5] == approx([3, 2, 1, 0])
    flat = targeting(held_out([4, 2, 0, -2], [1, 1, 1, 1]), seed=0)
    assert (flat.autoc.value, flat.qini.value) == approx((0, 0))


def test_calibration_by_hand():
    observed = np.arange(10.0)
    assert [calibration_slope([held_out(observed, factor * observed)]).value for factor in (1, 2)] == approx([1, 0.5])
    assert calibration_slope([held_out(observed, np.ones(10))]).value is None
    groups, spread = quantile_groups(held_out(observed, observed >= 5))
    assert ([group.effect.value for group in groups], spread.value) == (approx([2, 7]), approx(5))


def test_standard_errors_of_the_slope_and_the_qini_match_their_spread():
    rng, found = np.random.default_rng(0), []
    for seed in range(100):
        predicted = rng.normal(size=300)
        rows = held_out(rng.normal(predicted, 1 + np.abs(predicted)), predicted)
        found.append([(one.value, one.std_error) for one in (calibration_slope([rows]), targeting(rows, seed).qini)])
    values, errors = np.transpose(found)
    assert errors.mean(axis=1) == approx(values.std(axis=1), rel=0.22)  # Three sd of a spread from 100 runs.


def test_a_stack_is_no_worse_than_its_best_member():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(200, 4))
    assert simplex_least_squares(columns, columns @ [0.7, 0, 0.3, 0]) == approx([0.7, 0, 0.3, 0], abs=1e-9)
    for target in rng.normal(size=(10, 200)):
        weights = simplex_least_squares(columns, target)
        assert np.sum((columns @ weights - target) ** 2) <= np.sum((columns.T - target) ** 2, axis=1).min()


@pytest.mark.parametrize(("chance", "name", "weight"), [(0.5, "DR", 1), (0.04, "R", 0.04 * 0.96)])
def test_the_loss_rises_by_the_squared_error_in_the_effect(chance, name, weight):
    rng = np.random.default_rng(0)
    action = 1 * (rng.random(100_000) < chance)
    sample = lb.Log.from_arrays(None, action, rng.normal(action, 0.3)).sample
    truth = np.tile([0.0, 1], (len(sample), 1))
    propensities = np.tile([1 - chance, chance], (len(sample), 1))
    loss = EffectLoss(EffectTask(sample=sample, propensities=propensities, reference=0, models=NuisanceModels()), truth)
    rise = loss.row_losses(truth + np.array([5, 7])).mean() - loss.row_losses(truth).mean()
    assert (loss.name, rise) == (name, approx(4 * weight, rel=0.05))


@pytest.mark.parametrize("method", EFFECT_LEARNERS)
def test_every_method_finds_planted_effects_and_survives_saving(method, tmp_path):
    table, means = World("linear", effect=3).draw(1500, seed=0)
    log = lb.read_log(table, action="action", outcome="outcome")
    result = lb.estimate_effects(log, method=method, reference=1, effort="quick", refit=False)
    truth, effects = means[:, [0, 2]] - means[:, [1]], result.model.effect(table)
    assert np.sqrt(np.mean((effects - truth) ** 2)) < 0.3 * truth.std()
    assert (result.calibration.heterogeneity_shown, list(result.average_effects)) == (True, ["0", "2"])
    assert set(list(result.drivers)[:2]) == {"x0", "x2"}
    result.save(tmp_path)
    model = lb.load(tmp_path)
    np.testing.assert_allclose(model.effect(table[:9].iloc[:, ::-1]), effects[:9], atol=1e-6)
    assert (model.predict(table) == np.insert(effects, 1, 0, axis=1).argmax(axis=1)).all()


@pytest.mark.slow
@pytest.mark.parametrize("method", EFFECT_LEARNERS)
def test_every_method_takes_a_binary_log_without_features_and_with_a_rare_action(method):
    table = pd.DataFrame({"action": [*"AB" * 100, "C"], "y": [0, 1, 0, 1, 1, 1, 0, 0] * 25 + [1]})
    result = lb.estimate_effects(log_of(table, propensity=None), method=method, effort="quick")
    assert result.average_effects["B"].value == approx(0.5, abs=0.03)
    assert result.model.effect(table[:1])[0, 0] == approx(0.5, abs=0.15)
    assert "Heterogeneity  The effect is not shown to differ" in str(result)
    assert result.leading_estimands == {"B": "average", "C": "average"}  # One row makes no better overlap effect.
    assert result.average_effects["C"].low < 0 < result.average_effects["C"].high


def test_kidney_effects_overall_on_the_treated_and_by_size():
    log = lb.read_log(kidney_stones(), action="treatment", outcome="recovered")
    result = lb.estimate_effects(log, method="s", by="stone_size")
    assert result.average_effects["percutaneous"].value == approx(-0.053671, abs=0.005)
    assert result.average_effects["percutaneous"].std_error == approx(0.033612, rel=0.05)
    assert result.effects_on_treated["percutaneous"].value == approx((-0.064368 * 270 - 0.042538 * 80) / 350, abs=0.005)
    by_size = {one.group: one.effects["percutaneous"].value for one in result.effects_by}
    assert by_size == approx({"small": -0.064368, "large": -0.042538}, abs=0.01)


def test_effects_keep_their_sign_when_minimizing_but_the_recommendation_turns():
    higher, lower = (
        lb.estimate_effects(log_of(noisy_t(), minimize=flag), method="s", by="z") for flag in (False, True)
    )
    assert lower.average_effects == higher.average_effects
    assert (lower.model.predict(table_t()) != higher.model.predict(table_t())).all()
    assert min(result.calibration.actions["B"].qini.low for result in (higher, lower)) > 0


def test_without_overlap_an_effect_gets_the_worst_case():
    table = table_t()
    table.loc[table.x == 1, ["action", "y"]] = ["B", 1]
    result = lb.estimate_effects(log_of(table, propensity=None), method="s", effort="quick")
    assert result.unsupported_shares == {"B": 0.5}
    for effect, ends in ((result.average_effects["B"], (-0.5, 0)), (result.effects_on_treated["B"], (-1 / 3, 1 / 3))):
        assert ends[0] - 0.12 < effect.low < ends[0]
        assert ends[1] < effect.high < ends[1] + 0.12
    assert "no_overlap" in codes(result)


@pytest.mark.slow
def test_a_constant_effect_is_seldom_called_heterogeneous():
    claims = []
    for seed in range(60):
        table, _ = World("curved", actions=2, effect=0).draw(500, seed)
        log = lb.read_log(table.assign(outcome=table.outcome + table.action), action="action", outcome="outcome")
        claims.append(
            lb.estimate_effects(log, method="s", effort="quick", refit=False, seed=seed).calibration.heterogeneity_shown
        )
    assert sum(claims) <= 6  # At the nominal 2.5%, more has probability 0.001. At 15%, it has 0.8.


def test_the_command_line_predicts_effects_and_evaluates_their_policy(cli, saved, tmp_path):
    options = [*ROLES, "--propensity", "p", "--effort", "quick"]
    assert (
        "The effect is shown to differ"
        in cli("effects", saved(noisy_t()), *options, "--by", "x", "--out", tmp_path).out
    )
    assert (
        cli(
            "predict", tmp_path / "model.zip", saved("x,z\n0,3\n1,3\n", "new.csv"), "--out", tmp_path / "out.csv"
        ).status
        == 0
    )
    written = pd.read_csv(tmp_path / "out.csv")
    assert written.recommended_action.tolist() == ["A", "B"]
    assert ((written["effect_low:B"] < [-1, 1]) & (written["effect_high:B"] > [-1, 1])).all()
    assert (written["effect_high:B"] - written["effect_low:B"] < 1.5).all()
    fresh = cli("evaluate", saved(noisy_t(1)), *options, "--policy", tmp_path / "model.zip", "--json").json
    assert fresh["policies"][0]["verdict"] == "better"
    assert "not an action" in cli("effects", saved(noisy_t()), *options, "--reference", "Q").refusal


def test_no_case_has_a_narrower_interval_than_a_constant_effect_would():
    rng = np.random.default_rng(0)
    x, action = rng.normal(size=(200, 2)), np.arange(200) % 2
    log = lb.Log.from_arrays(x, action, rng.normal(x[:, 0] + 0.1 * action))
    low, high = lb.CausalGP(effort="quick").fit(log).model_.effect_interval(x)
    assert np.min(high - low) / 2 == approx(1.96 * np.sqrt(4 / 200), rel=0.2)
