"""The default outcome model, against known truth and against plain linear algebra."""

from dataclasses import fields, is_dataclass, replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import logged_bandits as lb
from logged_bandits.base.stored import STORED_TYPES
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.parallel.threads import using_threads
from logged_bandits.predictors.bases import anchor_shares
from logged_bandits.predictors.scaler import Scaler
from logged_bandits.regression.designs import AdditiveDesign, KernelDesign, Metric, gradient_products
from logged_bandits.regression.joint_ridge import JointRidge, Penalties, product_sums
from logged_bandits.regression.links import Link, link_for
from logged_bandits.regression.members import Fitting, design_effect
from logged_bandits.regression.outcome import fit_outcome
from logged_bandits.regression.propensity import fit_propensity
from logged_bandits.regression.stacking import weights_near


@pytest.fixture(autouse=True)
def one_thread():
    with using_threads(1):
        yield


def make_sample(x, action, outcome, k):
    n, binary = len(x), bool(np.isin(outcome, (0, 1)).all())
    return Sample(x, action, outcome.astype(float), np.ones(n), np.arange(n), np.ones((n, k), bool), binary)


def confounded(truth, n, d=5, seed=0):
    """A log with unit noise in which the first feature drives the action; and new rows with their true means."""
    rng = np.random.default_rng(seed)
    x, new = rng.normal(size=(n, d)), rng.normal(size=(2000, d))
    means = truth(x)
    k = means.shape[1]
    action = (x[:, :1] * np.linspace(-0.8, 0.8, k) + rng.gumbel(size=(n, k))).argmax(axis=1)
    return make_sample(x, action, means[np.arange(n), action] + rng.normal(size=n), k), new, truth(new)


def linear(x):
    return 2 * x[:, :1] + np.column_stack([0 * x[:, 0], 0.5 + x[:, 1], -x[:, 2]])


def steps(x):
    return 2.0 * (x[:, :1] > 0) + np.column_stack([0 * x[:, 0], (x[:, 1] > 0.3) - 0.5, (x[:, 2] < 0) - 0.5])


def interactions(x):
    return np.sin(2 * x[:, :1]) + np.column_stack([0 * x[:, 0], x[:, 1] * x[:, 2], -x[:, 1] * x[:, 2]])


def make_task(sample):
    return Fitting.of(sample, sample.outcome, folds=3, seed=0, purpose="test")


@pytest.mark.parametrize(
    ("truth", "d", "effort", "tolerance"),
    [
        (linear, 5, "normal", 0.12),
        (steps, 5, "normal", 0.25),
        (interactions, 5, "normal", 0.35),
        (interactions, 5, "thorough", 0.35),
        (linear, 60, "quick", 0.2),
    ],
)
def test_recovers_the_mean_of_every_action(truth, d, effort, tolerance):
    # Each tolerance is under half the error of the true prognosis with no differences between actions.
    sample, new, means = confounded(truth, 3000, d)
    fit = fit_outcome(sample, effort=effort)
    assert np.sqrt(np.mean((fit.predictor.predict(new) - means) ** 2)) < tolerance
    assert np.sqrt(np.mean((fit.out_of_fold - truth(sample.x)) ** 2)) < 1.5 * tolerance


def test_confounding_is_not_mistaken_for_an_effect():
    sample, new, _ = confounded(lambda x: 2 * x[:, :1] + np.array([0, 0.5]), 4000)
    effect = np.diff(fit_outcome(sample).predictor.predict(new))
    # The raw difference is 2.7; an efficient estimate has a standard error of 0.04.
    assert effect.mean() == pytest.approx(0.5, abs=0.13)
    assert effect.std() < 0.15


def test_a_rare_binary_outcome_gets_probabilities():
    rng = np.random.default_rng(0)
    x, action = rng.normal(size=(10_000, 3)), rng.integers(2, size=10_000)
    means = expit(-3.5 + np.column_stack([x[:, 0], -x[:, 0]]))
    outcome = rng.random(10_000) < means[np.arange(10_000), action]
    fit = fit_outcome(make_sample(x, action, outcome, 2), effort="quick")
    for predicted in fit.out_of_fold, fit.predictor.predict(x):
        assert 0 <= predicted.min() <= predicted.max() <= 1
        assert np.mean(predicted.argmax(axis=1) == means.argmax(axis=1)) > 0.9


def test_repeated_rows_do_not_make_noise_look_predictable():
    people, _, _ = confounded(lambda x: np.zeros((len(x), 2)), 200)
    repeated = people.take(np.repeat(np.arange(200), 10))

    def explained(sample):
        return 1 - np.var(sample.outcome - fit_outcome(sample).out_of_fold[sample.logged]) / sample.outcome.var()

    assert explained(repeated) < 0.08
    assert explained(replace(repeated, group=np.arange(2000))) > 0.5
    assert design_effect(repeated, repeated.outcome, Scaler.fit(repeated.x)) == pytest.approx(10)


