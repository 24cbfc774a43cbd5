"""The estimators against values worked by hand, and their algebra."""

from dataclasses import astuple, replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from logged_bandits.base.merging import total
from logged_bandits.base.moments import Moments
from logged_bandits.datasets.kidney import kidney_stones
from logged_bandits.evaluation.applied_policy import Assignment
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import gain_tally
from logged_bandits.inference.estimators import ESTIMATORS
from logged_bandits.inference.intervals import verdict_of
from logged_bandits.inference.sampling_error import simultaneous_critical_value
from logged_bandits.inference.tally import Tally
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.outcome_types import ObservedOutcome
from logged_bandits.nuisance.scores import doubly_robust_scores
from logged_bandits.tables.labels import Labels


def evidence_of(action, outcome, propensity, predicted, *, x=None, weight=None, cluster=None):
    predicted, rows = np.array(predicted, float), len(action)
    sample = Sample(
        np.empty((rows, 0)) if x is None else x,
        np.array(action),
        np.array(outcome, float),
        np.ones(rows) if weight is None else np.array(weight, float),
        np.arange(rows) if cluster is None else np.array(cluster),
        np.ones(predicted.shape, bool),
        binary=True,
    )
    kind = ObservedOutcome(range=(0, 1), mean=0.5)
    return Evidence(sample, np.array(propensity), predicted, sample.available, kind, clustered=cluster is not None)


F = ([0, 1, 1, 0], [1, 0, 1, 0], [0.5, 0.25, 0.2, 0.8], [[0.6, 0.4], [0.5, 0.3], [0.2, 0.7], [0.4, 0.9]])
F_TARGET = np.array([[0.5, 0.5], [0, 1], [0, 1], [0.8, 0.2]])
OPEN, PERCUTANEOUS = np.tile([1.0, 0], (700, 1)), np.tile([0, 1.0], (700, 1))


def gain_of(evidence, policy, baseline=None):
    against = None if baseline is None else Assignment.of_rule(baseline)
    return evidence.intervals(gain_tally(evidence, Assignment.of_rule(policy), against)).gain()


def kidney_evidence():
    """The cell frequencies serve as both models."""
    table = kidney_stones().to_pandas()
    large, action = (table.stone_size == "large").to_numpy(int), (table.treatment == "percutaneous").to_numpy(int)
    rates = table.recovered.groupby([large, action]).mean().unstack().to_numpy()
    counts = table.recovered.groupby([large, action]).size().unstack().to_numpy()
    propensity = (counts / counts.sum(axis=1, keepdims=True))[large, action]
    return evidence_of(action, table.recovered, propensity, rates[large], x=large[:, None].astype(float))


def intervals(evidence, target, name, parameter=None):
    terms, tune = evidence.terms(target), ESTIMATORS[name].parameter
    if parameter is None and tune:
        parameter = tune(terms.inputs, evidence.sample.weight, len(target))
    return replace(evidence.intervals(Tally.of(evidence.scored, [terms], {name: [parameter]})), estimator=name)


def estimate(*arguments):
    found = intervals(*arguments).value(0)
    return found.value, found.std_error


def random_evidence(seed, rows=60):
    rng = np.random.default_rng(seed)
    logged = rng.integers(3, size=rows), rng.random(rows), rng.uniform(0.05, 1, rows), rng.random((rows, 3))
    return evidence_of(*logged, weight=rng.uniform(0.2, 3, rows)), rng.dirichlet([1, 1, 1], rows)


@pytest.mark.parametrize(
    ("name", "parameter", "expected"),
    [
        ("dm", None, (0.5, 0.081650)),
        ("ips", None, (1.5, 1.190238)),
        ("clipped-ips", 2, (0.75, 0.478714)),
        ("snips", None, (0.545455, 0.339011)),
        ("dr", None, (0.575, 0.654949)),
        ("sndr", None, (0.527273, 0.286322)),
        ("switch", 4, (0.2, 0.404145)),
        ("shrinkage", 4, (0.491724, 0.216735)),
        ("log-smoothing", 0.5, (0.829114, 0.590589)),
    ],
)
def test_four_rows_by_hand(name, parameter, expected):
    assert estimate(evidence_of(*F), F_TARGET, name, parameter) == approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", ["dm", "ips", "snips", "dr", "sndr"])
