"""Each option gives the right answer with clusters, weights, time, streaming and Dask.

Every log is built so that its case fails if the setting is ignored, and likewise the option.
"""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from pytest import approx  # noqa: PT013
from scipy.special import expit
from sklearn.linear_model import LinearRegression

import logged_bandits as lb
from tests.tables import streaming

pytestmark = pytest.mark.usefixtures("shared_fits")

SETTINGS = ("Clusters", "Weights", "Time", "Streaming", "Dask")
STREAMED = ("Streaming", "Dask")
ROLES = {"Clusters": {"cluster": "person"}, "Weights": {"weight": "w"}, "Time": {"time": "day"}}
# Each option is tested in every setting.
EVALUATED = (
    "--categorical",
    "--count",
    "--propensity-of",
    "--missing-outcomes",
    "--against",
    "--by",
    "--scores",
    "--items",
    "--candidates",
    "--slot",
    "--policy-probability",
    "--event",
)
PLANNED = ("--explore", "--detect")
LIMITED = ("--at-most", "--allowed-prefix")
QUICK_TIER = {
    ("--count", "Clusters"),
    ("--candidates", "Weights"),
    ("--detect", "Time"),
    ("--event", "Streaming"),
    ("--allowed-prefix", "Streaming"),
    ("--scores", "Dask"),
    ("--shift", "Time"),
}
RECORDED = ("--propensity-of", "--slot", "--policy-probability", "--explore")  # These logs have their propensities.

ROWS, CLUSTERS, SAMPLE_ROWS = 4000, 80, 2000
EVENT_EFFECT = 0.4
RISE = 10  # Of the outcome, from the first day to the last.
TREND_VARIANCE = RISE**2 / 12


def pairs(options):
    return [
        pytest.param(option, setting, marks=() if (option, setting) in QUICK_TIER else pytest.mark.slow)
        for option in options
        for setting in SETTINGS
    ]


def cases_that_need(setting, rng):
    """B's effect averages 1, and half get B.

    Clusters: the effect is 0 for half of the people and 2 for the rest, so intervals by row are far too narrow.
    Weights: it is 2 for the quarter of the rows that weigh 3, and otherwise 0, so its unweighted mean is 0.5.
    Time: the outcome rises while B becomes rarer, so time is a confounder.
    """
    person = rng.permutation(ROWS) % CLUSTERS
    heavy = rng.permutation(ROWS) < ROWS / 4
    day = rng.random(ROWS)
    columns = {
        "Clusters": {"person": person, "effect": 2.0 * (person % 2)},
        "Weights": {"w": 1 + 2 * heavy, "effect": 2.0 * heavy},
        "Time": {"day": day, "trend": day - 0.5},
    }
    return pd.DataFrame({"x": rng.normal(size=ROWS), "effect": 1.0, "trend": 0.0} | columns.get(setting, {}))


