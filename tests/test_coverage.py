"""Do 95% intervals miss on each side 2.5% of the time, and so is a gain that is not there claimed that seldom?

The quick tests give the estimator known nuisance models, some wrong on purpose, so they afford thousands of logs.
The slow tests fit the models as a user's run does, and afford far fewer.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

import logged_bandits as lb
from benchmarks.coverage import rate_and_width, trial
from benchmarks.simulations import SCENARIOS, World
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.inference.intervals import verdict_of
from logged_bandits.inference.tally import Tally
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.outcome_types import ObservedOutcome

RUNS = 2500


def always_treat(*, treated, outcome, propensity, predicted, weight, cluster, binary, estimator):
    """The product's value, gain and verdict for treating everyone. No other code here uses its internals."""
    rows = len(treated)
    supported = np.ones((rows, 2), bool)
    group = np.arange(rows) if cluster is None else cluster
    sample = Sample(np.empty((rows, 0)), 1 * treated, outcome, weight / weight.mean(), group, supported, binary=binary)
    outcome_range = (0, 1) if binary else (outcome.min(), outcome.max())
    outcome_type = ObservedOutcome(range=outcome_range, mean=np.average(outcome, weights=weight))
    evidence = Evidence(sample, propensity, predicted, supported, outcome_type, clustered=cluster is not None)
    tally = Tally.of(evidence.scored, [evidence.terms(1)], {estimator: [None]})
    intervals = evidence.intervals(tally, estimator=estimator)
    gain = intervals.gain()
    return intervals.value(0), gain, verdict_of(gain, 0)


@dataclass(frozen=True)
class Design:
    """Three kinds of case. The kind sways both the action and the outcome, so plain averages are confounded."""

    rows: int = 500
    shares: tuple = (0.4, 0.4, 0.2)
    treated: tuple = (0.7, 0.5, 0.3)  # The chance of treatment.
    untreated_mean: tuple = (1.0, 0.0, -1.0)
    effect: tuple = (0.2, 0.5, 1.0)
    binary: bool = False
    believed_treated: tuple | None = None  # A wrong propensity model.
    believed_spread: float = 0.5  # Of the true differences between the means. At 1, the outcome model is right.
    believes_reverse: bool = False  # The outcome model has the kinds in the wrong order.
    sampling_weight: tuple = (1, 1, 1)  # A kind with a weight of 4 is sampled a quarter as often.
    cluster_sizes: tuple | None = None  # A cluster shares its kind, its action and half of its noise's variance.
    estimator: str = "dr"
    caution: float = 0  # How much wider than normal ones the intervals may be, for skew or few telling rows.

    def without_effect(self):
        return replace(self, effect=(0, 0, 0))

    @property
    def means(self):
        """By kind and action."""
        return np.column_stack([self.untreated_mean, np.add(self.untreated_mean, self.effect)])

    @property
    def truths(self):
        """The value of treating everyone, and its gain."""
        return np.dot(self.shares, self.means[:, 1]), np.dot(self.shares, np.subtract(1, self.treated) * self.effect)

    def draw(self, rng):
        cluster = None
        unit = np.arange(self.rows)
        noise = rng.normal(size=self.rows)
        if self.cluster_sizes:
            cluster = unit = np.repeat(unit, np.resize(self.cluster_sizes, self.rows))[: self.rows]
            noise = (noise + rng.normal(size=self.rows)[cluster]) / np.sqrt(2)
        sampled = np.divide(self.shares, self.sampling_weight)
        kind = rng.choice(3, self.rows, p=sampled / sampled.sum())[unit]
        treated = rng.random(self.rows)[unit] < np.take(self.treated, kind)
        mean = self.means[kind, 1 * treated]
        believed = np.take(self.believed_treated or self.treated, kind)
        model = self.means.mean() + self.believed_spread * (self.means - self.means.mean())
        model = self.means[::-1] if self.believes_reverse else model
        return {
            "treated": treated,
            "outcome": 1.0 * (rng.random(self.rows) < mean) if self.binary else mean + noise,
            "propensity": np.where(treated, believed, 1 - believed),
            "predicted": None if self.estimator == "snips" else model[kind],
            "weight": np.take(self.sampling_weight, kind).astype(float),
            "cluster": cluster,
            "binary": self.binary,
            "estimator": self.estimator,
        }


# The cautions have no theory behind them: each is the most that was measured over 4,000 logs of its design.
DESIGNS = {
    "wrong outcome model": Design(believed_spread=-1),
    "wrong propensities": Design(believed_treated=(0.4, 0.6, 0.5), believed_spread=1),
    "self-normalised": Design(estimator="snips"),
    "sampling weights": Design(sampling_weight=(4, 1, 0.5), caution=0.17),
    "unequal clusters": Design(rows=1000, cluster_sizes=(4, 8, 18), caution=0.09),
    "heavy weights": Design(rows=1000, treated=(0.7, 0.2, 0.02), caution=0.3),
    "rare events": Design(
        rows=2000, untreated_mean=(0.02, 0.01, 0.005), effect=(0.005, 0.01, 0.01), binary=True, caution=0.16
    ),
}