def test_kidney_stones_give_the_stratified_values(name):
    values = [estimate(kidney_evidence(), target, name)[0] for target in (OPEN, PERCUTANEOUS)]
    assert values == approx([0.832546, 0.778875], abs=1e-6)


def test_kidney_stones_errors_effects_and_paired_difference():
    evidence = kidney_evidence()
    each = [intervals(evidence, target, "dr") for target in (OPEN, PERCUTANEOUS)]
    assert [one.value(0).std_error for one in each] == approx([0.019669, 0.027725], abs=1e-6)
    assert [one.tally.weights[0].effective_rows for one in each] == approx([256.24, 252.23], abs=0.005)
    assert each[0].current_practice().value == approx(0.802857, abs=1e-6)
    difference = gain_of(evidence, OPEN, PERCUTANEOUS)
    assert (difference.value, difference.std_error) == approx((0.053671, 0.033612), abs=1e-6)
    itself = gain_of(evidence, OPEN, OPEN)
    assert (itself.value, itself.std_error, itself.low, itself.high) == (0, 0, 0, 0)
    scores = doubly_robust_scores(evidence.sample, evidence.propensity, evidence.predicted, least_propensity=0)
    inputs = evidence.terms(OPEN).inputs
    assert ESTIMATORS["dr"].terms(inputs, np.nan).plain == approx(np.sum(OPEN * scores, axis=1), abs=1e-12)
    by_size = [(scores @ [1, -1])[evidence.sample.x[:, 0] == large].mean() for large in (0, 1)]
    assert by_size == approx([0.064368, 0.042538], abs=1e-6)


def test_correcting_ips_for_a_saturated_logit_gives_the_doubly_robust_terms():
    evidence = kidney_evidence()
    sample, inputs = evidence.sample, evidence.terms(OPEN)[0]
    ips, dr = (ESTIMATORS[name].terms(inputs, 0).plain for name in ("ips", "dr"))
    chance = np.where(sample.action == 1, evidence.propensity, 1 - evidence.propensity)
    logit_scores = (sample.action - chance)[:, None] * np.column_stack([sample.x, 1 - sample.x])
    corrected = ips - ips.mean() - logit_scores @ np.linalg.lstsq(logit_scores, ips - ips.mean())[0]
    assert estimate(evidence, OPEN, "ips")[1] == approx(0.049631, abs=1e-6)
    assert corrected.std(ddof=1) / np.sqrt(700) == approx(0.019669, abs=1e-6)
    assert corrected == approx(dr - dr.mean(), abs=1e-9)


def test_effective_rows_by_hand():
    assert intervals(evidence_of(*F), F_TARGET, "dr").tally.weights[0].effective_rows == approx(2.813953, abs=1e-6)


def test_clusters():
    assert estimate(evidence_of(*F, cluster=[0, 1, 2, 3]), F_TARGET, "dr") == approx((0.575, 0.654949), abs=1e-6)
    paired = intervals(evidence_of(*F, cluster=[0, 0, 1, 1]), F_TARGET, "dr").unbounded(0)
    assert paired.std_error == approx(0.575)
    assert paired.high - paired.value == approx(12.706205 * 0.575, rel=0.1)  # t with one degree of freedom.


@pytest.mark.parametrize("name", ["dr", "snips", "sndr"])
def test_sampling_weights_are_not_counts(name):
    counts = np.array([1, 3, 2, 4])
    weighted = estimate(evidence_of(*F, weight=counts), F_TARGET, name)
    assert estimate(evidence_of(*F, weight=counts * 7), F_TARGET, name) == approx(weighted)
    repeated = estimate(evidence_of(*(np.repeat(c, counts, axis=0) for c in F)), F_TARGET.repeat(counts, axis=0), name)
    assert repeated[0] == approx(weighted[0])
    assert repeated[1] < 0.8 * weighted[1]


