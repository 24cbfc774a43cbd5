"""Every pair in the reference's table of options gives the right answer."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy.special import expit
from sklearn.linear_model import LinearRegression

import logged_bandits as lb

pytestmark = pytest.mark.usefixtures("shared_fits")

_TABLE = re.search(
    r"### Options that combine\n\n((?:\|.*\n)+)", (Path(__file__).parents[1] / "docs/reference.md").read_text()
)
_HEADER, _, *_ROWS = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in _TABLE[1].splitlines())
PAIRS = [(row[0], other) for row in _ROWS for other, cell in zip(_HEADER[1:], row[1:], strict=True) if cell == "yes"]
ROLES = {"Clusters": {"cluster": "person"}, "Weights": {"weight": "w"}, "Time": {"time": "day"}}


def log_that_needs(option):
    """B adds 1 for everyone, and half got it. Without an option that describes the log, the answer is wrong."""
    rng = np.random.default_rng(0)
    rows = 4000
    site = rng.integers(40, size=rows)
    hidden = rng.permutation(np.linspace(-1.5, 1.5, 40))[site]
    x = rng.normal(size=rows)
    chance = expit(hidden) if option in ("--categorical", "--propensity-of") else np.full(rows, 0.5)
    treated = rng.random(rows) < chance
    table = pd.DataFrame({"x": x, "action": np.where(treated, "B", "A"), "y": rng.normal(2 * x + hidden + treated)})
    table = table.assign(person=np.arange(rows) // 2, w=rng.integers(1, 3, rows), day=rng.random(rows))
    if option == "--categorical":
        return table.assign(site=site + 0.5), {"features": "x,site", "categorical": "site"}
    if option == "--propensity-of":
        return table.assign(p=chance), {"features": "x", "propensity": "p", "propensity_of": "B"}
    if option == "--count":  # Each row that B did not help is there to be counted 0 times.
        rows_to_skip = table[treated].assign(y=-5.0, n=0)
        return pd.concat([table.assign(n=1), rows_to_skip]), {"features": "x", "count": "n"}
    if option == "--items":
        return table, {"features": "x", "items": pd.DataFrame({"action": ["A", "B"], "dose": [0, 1]})}
    if option == "--candidates":  # C would be better still, but was never on offer.
        items = pd.DataFrame({"action": ["A", "B", "C"], "dose": [0, 1, 2]})
        return table.assign(offered="A B"), {"features": "x", "items": items, "candidates": "offered"}
    if option == "--slot":  # The second slot is left with A.
        return table.assign(place=np.arange(rows) // 2 % 2), {"features": "x", "slot": "place", "propensity": 0.5}
    if option == "--policy-probability":
        return table.assign(q=1.0 * treated), {"features": "x", "propensity": 0.5}
    if option == "--explore":
        return table.assign(chosen_action=table.action, chosen_probability=0.5), {
            "features": "x",
            "action": "chosen_action",
        }
    if option == "--event":  # The share free of it is 0.75 under B and 0.25 under A, where many drop out.
        event, lost = rng.exponential([-1 / np.log(0.25 + 0.5 * treated), np.where(treated, 9, 1.2)])
        table = table.assign(y=np.minimum(event, lost), ended=event <= lost)
        return table, {"features": "x", "event": "ended", "horizon": 1}
    if option == "--at-most":  # The limit leaves B to three quarters.
        return table.assign(harm=1 * treated), {"features": "x"}
    if option in ("--dose", "--shift"):  # The whole dose adds 1, and those with a high x got more of it.
        dose = rng.beta(1 + 0.3 * (x > 0), 1 + 0.3 * (x < 0))
        table = table.assign(action=dose, y=rng.normal(2 * x + dose, 0.5))
        return table, {"features": "x", "dose": True, "dose_range": (0, 1)}
    if option == "--allowed-prefix":
        return table.assign(ok_B=np.arange(rows) % 4 > 0), {"features": "x", "allowed_prefix": "ok_"}
    if option in ("--against", "--by", "--scores", "--detect"):
        return table.assign(side=np.where(x > 0, "high", "low")), {"features": "x,side"}
    lost = treated & (rng.random(rows) < 0.7 * expit(2 * x))
    return table.assign(y=table.y.mask(lost)), {"features": "x", "missing_outcomes": "adjust"}


@pytest.fixture(scope="module")
def client():
    options = {"processes": False, "protocol": "tcp://", "n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as connected:
        yield connected


@pytest.mark.parametrize(("option", "other"), PAIRS)
def test_a_pair_gives_the_true_gain(option, other, request):
    table, roles = log_that_needs(option)
    log = lb.read_log(table, **{"action": "action", "outcome": "y"} | roles, **ROLES.get(other, {}))
    own_model = None if log.catalogue or log.roles.dose else LinearRegression()
    options = {"effort": "quick", "quiet": True, "outcome_model": own_model}
    if other in ("Streaming", "Dask"):
        options |= {"sample_rows": 2000, "scheduler": request.getfixturevalue("client") if other == "Dask" else None}
    if option == "--shift":
        gain = lb.evaluate(log, {"more": lb.Shift(0.2)}, **options).policies[0].gain
        assert gain.value == pytest.approx(0.2 * np.mean(table.action <= 0.8), abs=min(3.5 * gain.std_error, 0.05))
        return
    if option == "--dose":
        learning = lb.learn_policy(log, bandwidth=0.2, holdout=0.5, **options)
        truth = min(learning.recommended_doses.mean, 0.9) - 0.5
        assert (learning.verdict, learning.gain.value) == ("better", pytest.approx(truth, abs=0.1))
        return
    if option in ("--explore", "--detect"):
        detect = 0.1 if option == "--detect" else None
        planned = lb.plan(log, lb.Always("B"), against="A", explore=0.5, detect=detect, **options)
        # With a variance of 5.8 in the outcome, and of 1.8 given x.
        rows = planned.rows_needed.ab_test, planned.rows_needed.exploring
        assert rows == pytest.approx(7.85 * 4 * np.array([5.8, 1.8]) / (detect or planned.gain.value) ** 2, rel=0.15)
        assert (planned.gain.value, planned.exploration_cost.value) == pytest.approx((1, 0.5), abs=0.15)
        return
    options |= {"--against": {"against": "A"}, "--by": {"by": "side"}}.get(option, {})
    truth = {"--against": 1, "--event": 0.25}.get(option, 0.5)
    if option in ("--at-most", "--allowed-prefix"):
        learning = lb.learn_policy(log, at_most={"harm": 0.75} if "harm" in table else None, **options)
        assert learning.action_shares["B"] == pytest.approx(0.75, abs=0.02)
        assert learning.gain.value == pytest.approx(0.25, abs=3.5 * learning.gain.std_error)
        assert [one.change.value for one in learning.other_outcomes.values()] == pytest.approx(
            [0.25] * ("harm" in table), abs=0.04
        )
        return
    evaluation = lb.evaluate(log, {"B": lb.PolicyProbability("q") if "q" in table else lb.Always("B")}, **options)
    learning = lb.learn_policy(log, **options)
    assert learning.test == ("split" if "sample_rows" in options else "forward")
    for result, found in ((evaluation, evaluation.policies[0]), (learning, learning)):
        if option == "--slot" and found is learning:
            assert [gain.value for gain in found.gains_by.values()] == pytest.approx([0.5, -0.5], abs=0.25)
            continue
        assert found.verdict == "better"
        assert len(found.gains_by) == 2 * (option in ("--by", "--slot"))
        for gain in (found.gain, *found.gains_by.values()):
            assert gain.value == pytest.approx(truth, abs=min(3.5 * gain.std_error, 0.25))
        if option == "--scores":
            rows = result.scores().dropna(subset="score:B")
            gains = rows["score:B"] - rows.outcome
            assert np.average(gains, weights=rows.sampling_weight) == pytest.approx(found.gain.value, abs=0.02)