def four_sd(rate):
    """Of a binomial rate over the runs. Sound code strays further on about 1 seed in 10,000."""
    return 4 * np.sqrt(rate * (1 - rate) / RUNS)


def simulated(design):
    rng = np.random.default_rng(0)
    return zip(*(always_treat(**design.draw(rng)) for _ in range(RUNS)), strict=True)


def check_intervals(estimates, truth, caution):
    value, std_error, low, high = np.array([(one.value, one.std_error, one.low, one.high) for one in estimates]).T
    spread = value.std()
    assert value.mean() == approx(truth, abs=4 * spread / np.sqrt(RUNS))
    # The spread is known to 1 / sqrt(2 RUNS), or 1.4%, and a little less well where the tails are heavy.
    assert np.sqrt(np.mean(std_error**2)) == approx(spread, rel=0.06)
    assert 0.94 < np.mean(high - low) / (2 * 1.96 * spread) < 1.08 + caution
    # Each side may miss 3.7% of the time. Margins that are 15% too small would miss 4.8%.
    too_high, too_low = np.mean(low > truth), np.mean(high < truth)
    assert max(too_high, too_low) < 0.025 + four_sd(0.025)
    if not caution:  # Both together must miss 3.3% of the time. Margins that are 15% too large would miss 2.4%.
        assert too_high + too_low > 0.05 - four_sd(0.05)


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_intervals_cover_the_value_and_the_gain_and_are_no_wider_than_they_need_be(design):
    values, gains, _ = simulated(design)
    for estimates, truth in zip((values, gains), design.truths, strict=True):
        check_intervals(estimates, truth, design.caution)


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_a_gain_that_is_not_there_is_claimed_one_time_in_forty(design):
    _, gains, verdicts = simulated(design.without_effect())
    check_intervals(gains, 0, design.caution)
    # From 1.3% to 3.7%, so a true rate of 5% passes once in 500 times. Cautious intervals may claim fewer.
    fewest = 0 if design.caution else 0.025 - four_sd(0.025)
    assert fewest < verdicts.count("better") / RUNS < 0.025 + four_sd(0.025)


@pytest.mark.slow
def test_a_wrong_model_of_a_few_heavy_rows_seldom_makes_a_gain():
    """Four rows are expected to carry a fifth of the weight. Their own spread alone would claim 6%."""
    _, _, verdicts = simulated(replace(DESIGNS["heavy weights"].without_effect(), believes_reverse=True))
    assert verdicts.count("better") / RUNS < 0.05


# The tests below fit every model afresh at normal effort, on confounded logs without propensities. They do not use
# `shared_fits`. At 600 rows no network is tried, so the compiler flags in conftest.py have no effect on them either.
# They find a gross fault, such as a row that is scored by a model that saw it, and not a rate that is off by 2 points.


@pytest.mark.slow
def test_learning_at_the_defaults_seldom_claims_a_gain_that_is_not_there():
    results = []
    for seed in range(120):
        table, _ = World(SCENARIOS[seed % len(SCENARIOS)], effect=0).draw(600, seed)
        results.append(lb.learn_policy(lb.read_log(table, action="action", outcome="outcome"), seed=seed, quiet=True))
    assert {result.test for result in results} == {"forward"}
    claims = sum(result.verdict == "better" for result in results)
    in_errors = np.array([result.gain.value / result.gain.std_error for result in results])
    # A true 2.5% gives more claims once in 1,000 times. But a true 10% gives no more one time in four,
    assert claims <= 9
    # so the gains must also be like 120 standard normal draws, whose mean has sd 0.09 and whose spread has sd 0.065.
    # A rate of 10% needs a mean of 0.68 or a spread of 1.53, which would fail. A rate of 5% would pass half the time.
    assert (in_errors.mean(), in_errors.std()) == (approx(0, abs=0.3), approx(1, abs=0.22))


@pytest.mark.slow
@pytest.mark.parametrize("question", ["evaluate", "learn"])
def test_intervals_from_fitted_models_cover_without_being_too_wide(question):
    """`learn` is tested on a single split here, since only then is the tested policy's true value known."""
    rate, width = rate_and_width(pd.DataFrame(trial(question, seed, rows=600, effort="normal") for seed in range(60)))
    # A true 95% falls under 85% once in 1,000 times, and a true 75% passes one time in 20.
    assert rate >= 0.85
    # 60 / width^2 is chi-squared, so right intervals pass each limit all but once in 1,000 times.
    assert 0.77 < width < 1.4