@given(st.integers(0, 10**6))
def test_limits_of_the_estimators(seed):
    evidence, target = random_evidence(seed)
    assert estimate(replace(evidence, predicted=0 * evidence.predicted), target, "dr") == approx(
        estimate(evidence, target, "ips")
    )
    for name in ("switch", "shrinkage"):
        assert estimate(evidence, target, name, 0) == approx(estimate(evidence, target, "dm"))
        assert estimate(evidence, target, name, np.inf) == approx(estimate(evidence, target, "dr"))
    assert estimate(evidence, target, "log-smoothing")[0] < estimate(evidence, target, "ips")[0]
    assert estimate(evidence, target, "log-smoothing", 1e-10) == approx(estimate(evidence, target, "ips"))


@given(st.integers(0, 10**6), st.floats(-1000, 1000))
def test_shifting_the_outcome(seed, shift):
    evidence, target = random_evidence(seed)
    sample = replace(evidence.sample, outcome=evidence.sample.outcome + shift)
    shifted = replace(evidence, sample=sample, predicted=evidence.predicted + shift)
    mean_weight = np.average(evidence.terms(target)[0].weight, weights=sample.weight)
    for name, factor in {"dm": 1, "snips": 1, "dr": 1, "sndr": 1, "ips": mean_weight}.items():
        assert estimate(shifted, target, name)[0] == approx(estimate(evidence, target, name)[0] + factor * shift)


def test_tuning_cuts_a_wild_weight_only_when_that_costs_little_bias():
    rng = np.random.default_rng(0)
    propensity = np.r_[1e-4, 1e-4, np.full(998, 0.5)]
    outcome, target = np.r_[1, 0, rng.integers(2, size=998)], np.tile([1.0, 0], (1000, 1))
    inputs = evidence_of(np.zeros(1000, int), outcome, propensity, np.full((1000, 2), 0.5)).terms(target)[0]
    assert ESTIMATORS["switch"].parameter(inputs, np.ones(1000), 1000) == 2
    agreeing = inputs._replace(residual=np.r_[0.5, 0.5, inputs.residual[2:]])
    assert ESTIMATORS["switch"].parameter(agreeing, np.ones(1000), 1000) == np.inf


@given(st.integers(0, 10**6), st.lists(st.integers(0, 60)), st.sampled_from(sorted(ESTIMATORS)), st.booleans())
def test_merged_batches_equal_one_array(seed, cuts, name, clustered):
    evidence, target = random_evidence(seed)
    # Clusters span the batches, and only some batches have unsupported rows.
    sample, supported = replace(evidence.sample, group=np.arange(60) % 7 - 3), evidence.supported.copy()
    supported[50:, 0] = False
    evidence = replace(evidence, sample=sample, supported=supported, clustered=clustered, propensity_rows=20)

    def tally(rows):
        batch = evidence.take(rows)
        return Tally.of(batch.scored, [batch.terms(target[rows])], {name: [2.0]})

    def found(tally):
        intervals = replace(evidence.intervals(tally), estimator=name)
        return *astuple(intervals.value(0)), *astuple(intervals.gain()), tally.weights[0].effective_rows

    batches = np.split(np.arange(60), sorted(cuts))
    assert found(total(map(tally, batches))) == approx(found(tally(np.arange(60))))


@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_choices_equal_their_probabilities(seed, all_supported, modelled):
    evidence, target = random_evidence(seed)
    supported = np.random.default_rng(seed).random(target.shape) < 0.7 + all_supported
    evidence = replace(evidence, supported=supported, predicted=evidence.predicted if modelled else None)
    for chosen in (target.argmax(axis=1), 1):
        one_hot = np.eye(target.shape[1])[np.broadcast_to(chosen, 60)]
        fast, slow = (evidence.intervals(Tally.of(evidence.scored, [evidence.terms(one)])) for one in (chosen, one_hot))
        assert astuple(fast.value(0)) == approx(astuple(slow.value(0)))