def test_weights_decide_whose_outcomes_count():
    sample, new, _ = confounded(lambda x: np.zeros((len(x), 2)), 2000)
    heavy = np.arange(2000) % 2 == 0
    outcome = sample.outcome + np.where(heavy, 1, -1) * (1 + sample.x[:, 1])
    fit = fit_outcome(replace(sample, outcome=outcome, weight=np.where(heavy, 1.8, 0.2)))
    assert np.abs(fit.predictor.predict(new) - 0.8 * (1 + new[:, 1:2])).mean() < 0.15


@pytest.mark.parametrize(("rows", "noise"), [(30, 3), (2000, 1), (20_000, 0.01)])
@pytest.mark.parametrize("spread", [0.2, np.inf])
def test_no_nearby_weights_have_a_higher_posterior(rows, noise, spread):
    rng = np.random.default_rng(rows)
    columns = rng.normal(size=(rows, 1)) + 0.3 * rng.normal(size=(rows, 5))
    target, trust = rng.normal(columns @ [0.9, 0.4, 0, 0, -0.2], noise), np.arange(1, 6)
    variance = (np.linalg.lstsq(columns, target)[1][0] + 0.25) / rows

    def loss(weights):
        misfit = np.sum((target - columns @ weights) ** 2) / variance + ((weights.sum() - 1) / spread) ** 2
        return misfit / 2 + 8 * weights.sum() - 8 * trust @ np.log(weights) / trust.sum()

    found = weights_near(trust, columns, target, concentration=8, spread_of_sum=spread)
    best = minimize(lambda logs: loss(np.exp(logs)), np.log(found), method="Nelder-Mead")
    assert loss(found) < best.fun + 1e-3


def test_an_exact_fit_to_a_few_rows_does_not_blow_the_weights_up():
    columns = 1e-3 * np.random.default_rng(0).normal(size=(4, 6))
    assert weights_near(np.ones(6), columns, 200 * columns[:, 0], concentration=8, spread_of_sum=0.2).max() < 1


def test_faint_evidence_leaves_the_weights_near_their_prior():
    rng = np.random.default_rng(0)
    columns, target = 0.01 * rng.normal(size=(500, 2)), rng.normal(size=500)
    weights = weights_near(np.array([1, 3]), columns, target, concentration=8, spread_of_sum=0.2)
    np.testing.assert_allclose(weights, [0.25, 0.75], atol=0.03)


def test_a_yes_no_outcome_that_follows_interacting_categories_is_learned():
    rng = np.random.default_rng(0)
    levels = rng.integers(4, size=(3000, 5))
    best = (levels[:, 0] == levels[:, 1]) + 1 * (levels[:, 2] + levels[:, 3] > 3)
    x, action = np.eye(4)[levels].reshape(3000, -1), rng.integers(3, size=3000)
    fit = fit_outcome(make_sample(x[:1500], action[:1500], (action == best)[:1500], 3))
    assert np.mean(fit.predictor.predict(x[1500:]).argmax(axis=1) == best[1500:]) > 0.86


def test_actions_with_no_row_or_one_get_the_shared_part():
    sample, new, _ = confounded(lambda x: np.tile(x[:, 1:2], 2), 1000)
    sample.action[0], sample.outcome[0] = 2, sample.x[0, 1] + 4
    predicted = fit_outcome(replace(sample, available=np.ones((1000, 4), bool))).predictor.predict(new)
    assert np.abs(predicted[:, 2:] - new[:, 1:2]).mean(axis=0).max() < 0.25


@pytest.mark.parametrize(("shift", "scale"), [(1e6, 1), (0, 1e-6)])
def test_the_units_of_the_outcome_do_not_matter(shift, scale):
    sample, new, _ = confounded(linear, 500)
    moved = fit_outcome(replace(sample, outcome=shift + scale * sample.outcome)).predictor.predict(new)
    np.testing.assert_allclose((moved - shift) / scale, fit_outcome(sample).predictor.predict(new), atol=1e-3)


def test_one_wild_value_does_not_hide_a_feature():
    sample, new, means = confounded(linear, 2000)
    sample.x[0, :3] = 1e9
    assert np.abs(fit_outcome(sample).predictor.predict(new) - means).mean() < 0.2


def fit_outcome_predictor(sample):
    return fit_outcome(sample).predictor


both_models = pytest.mark.parametrize("fit", [fit_outcome_predictor, fit_propensity])