def log_that_needs(option, setting):
    """A table and its roles. Without an option that describes the log, the answer is wrong."""
    rng = np.random.default_rng(0)
    table = cases_that_need(setting, rng)
    x, effect, trend = table.x, table.pop("effect"), table.pop("trend")
    site = rng.integers(40, size=ROWS)
    hidden = rng.permutation(np.linspace(-1.5, 1.5, 40))[site] * (option in ("--categorical", "--propensity-of"))
    chance = expit(hidden - 3 * trend * (option not in RECORDED))
    treated = rng.random(ROWS) < chance
    untreated_outcome = rng.normal(2 * x + hidden + RISE * trend, 0.5)
    if setting == "Clusters" and option in PLANNED:  # A plan takes a person's residual to hold under any action.
        untreated_outcome, effect = untreated_outcome + effect, 1.0
    table = table.assign(action=np.where(treated, "B", "A"), y=untreated_outcome + effect * treated)
    if option == "--categorical":  # Sites are recognised as codes without it, but the wards are not.
        ward = np.arange(ROWS) % 6
        table = table.assign(site=site + 0.5, ward=ward + 0.5, y=table.y + 20 * (ward % 2))
        return table, {"features": "x,site,ward", "categorical": "site,ward"}
    if option == "--propensity-of":
        return table.assign(p=chance), {"features": "x", "propensity": "p", "propensity_of": "B"}
    if option == "--count":  # Each row that B did not help is there to be counted 0 times.
        rows_to_skip = table[treated].assign(y=-5.0, n=0)
        return pd.concat([table.assign(n=1), rows_to_skip], ignore_index=True), {"features": "x", "count": "n"}
    if option == "--items":
        return table, {"features": "x", "items": pd.DataFrame({"action": ["A", "B"], "dose": [0, 1]})}
    if option == "--candidates":  # C would be better still, but was never on offer.
        items = pd.DataFrame({"action": ["A", "B", "C"], "dose": [0, 1, 2]})
        return table.assign(offered="A B"), {"features": "x", "items": items, "candidates": "offered"}
    if option == "--slot":  # The second slot is left with A.
        return table.assign(place=np.arange(ROWS) // 2 % 2), {"features": "x", "slot": "place", "propensity": 0.5}
    if option == "--policy-probability":
        return table.assign(q=1.0 * treated), {"features": "x", "propensity": 0.5}
    if option == "--explore":
        served = table.assign(chosen_action=table.action, chosen_probability=0.5)
        return served, {"features": "x", "action": "chosen_action"}
    if option == "--event":  # Many drop out under A.
        event_free = 0.5 + EVENT_EFFECT * effect * (treated - 0.5) + 0.55 * trend
        event, lost = rng.exponential([-1 / np.log(event_free), np.where(treated, 9, 1.2)])
        table = table.assign(y=np.minimum(event, lost), ended=event <= lost)
        return table, {"features": "x", "event": "ended", "horizon": 1}
    if option == "--at-most":  # The limit leaves B to three quarters.
        return table.assign(harm=1 * treated), {"features": "x"}
    if option in ("--dose", "--shift"):  # The whole dose has B's effect, and those with a high x got more of it.
        leaning = 0.3 * np.sign(x) - 1.2 * trend
        dose = rng.beta(1 + leaning.clip(lower=0), 1 - leaning.clip(upper=0))
        table = table.assign(action=dose, y=untreated_outcome + effect * dose)
        return table, {"features": "x", "dose": True, "dose_range": (0, 1)}
    if option == "--allowed-prefix":
        return table.assign(ok_B=np.arange(ROWS) % 4 > 0), {"features": "x", "allowed_prefix": "ok_"}
    if option in ("--against", "--by", "--scores", "--detect"):
        return table.assign(side=np.where(x > 0, "high", "low")), {"features": "x,side"}
    assert option == "--missing-outcomes"
    lost = treated & (rng.random(ROWS) < 0.7 * expit(2 * x))
    return table.assign(y=table.y.mask(lost)), {"features": "x", "missing_outcomes": "adjust"}


@dataclass
class Case:
    setting: str
    table: pd.DataFrame
    log: Any
    options: dict

    def ask(self, question, *policies, **options):
        """The result, once it is known to have been streamed, or summed on the cluster, if the setting says so."""
        tasks_before = self._tasks_run()
        result = question(self.log, *policies, **self.options, **options)
        if self.setting in STREAMED:
            # A policy's probabilities are judged without a model, and so without a sample.
            fits_models = question is lb.learn_policy or "q" not in self.table
            assert result.sample_rows == approx(SAMPLE_ROWS * fits_models, rel=0.1)
            # The mean of the whole log shows that the rows outside the sample were read.
            if question is not lb.learn_policy and self.table.y.notna().all() and "ended" not in self.table:
                assert result.current_practice.value == approx(np.average(self.table.y, weights=self.table.get("n")))
        if self.setting == "Dask":  # Connecting takes one task, sending the models two, and each partition one.
            assert self._tasks_run() - tasks_before > 3
        return result

    def _tasks_run(self):
        client = self.options.get("scheduler")
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) if client else 0

    def practice(self, scored=1.0):
        """The share that got B, or the mean dose, among the rows that are scored. With time, those are the latest."""
        rows = self.table[:ROWS]
        rows = rows[rows.day > 1 - scored] if self.setting == "Time" else rows
        return np.average(
            rows.action if "dose" in self.log.roles.options else rows.action == "B", weights=rows.get("w")
        )

    def check(self, gain, truth, *, scored=1.0):
        """`scored` is the share of the log that the gain rests on."""
        # Sound code misses by 3.5 standard errors once in 2,000 times. The cap keeps a wide interval from passing.
        assert gain.value == approx(truth, abs=min(3.5 * gain.std_error, 0.4 * abs(truth)))
        if self.setting == "Clusters":
            # A cluster's gain is 0 or twice the truth. The rows' noise adds a little to the error that this causes,
            # and alone is under 0.8 of it.
            between_clusters = abs(truth) / np.sqrt(CLUSTERS * scored)
            assert 0.8 < gain.std_error / between_clusters < 1.6