@pytest.mark.parametrize("clustered", [False, True])
def test_estimated_propensities_leave_the_error_of_the_rows_that_they_were_fitted_on(clustered):
    rng = np.random.default_rng(0)
    cluster = np.arange(20_000) // 10
    outcome = rng.normal(size=20_000) + rng.normal(size=2000)[cluster]
    evidence = evidence_of(0 * cluster, outcome, np.ones(20_000), np.zeros((20_000, 2)), cluster=cluster)
    evidence, target = replace(evidence, clustered=clustered), np.tile([1.0, 0], (20_000, 1))
    # A row has a variance of 2, and half of that is shared by its cluster.
    variance = 2 / 4000 + clustered * (1 / 2000 - 1 / 20_000)
    assert estimate(replace(evidence, propensity_rows=4000), target, "dr")[1] == approx(variance**0.5, rel=0.03)


@pytest.mark.parametrize("shift", [0, 3, 1e9])
def test_moments_of_many_rows_equal_numpys_covariance(shift):
    terms = np.random.default_rng(0).normal(size=(2, 20_000)) + shift
    found = Moments.of({"one": np.broadcast_to(1.0, 20_000), "a": terms[0], "b": terms[1]})
    assert found.means == approx([1, *terms.mean(axis=1)])
    assert found.products / 19_999 == approx(np.cov([np.ones(20_000), *terms]), rel=1e-9)


@given(st.integers(0, 10**6), st.sampled_from([(0, 2), (3, 20), (-1, 5), (0, 40)]), st.integers(0, 30))
def test_numbered_labels_equal_those_read_as_text(seed, span, last):
    numbers = np.r_[np.random.default_rng(seed).integers(*span, size=5000), last]
    fast, slow = (Labels.of(pa.chunked_array([column])) for column in (numbers, numbers.astype(str)))
    assert (fast.names, fast.uses, list(fast.codes)) == (slow.names, slow.uses, list(slow.codes))
    assert list(fast.counts) == list(np.bincount(slow.codes))


def test_moments_keep_a_small_spread_beside_a_huge_mean():
    values = 1e9 + np.array([0.0, 1, 2, 3])
    merged = Moments.of({"v": values[:1]}) + Moments.of({"v": values[:0]}) + Moments.of({"v": values[1:]})
    assert merged.std_error(merged.mean("v")) == approx(np.std([0, 1, 2, 3], ddof=1) / 2)


def test_simultaneous_critical_values():
    assert simultaneous_critical_value(np.eye(1), sides=1) == approx(1.645, abs=1e-3)
    assert simultaneous_critical_value(np.ones((3, 3)), sides=1) == approx(1.645, abs=1e-3)
    assert simultaneous_critical_value(np.eye(2), sides=1) == approx(1.955, abs=0.05)
    assert simultaneous_critical_value(np.diag([4.0, 0, 1])) == approx(2.236, abs=0.05)


def test_intervals_cover_and_false_gains_are_rare_despite_a_wrong_outcome_model():
    rng = np.random.default_rng(0)
    rows, runs, logging, means = 1000, 1000, np.array([0.7, 0.3]), np.array([0.2, 0.6])
    target, wrong = np.tile([0.1, 0.9], (rows, 1)), np.tile([0.5, 0.3], (rows, 1))
    covered = claimed = 0
    values, widths = [], []
    for _ in range(runs):
        action = rng.choice(2, size=rows, p=logging)
        value = intervals(
            evidence_of(action, rng.binomial(1, means[action]), logging[action], wrong), target, "dr"
        ).value(0)
        covered += value.low <= target[0] @ means <= value.high
        values.append(value.value)
        widths.append(value.high - value.low)
        null = evidence_of(action, rng.binomial(1, 0.4, rows), logging[action], wrong)
        claimed += verdict_of(intervals(null, target, "dr").gain(), 0) == "better"
    # Coverage has sd 0.007 and the nominal 2.5% of false gains sd 0.005: these limits are about three of each.
    assert 0.93 <= covered / runs <= 0.97
    assert 0.01 <= claimed / runs <= 0.04
    assert np.mean(widths) == approx(2 * 1.96 * np.std(values), rel=0.07)  # That spread is known to 2.2%.