def awkward_samples():
    plain, _, _ = confounded(linear, 120)
    gappy = np.where(plain.x > 1, np.nan, plain.x)
    yield "no features", replace(plain, x=plain.x[:, :0])
    yield "constant features", replace(plain, x=np.full((120, 2), 0.1))
    yield "blank features", replace(plain, x=np.full((120, 2), np.nan))
    yield "mixed features", replace(plain, x=np.column_stack([gappy, np.ones(120), np.full(120, np.nan)]))
    yield "one row differs", replace(plain, x=np.eye(120, 1))
    yield "only gaps differ", replace(plain, x=np.where(plain.x[:, :1] > 0, np.nan, 1))
    yield "heavy tails", replace(plain, x=1 / plain.x**3)
    yield "wide", replace(plain, x=np.random.default_rng(0).normal(size=(120, 300)))
    yield "constant outcome", replace(plain, outcome=np.full(120, 0.1))
    yield "one event", replace(plain, outcome=np.eye(120)[0], binary=True)
    yield "one purchase among zeros and a refund", replace(plain, outcome=np.r_[1e6, -1.0, np.zeros(118)])
    yield "two purchases", replace(plain, outcome=np.r_[1e6, 1.0, np.zeros(118)])
    yield "no noise", replace(plain, outcome=plain.action * 1.0)
    yield "three rows", plain.take(np.arange(3))
    yield "one row", plain.take(np.arange(1))
    yield "one group", replace(plain, group=np.zeros(120, int))
    yield "two uneven groups", replace(plain, group=np.eye(120, dtype=int)[0])
    yield "one action used", replace(plain, action=np.ones(120, int))
    yield "one action", replace(plain, action=np.zeros(120, int), available=np.ones((120, 1), bool))
    yield "an action per row", replace(plain, action=np.arange(120) % 60, available=np.ones((120, 61), bool))
    yield "no choice", replace(plain, available=np.eye(3, dtype=bool)[plain.action])


@pytest.mark.slow
@both_models
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sample", [pytest.param(sample, id=name) for name, sample in awkward_samples()])
def test_awkward_logs_are_fitted_quietly(fit, sample, capfd):
    predictor = fit(sample)
    for x in sample.x, np.full_like(sample.x, np.nan), sample.x[:0]:
        predicted = predictor.predict(x)
        assert predicted.shape == (len(x), sample.n_actions)
        assert np.isfinite(predicted).all()
    assert capfd.readouterr() == ("", "")


def test_a_constant_outcome_is_predicted_exactly():
    sample, new, _ = confounded(linear, 100)
    assert (fit_outcome(replace(sample, outcome=np.full(100, 0.1))).predictor.predict(new) == 0.1).all()


@both_models
def test_threads_batches_and_action_numbers_change_nothing(fit):
    sample, new, _ = confounded(interactions, 800)
    predictor = fit(sample)
    predicted = predictor.predict(new)
    with using_threads(3):
        np.testing.assert_array_equal(fit(sample).predict(new), predicted)
    np.testing.assert_allclose(predictor.predict(new[7:8]), predicted[7:8], atol=1e-8)
    np.testing.assert_allclose(predictor.predict(np.tile(new, (2, 1)))[2000:], predicted, atol=1e-8)
    renumbered = np.array([2, 0, 1])
    other = fit(replace(sample, action=renumbered[sample.action])).predict(new)[:, renumbered]
    np.testing.assert_allclose(other, predicted, atol=1e-5)


@both_models
def test_predictors_hold_only_what_can_be_stored(fit):
    def check(value):
        if is_dataclass(value):
            assert type(value) in STORED_TYPES.values()
            check(tuple(getattr(value, field.name) for field in fields(value)))
        elif isinstance(value, tuple):
            for part in value:
                check(part)
        elif isinstance(value, np.ndarray):
            assert value.dtype.kind in "bif"
        else:
            assert value is None or type(value) in (bool, int, float, str)

    check(fit(confounded(interactions, 800)[0]))


def test_joint_ridge_equals_one_large_ridge_regression():
    rng = np.random.default_rng(0)
    sample = replace(confounded(linear, 2500, d=3)[0], weight=rng.uniform(0.5, 1.5, 2500))
    design = AdditiveDesign.of(make_task(sample), np.arange(3), curves=1)
    m, phi, chosen = design.width, design.matrix(sample.x), np.eye(3)[sample.action]
    penalties = Penalties(rng.uniform(10, 500, m), rng.uniform(10, 500, m))
    problem = JointRidge.of(product_sums(design, sample))

    full = np.hstack([phi, *(phi * chosen[:, [a]] for a in range(3)), chosen])
    ridge = np.r_[penalties.shared, np.tile(penalties.own, 3), np.zeros(3)]
    covariance = np.linalg.inv(full.T * sample.weight @ full + np.diag(ridge))
    solution = covariance @ (full.T * sample.weight @ sample.outcome)
    slopes, intercepts = problem.solve(penalties)
    np.testing.assert_allclose(slopes.T, solution[:m] + solution[m:-3].reshape(3, m), atol=1e-9)
    np.testing.assert_allclose(intercepts, solution[-3:], atol=0.01)  # They are drawn together by 3 rows in 800.

    misfit = sample.weight @ (sample.outcome - full @ solution) ** 2 + ridge @ solution**2
    noise, freedom = misfit / (sample.weight.sum() - 3), 1 - ridge * covariance.diagonal()
    tuned = problem.tune(penalties, np.zeros(m, int), rounds=1)
    for found, part in (tuned.shared, slice(m)), (tuned.own, slice(m, -3)):
        np.testing.assert_allclose(found, noise * freedom[part].sum() / (solution[part] ** 2).sum(), rtol=1e-5)