@pytest.fixture(scope="module")
def client():
    options = {"processes": False, "protocol": "tcp://", "n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as connected:
        yield connected


@pytest.fixture
def case(option, setting, saved, request):
    table, roles = log_that_needs(option, setting)
    roles = {"action": "action", "outcome": "y"} | roles | ROLES.get(setting, {})
    is_streamed = setting in STREAMED
    with streaming(batch_rows=1500) if is_streamed else nullcontext():
        log = lb.read_log(saved(table, "log.parquet") if is_streamed else table, **roles)
        options = {"effort": "quick", "quiet": True}
        if log.roles.options.keys().isdisjoint({"items", "dose"}):
            options["outcome_model"] = LinearRegression()
        if is_streamed:
            options["sample_rows"] = SAMPLE_ROWS
        if setting == "Dask":
            options["scheduler"] = request.getfixturevalue("client")
        yield Case(setting, table, log, options)


@pytest.mark.parametrize(("option", "setting"), pairs(EVALUATED))
def test_evaluating_and_learning_give_the_true_gain(option, setting, case):
    options = {"--against": {"against": "A"}, "--by": {"by": "side"}}.get(option, {})
    policy = lb.PolicyProbability("q") if option == "--policy-probability" else lb.Always("B")
    evaluation = case.ask(lb.evaluate, {"B": policy}, **options)
    learning = case.ask(lb.learn_policy, **options)
    assert learning.test == ("split" if "sample_rows" in case.options else "forward")
    for result, found, scored in ((evaluation, evaluation.policies[0], 1.0), (learning, learning, 0.8)):
        practice = 0 if option == "--against" else case.practice(scored)
        truth = (1 - practice) * (EVENT_EFFECT if option == "--event" else 1)
        assert len(found.gains_by) == 2 * (option in ("--by", "--slot"))
        if option == "--slot" and found is learning:
            for gain, of_slot in zip(found.gains_by.values(), (truth, truth - 1), strict=True):
                case.check(gain, of_slot, scored=scored)
            continue
        assert found.verdict == "better"
        for gain in (found.gain, *found.gains_by.values()):
            case.check(gain, truth, scored=scored)
        if option == "--scores":
            rows = result.scores().dropna(subset="score:B")
            gains = rows["score:B"] - rows.outcome
            assert np.average(gains, weights=rows.sampling_weight) == approx(found.gain.value, abs=0.02)
    if option == "--categorical":  # A line through the wards would leave a variance of 90, and an error of 0.15.
        assert evaluation.policies[0].gain.std_error < 0.1
    if option == "--missing-outcomes":  # The outcomes that are left average 0.14.
        assert evaluation.current_practice.value == approx(0.5, abs=0.18)
    if setting == "Time" and option in RECORDED:
        # Recorded propensities leave nothing confounded. But an outcome model without the time would leave the
        # trend in the standard error, and the rows that test the learning would not be the latest.
        assert learning.gain.std_error < np.sqrt(TREND_VARIANCE / ROWS)
        assert learning.current_practice.value == approx(case.table.y[case.table.day > 0.2].mean(), abs=0.05)


@pytest.mark.parametrize(("option", "setting"), pairs(LIMITED))
def test_a_limited_policy_gives_the_true_gain(option, case):
    learning = case.ask(lb.learn_policy, at_most={"harm": 0.75} if option == "--at-most" else None)
    assert learning.action_shares["B"] == approx(0.75, abs=0.02)
    more_of_b = 0.75 - case.practice(scored=0.8)
    case.check(learning.gain, more_of_b, scored=0.8)
    harms = [one.change.value for one in learning.other_outcomes.values()]
    assert harms == approx([more_of_b] * (option == "--at-most"), abs=0.04)


@pytest.mark.parametrize(("option", "setting"), pairs(PLANNED))
def test_a_plan_gives_the_true_rows(option, setting, case):
    detect = 0.1 if option == "--detect" else None
    planned = case.ask(lb.plan, lb.Always("B"), against="A", explore=0.5, detect=detect)
    assert (planned.gain.value, planned.exploration_cost.value) == approx((1, 0.5), abs=0.15)
    # The outcome's variance, averaged over the two actions: in all for an A/B test, and given x for exploring.
    variances = np.array([4.25, 0.25])
    variances += {
        "Clusters": ROWS / CLUSTERS,  # All of a person's rows share a term with a variance of 1.
        "Weights": 0.5,  # The effect has a variance of 1, and only B's outcomes have it.
        "Time": (TREND_VARIANCE, 0),
    }.get(setting, 0)
    rows = 7.85 * 4 * variances / (detect or planned.gain.value) ** 2  # 7.85 is (1.96 + 0.84)^2.
    # A variance from 80 clusters is the least exact, with a standard deviation of 7%.
    assert planned.rows_needed.ab_test == approx(rows[0], rel=0.2 if setting == "Clusters" else 0.1)
    # Exploring adds a few rows for the wider intervals of a small log.
    assert planned.rows_needed.exploring == approx(rows[1], rel=0.2, abs=5)


@pytest.mark.parametrize(("option", "setting"), pairs(["--dose"]))
def test_a_learned_dose_gives_the_true_gain(case):
    learning = case.ask(lb.learn_policy, bandwidth=0.4, holdout=0.5)
    assert learning.verdict == "better"
    # The window around the highest dose is centred on 0.8.
    case.check(learning.gain, min(learning.recommended_doses.mean, 0.8) - case.practice(scored=0.5), scored=0.5)


@pytest.mark.parametrize(("option", "setting"), pairs(["--shift"]))
def test_a_shift_gives_the_true_gain(case):
    gain = case.ask(lb.evaluate, {"more": lb.Shift(0.2)}).policies[0].gain
    case.check(gain, 0.2 * np.mean(case.table.action <= 0.8))
