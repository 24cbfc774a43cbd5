"""The papers' losses against values worked by hand, and the training loop."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression

import logged_bandits as lb
from benchmarks.teacher import draw as wrongly_taught
from logged_bandits.learners.poem import natural_strength, paper_cap
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.learners.task import PolicyTask
from logged_bandits.nets import blocks, dacpol, deep_treat, poem, training
from logged_bandits.nuisance.estimates import NuisanceFit
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.predictors.network import Layer
from tests.tables import ROLES, codes, log_of, noisy_t, table_t

LOSS, WEIGHT = -np.array([1.0, 0, 1, 0]), np.array([1.0, 4, 5, 1])
FOUR_ROWS = {"weight": jnp.ones(4)}


@pytest.fixture
def double_precision():
    with jax.enable_x64(True):
        yield


def test_poem_objective_by_hand():
    risk = poem.poem_risk(0.0, np.minimum(WEIGHT, 2), LOSS, FOUR_ROWS, {"strength": 1, "rows": 4})
    assert risk == approx(-0.271286, abs=1e-6)
    assert natural_strength(LOSS) == approx(1.732051, abs=1e-6)
    assert paper_cap(np.full(10, 0.2)) == approx(np.e)


def test_norm_poem_objective_by_hand_and_under_a_shift():
    def risk(loss):
        return float(poem.normalised_risk(jnp.zeros(4), WEIGHT, loss, FOUR_ROWS, {"strength": 2, "rows": 4}))

    ratio = -6 / 11
    assert risk(LOSS) == approx(ratio + 2 * np.sqrt(np.sum((LOSS - ratio) ** 2 * WEIGHT**2)) / 11, abs=1e-6)
    assert risk(LOSS + 3) == approx(risk(LOSS) + 3, abs=1e-5)


@pytest.mark.usefixtures("double_precision")
def test_the_papers_majoriser_touches_our_objective_and_never_falls_below():
    rng = np.random.default_rng(0)
    now, rows = rng.normal(size=10), {"weight": jnp.ones(10)}
    b = 1 / (2 * 9 * now.std(ddof=1))

    def majorised(u):
        spread = -2 * b * now.mean() * u.sum() + b * (u**2).sum() + 10 * b * now.mean() ** 2 + now.std(ddof=1) / 2
        return u.mean() + spread / np.sqrt(10)

    def objective(u):
        return poem.poem_risk(0.0, 1.0, u, rows, {"strength": 1, "rows": 10})

    assert objective(now) == approx(majorised(now))
    assert np.array(jax.grad(objective)(now)) == approx(np.array(jax.grad(majorised)(now)))
    assert all(majorised(u) >= objective(u) for u in rng.normal(size=(50, 10)))


@pytest.mark.usefixtures("double_precision")
@pytest.mark.parametrize("name", ["poem", "norm-poem"])
def test_gradients_match_finite_differences_of_a_plain_objective(name):
    rng = np.random.default_rng(0)
    x, action, loss, weights = (
        rng.normal(size=(30, 2)),
        rng.integers(3, size=30),
        -rng.random(30),
        rng.normal(size=(2, 3)),
    )
    propensity, zeros = rng.uniform(0.1, 0.6, 30), np.zeros((30, 3))
    rows = {"x": x, "action": action, "loss": loss, "log_propensity": np.log(propensity), "weight": np.ones(30)}
    rows |= {"barred": zeros, "expected": zeros, "teacher": zeros}
    settings = {"strength": 0.7, "rows": 30, "log_cap": np.log(2), "anchor": 0.0, "decay": 0.0}

    def plain(weights):
        w = np.minimum(softmax(x @ weights, axis=1)[np.arange(30), action] / propensity, 2)
        if name == "poem":
            return np.mean(loss * w) + 0.7 * np.std(loss * w, ddof=1) / np.sqrt(30)
        ratio = loss @ w / w.sum()
        return ratio + 0.7 * np.sqrt((loss - ratio) ** 2 @ w**2) / w.sum()

    gradient = jax.grad(poem.SOFTMAX[name].loss)([(weights, np.zeros(3))], rows, settings, 1.0)[0][0]
    steps = 1e-6 * np.eye(6).reshape(6, 2, 3)
    assert np.ravel(gradient) == approx([(plain(weights + h) - plain(weights - h)) / 2e-6 for h in steps], abs=1e-7)


def test_a_blank_multilabel_policy_gets_half_the_labels_wrong():
    truth, actions = np.array([1, 0, 1]), np.array(list(np.ndindex(2, 2, 2)))
    chances = np.exp(poem.log_probability_of_labels(jnp.zeros((8, 3)), actions))
    assert chances @ np.abs(actions - truth).sum(axis=1) == approx(1.5)


@pytest.mark.parametrize("normalize", [False, True])
def test_multilabel_poem_improves_on_its_logger(normalize):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 3))
    logger = expit(0.5 * x)
    action = rng.random(x.shape) < logger
    propensity = np.where(action, logger, 1 - logger).prod(axis=1)
    policy = lb.MultiLabelPOEM(normalize=normalize).fit(x, action, (action == (x > 0)).sum(axis=1), propensity)
    assert np.abs(policy.probabilities(x) - (x > 0)).mean() < 0.6 * np.abs(logger - (x > 0)).mean()
    assert np.mean(policy.predict(x) == (x > 0)) > 0.9


def test_the_debiasing_loss_has_the_entropy_as_its_floor():
    shares = np.array([0.25, 0.75])
    assert deep_treat.debiasing_loss(np.log(shares), shares) == approx(0.562335, abs=1e-6)
    assert (deep_treat.debiasing_loss(np.random.default_rng(0).normal(size=(50, 2)), shares) > 0.562335).all()


@pytest.mark.slow
def test_without_debiasing_the_first_stage_is_a_plain_autoencoder():
    rng = np.random.default_rng(0)
    sizes = {"encoder": (3, 4, 2), "decoder": (2, 4, 3), "logger": (2, 2)}
    params = jax.tree.map(
        lambda leaf: leaf[0, 0], {name: blocks.dense_layers(rng, (1, 1), size) for name, size in sizes.items()}
    )
    rows = {
        "x": rng.normal(size=(20, 3)),
        "action": np.arange(20) % 2,
        "weight": np.ones(20),
        "frequencies": np.full((20, 2), 0.5),
    }
    off, on = (jax.grad(deep_treat.AUTOENCODER.loss)(params, rows, {"strength": value}, 0.0) for value in (0.0, 5.0))
    plain = jax.grad(lambda params: -deep_treat.AUTOENCODER.score(params, rows) / 3)(params)
    np.testing.assert_allclose(off["encoder"][0][0], plain["encoder"][0][0], atol=1e-6)
    np.testing.assert_allclose(off["logger"][0][0], on["logger"][0][0], atol=1e-6)  # q never descends on the bias.
    assert not np.allclose(off["encoder"][0][0], on["encoder"][0][0], atol=1e-3)


def counterexample(repeats=1):
    """x is a fair bit, the action equals it 90% of the time, Y0 = 0.6 and Y1 = x."""
    x = np.repeat([0, 1], 10 * repeats)
    action = np.where(np.arange(len(x)) % 10 == 0, 1 - x, x)
    outcomes = np.column_stack([np.full(len(x), 0.6), x])
    return x, action, outcomes, outcomes[np.arange(len(x)), action]


def test_perfect_balance_can_pick_the_worse_action():
    x, action, outcomes, outcome = counterexample(100)
    zero, one = 0 * x, 0 * x + 1
    assert lb.h_divergence(zero, action, 2) == approx(0, abs=0.002)
    assert (lb.source_value(one, action, outcome, 2), lb.target_value(one, outcomes)) == approx((0.9, 0.5))
    assert (lb.source_value(zero, action, outcome, 2), lb.target_value(zero, outcomes)) == approx((0.6, 0.6))
    assert lb.bias_bound(0, 2) < 0.4 == approx(lb.bias_bound(0, 2, hidden_bias=0.5 * (0.9 - 0.5)))


def test_kidney_stones_without_their_size_look_balanced():
    action, outcome = np.repeat([0, 1], 350), np.r_[np.arange(350) < 273, np.arange(350) < 289]
    assert [lb.source_value(np.full(700, a), action, outcome, 2) for a in (0, 1)] == approx([0.78, 0.825714], abs=1e-6)
    assert lb.h_divergence(np.empty((700, 0)), action, 2) == 0


def test_the_bias_bound_needs_its_factor_k():
    x, action, _, _ = counterexample(100)
    assert lb.h_divergence(x, action, 2) == approx(0.4, abs=0.02)
    bias = lb.source_value(x, action, np.ones(len(x)), 2) - lb.target_value(x, np.ones((len(x), 2)))
    assert bias == approx(0.8) == lb.bias_bound(0.4, 2)
    sampling = [lb.estimation_bound(0.4, 2, rows, log_covering_number=10) - 0.8 for rows in (10**6, 10**8)]
    assert sampling == approx([0.02146, 0.002145], rel=1e-3)


def test_the_domain_loss_by_hand():
    x, action, _, _ = counterexample()
    rows = {"action": action, "weight": np.ones(20)}
    logger = np.where(x[:, None] == [0, 1], 0.9, 0.1)
    assert dacpol.domain_loss(np.log(0.5 / logger), rows) == approx(0.591398, abs=1e-6)
    assert dacpol.domain_loss(np.zeros((20, 2)), rows) == approx(np.log(2))
    blind = np.random.default_rng(0).normal(size=(20, 1)).repeat(2, axis=1)
    assert dacpol.domain_loss(blind, rows) > np.log(2)


def test_gradient_reversal_and_its_schedule():
    assert jax.value_and_grad(lambda z: blocks.reverse_gradient(z, 0.3) ** 2)(2.0) == approx((4, -0.3 * 4))
    assert [dacpol.adversary_schedule(t) for t in (0.0, 1.0)] == approx([0, 0.999909], abs=1e-6)


def test_numpy_scoring_equals_the_trained_network():
    rng = np.random.default_rng(0)
    layers, x = blocks.dense_layers(rng, (1, 1), (3, 5, 2)), rng.normal(size=(7, 3))
    hidden, last = (Layer(w[0], b[0], kind) for (w, b), kind in zip(layers, ("elu", "none"), strict=True))
    trained = blocks.apply(jax.tree.map(lambda leaf: leaf[0, 0], layers), x)
    np.testing.assert_allclose(last.apply(hidden.apply(x[None]))[0], trained, atol=1e-5)


def pull_to_target(params, rows, settings, progress):
    return (params - settings["target"]) ** 2


def near_one(params, rows):
    return -((params - 1) ** 2)


def test_the_loop_keeps_each_runs_best_round_stops_early_and_reports_divergence():
    runs = training.train(
        training.Objective(pull_to_target, near_one),
        np.zeros((1, 3)),
        {"weight": np.ones(8)},
        np.arange(8)[None] < 2,
        {"rate": 0.01, "target": np.array([5, 0.5, np.nan])},
        training.Schedule(batch=4, rounds=200, steps=10, patience=3),
        seed=0,
    )
    assert runs.params[0, :2] == approx([1, 0.5], abs=0.06)
    assert runs.diverged.tolist() == [[False, False, True]]
    assert runs.losses.shape[-1] < 50


@pytest.mark.slow
@pytest.mark.parametrize("method", ["poem", "norm-poem", "deep-treat", "dacpol"])
def test_the_papers_objectives_learn_the_planted_rule(method, cli, saved):
    options = ["--propensity", "p", "--method", method, "--objective", "paper", "--effort", "quick", "--no-refit"]
    result = cli("learn", saved(table_t()), *ROLES, *options, "--json").json
    assert (result["value"]["value"], result["settings"]["objective"]) == (approx(1, abs=0.1), "paper")
    assert result["settings"]["lambda"] in [one["lambda"] for one in result["settings"]["tried"]]
    assert len(result["settings"]["curves"]["training_loss"]) > 1


def test_the_representation_climbs_the_domain_loss_that_the_critic_descends():
    rng = np.random.default_rng(0)
    sizes = {"representation": (3, 4), "policy": (4, 2), "domain": (4, 3, 2)}
    params = jax.tree.map(
        lambda leaf: leaf[0, 0], {name: blocks.dense_layers(rng, (1, 1), size) for name, size in sizes.items()}
    )
    rows = {"x": rng.normal(size=(20, 3)), "action": np.arange(20) % 2, "weight": np.ones(20)}
    rows |= dict.fromkeys(["scores", "teacher", "barred"], np.zeros((20, 2)))

    def plain(params):
        z = blocks.elu(blocks.apply(params["representation"], rows["x"]))
        return dacpol.domain_loss(blocks.apply(params["domain"], z), rows)

    gradient = jax.grad(dacpol.DACPOL.loss)(params, rows, {"strength": 3.0, "anchor": 0.0, "decay": 0.0}, 1.0)
    for block, factor in {"representation": -3 * 0.999909, "domain": 1}.items():
        np.testing.assert_allclose(gradient[block][0][0], factor * jax.grad(plain)(params)[block][0][0], atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("learner", [lb.DACPOL, lb.DeepTreat])
def test_results_carry_lambda_and_the_divergences(learner):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 4))
    action = 1 * (rng.random(3000) < expit(2 * x[:, 0]))
    log = lb.Log.from_arrays(x, action, rng.normal((x[:, 1] > 0) == action, 0.3))
    result = lb.learn_policy(log, method=learner(strength=[0, 0], effort="quick"), refit=False)
    total_variation = np.abs(expit(2 * x[:, 0]) - 0.5).mean()
    assert [result.settings[f"divergence_{when}"] for when in ("before", "after")] == approx(
        [total_variation] * 2, abs=0.05
    )
    assert "lambda 0. The adversary was switched off" in str(result)


@pytest.mark.slow
@pytest.mark.parametrize(("teacher", "loosens"), [(LinearRegression(), True), (None, False)])
def test_only_a_wrong_teacher_is_left(teacher, loosens):
    log = lb.read_log(wrongly_taught(16_000, 1)[0], action="action", outcome="outcome", propensity="p")
    result = lb.learn_policy(log, method="poem", outcome_model=teacher, effort="quick", refit=False)
    cases, truth = wrongly_taught(5000, 0)
    regret = truth.max(axis=1).mean() - np.sum(result.policy.probabilities(cases) * truth, axis=1).mean()
    assert (result.settings["tie"] < 1, "allowed further from" in str(result)) == (loosens, loosens)
    assert regret < 0.04  # The wrong teacher's is 0.1.


@pytest.mark.parametrize("tie", [0.0, 1.0])
def test_a_refit_keeps_the_tie_that_was_tested(tie):
    log = log_of(noisy_t())
    models = NuisanceModels("quick")
    task = PolicyTask.of(log, NuisanceFit.of(log, models)[0], models)
    assert lb.POEM().for_refit({"lambda": 0.0, "tie": tie}).learn(task).settings["tie"] == tie


def test_diverged_runs_are_reported_and_left_out(monkeypatch):
    monkeypatch.setattr("logged_bandits.options.values._LARGEST", 1e38)  # No smaller strength is sure to diverge.
    log = log_of(noisy_t())
    result = lb.learn_policy(log, method="poem", strength=[0, 1e38], effort="quick", refit=False)
    assert (result.settings["lambda"], result.verdict) == (0, "better")
    assert "run_diverged" in codes(result)
    with pytest.raises(lb.InputError, match="diverged"):
        lb.learn_policy(log, method="poem", strength=1e38, effort="quick")
    monkeypatch.setattr("logged_bandits.learners.neural.NeuralLearner.fewest_rows_in_auto", 0)
    monkeypatch.setitem(lb.POEM.learn.__globals__["STANDARD_ERRORS"], "quick", (1e38,))
    for name in ("network", "norm-poem", "deep-treat", "dacpol"):
        monkeypatch.delitem(LEARNERS.homes, name)
    notes = {
        one.method: one.note for one in lb.learn_policy(log, refit=False, outcome_model=LinearRegression()).candidates
    }
    assert (notes["poem"], notes["linear"]) == ("diverged", None)


def test_an_option_of_another_method_is_refused():
    with pytest.raises(lb.InputError, match="--objective applies only to --method poem"):
        lb.learn_policy(log_of(table_t()), objective="paper")


def test_a_saved_network_scores_without_jax(tmp_path):
    lb.learn_policy(log_of(table_t()), method="dacpol", effort="quick", refit=False).save(tmp_path)
    code = (
        "import sys, logged_bandits as lb, logged_bandits.cli.commands;"
        f"chosen = lb.load({str(tmp_path)!r}).predict({{'x': [0, 1], 'z': [3, 3]}});"
        "print(*chosen, {'jax', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "A B set()\n"


def test_products_are_compiled_in_full_precision_for_any_device():
    objective = training.Objective(None, lambda params, rows: (rows["x"] @ params).sum())
    program = training._score.lower(objective, {"x": np.ones((4, 2))}, {}, np.arange(4), np.ones(2)).as_text()
    assert "precision = [HIGHEST, HIGHEST]" in program