def test_gradient_products_equal_finite_differences():
    sample = confounded(linear, 200, d=3)[0]
    task = make_task(sample)
    basis = KernelDesign.of(task, Metric(np.arange(3), np.triu(np.ones((3, 3)))), reach=1, anchors=10).basis
    slopes = np.random.default_rng(0).normal(size=(len(basis.anchors), 2))
    nudges = 1e-5 * np.diag(task.scaler.scale)
    gradients = np.array([((basis.expand(sample.x + h) - basis.expand(sample.x - h)) @ slopes).ravel() for h in nudges])
    products = gradient_products(basis, slopes, task.scaler.transform(sample.x))
    np.testing.assert_allclose(products, gradients @ gradients.T / 2e-5**2, rtol=1e-5)


def test_a_large_log_resolves_a_step_beside_a_curve():
    rng = np.random.default_rng(0)
    x, action = rng.normal(size=(70_000, 2)), rng.integers(2, size=70_000)
    truth = np.sin(1.5 * x[:, 0]) + (x[:, 1] > 0.3)
    log = lb.Log.from_arrays(x[:60_000], action[:60_000], rng.normal(truth, 0.3)[:60_000])
    with using_threads(1):
        predicted = fit_outcome(log.sample, effort="quick").predictor.predict(x[60_000:])
    assert np.sqrt(np.mean((predicted - truth[60_000:, None]) ** 2)) < 0.04


def test_the_precision_that_models_may_claim_grows_with_the_rows_that_they_were_fitted_on():
    sample = lb.Log.from_arrays(None, np.arange(150_000) % 2, np.arange(150_000) % 3).sample
    assert NuisanceModels().propensity_rows(sample) == 1_500_000
    assert NuisanceModels().propensity_rows(sample.take(np.arange(2000))) == 20_000


def test_the_smoothest_function_on_the_graph_tells_two_winding_clusters_apart():
    rng = np.random.default_rng(0)
    arm, turn = rng.integers(2, size=1500), rng.uniform(2, 8, 1500)
    x = turn[:, None] * np.column_stack([np.cos(turn + arm * np.pi), np.sin(turn + arm * np.pi)])
    task = make_task(make_sample(rng.normal(x, 0.1), arm, turn, 2))
    design = KernelDesign.on_graph(task, Metric.weighted(np.ones(2)), anchors=100, width=10)
    assert abs(np.corrcoef(design.matrix(x)[:, -1], arm)[0, 1]) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["yes/no", "spending"])
def test_a_link_finds_what_multiplies(kind, monkeypatch):
    rng = np.random.default_rng(0)
    x, action = rng.normal(size=(3000, 6)), rng.integers(2, size=3000)
    chance = expit(-3 + 0.4 * x.sum(axis=1, keepdims=True) + [0, 0.6])
    amount = 1.0 if kind == "yes/no" else rng.gamma(8, 1 / 8, 3000)
    sample = make_sample(x, action, amount * (rng.random(3000) < chance[np.arange(3000), action]), 2)

    def error():
        return np.sqrt(np.mean((fit_outcome(sample).predictor.predict(x) - chance) ** 2))

    linked = error()
    monkeypatch.setattr("logged_bandits.regression.outcome.link_for", lambda outcome: None)
    assert linked < 0.9 * error()


@pytest.mark.parametrize(
    ("outcome", "link"),
    [
        ([0, 1, 1], Link("logit", 0, 1)),
        ([-5, 15], Link("logit", -5, 20)),
        ([0, 0, 3, 40], Link("log", 0, 40)),
        ([0, 0, -3, -40], Link("log", 0, -40)),
        (range(20), None),
    ],
)
def test_the_link_follows_the_outcomes_shape(outcome, link):
    outcome = np.repeat(outcome, 10 if link else 1)
    assert link_for(make_sample(np.zeros((len(outcome), 0)), np.zeros(len(outcome), int), outcome, 1)) == link


def test_a_row_far_from_every_anchor_still_has_shares():
    anchors = np.array([[0.0], [1.0]])
    np.testing.assert_allclose(anchor_shares(np.array([[0.5], [1e3]]), anchors), [[0.5, 0.5], [0, 1]], atol=1e-12)
