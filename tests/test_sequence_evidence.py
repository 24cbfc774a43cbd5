"""The values of regimes, and the effects of single steps, against known truths."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from sklearn.dummy import DummyClassifier, DummyRegressor

import logged_bandits as lb
from benchmarks.sequence_designs import DESIGNS
from benchmarks.sequences import evaluated
from logged_bandits.sequences.weights import Weights
from tests.sequence_logs import FLAGS, LINEAR, QUICK, is_near, read, regime, tiring
from tests.tables import codes, streaming

SEND = lb.Always("send")


def of_design(name, seed=0, units=None, **options):
    design = DESIGNS[name]
    return lb.read_log(design.table(seed, units), **design.roles | options)


def test_a_loss_that_follows_the_outcome_is_adjusted_for():
    """Taking it for a missing first outcome would give +0.29."""
    result = lb.evaluate(of_design("Loss", units=6000), {"it": lb.Always(1)}, **LINEAR)
    assert is_near(result.current_practice, 0, 0.03)
    assert is_near(result.policies[0].value, 0, 0.05)


def test_every_regime_in_hernan_and_robins_table_is_worth_60():
    counts = [24, 16, 24, 96, 48, 32, 16, 64]
    first, ill, second = np.repeat(list(itertools.product((0, 1), repeat=3)), 10 * np.array(counts), axis=0).T
    y = np.repeat([84, 84, 52, 52, 76, 76, 44, 44], 10 * np.array(counts))
    steps = [{"step": 1, "ill": 0, "action": first}, {"step": 2, "ill": ill, "action": second}]
    table = pd.concat(pd.DataFrame({"unit": np.arange(len(y)), "y": y, **one}) for one in steps)
    regimes = {str(actions): lb.Sequence(actions) for actions in itertools.product((0, 1), repeat=2)}
    result = lb.evaluate(read(table, features="ill"), regimes, **QUICK)
    assert [one.value.value for one in result.policies] == approx([60] * 4, abs=0.15)
    assert {one.verdict for one in result.policies} == {"not_shown"}


@pytest.mark.parametrize(
    ("name", "truths", "most_error"),
    [("Zhang", (1024.4, 1082.6, 913.6), 12), ("Zhao", (-4.35, -11.5, 2.83), 1), ("Dropout", (0.79, 0, 1.645), 0.4)],
)
def test_the_published_designs_give_their_values(name, truths, most_error):
    result = lb.evaluate(of_design(name, seed=1), {"never": lb.Always(0), "always": lb.Always(1)}, **QUICK)
    found = [result.current_practice, *(one.value for one in result.policies)]
    assert [is_near(one, truth, most_error) for one, truth in zip(found, truths, strict=True)] == [True] * 3
    assert result.policies[1].gain.value == approx(found[2].value - found[0].value)


@pytest.mark.slow
def test_either_model_may_be_wrong_but_not_both():
    def error(**models):
        logs = (of_design("Dropout", seed, 4000) for seed in range(12))
        return np.mean([regime(log, lb.Always(1), **models).value.value for log in logs]) - 1.645

    assert abs(error(propensity_model=DummyClassifier())) < 0.15
    assert abs(error(outcome_model=DummyRegressor())) < 0.4
    assert error(outcome_model=DummyRegressor(), propensity_model=DummyClassifier()) < -1


def test_capped_weights_are_the_running_products_cut_at_the_cap():
    rng = np.random.default_rng(0)
    steps = read(tiring(50, steps=5)).usual.held.steps
    ratios, seen, stays = rng.exponential(1.5, (3, len(steps))) * (rng.random((3, len(steps))) > 0.05)
    weights = Weights(*[None] * 7)._replace(seen=seen, stays=stays)

    def products(weights):
        return np.column_stack([ratios * weights.seen, weights.stays]).reshape(50, -1).cumprod(axis=1)

    assert products(weights.capped(steps, ratios, 4)) == approx(products(weights).clip(max=4))
    assert weights.capped(steps, ratios, products(weights).max() + 1) is None


def test_one_heavy_unit_widens_the_interval_but_hardly_moves_the_estimate():
    table = tiring(1000).assign(p=0.5)
    heavy = table.unit == table.unit[(table.action == "send").groupby(table.unit).transform("all")].iloc[0]
    table.loc[heavy & (table.step == 3), ["p", "x", "y"]] = 0.012, 0, 4
    regimes = {"it": SEND, "other": lb.Always("wait")}
    ours, full = (lb.evaluate(read(table, propensity="p"), regimes, **models) for models in (QUICK, LINEAR))
    found = ours.policies[0]
    assert abs(found.value.value - 2) < 0.5 < abs(full.policies[0].value.value - 2)
    assert found.value.low < 2 < full.policies[0].value.value < found.value.high
    assert found.gain.value == approx(found.value.value - ours.current_practice.value)
    negated = read(table.assign(y=-table.y), propensity="p", minimize=True)
    assert lb.evaluate(negated, regimes, **QUICK).policies[0].gain.value == approx(found.gain.value, abs=0.05)


def test_a_long_regime_can_be_tested_only_in_part():
    log = of_design("Fatigue")
    whole, in_part = (lb.evaluate(log, {"never": lb.Always(0)}, follow=share, **LINEAR) for share in (None, 0.25))
    assert (whole.policies[0].verdict, "too_many_steps" in codes(whole)) == ("unsupported", True)
    assert whole.policies[0].gain.low < 0.453 < whole.policies[0].gain.high
    assert is_near(in_part.policies[0].gain, 0.453 / 4, 0.03)
    assert "25% of the steps" in " ".join(str(in_part).split())
    effective = [one.regimes[1].effective_units for one in lb.diagnose(log, **QUICK).support_by_step[:4]]
    assert effective == approx([1000, 500, 250, 125], rel=0.2)


def test_a_message_that_gains_at_once_can_lose_in_the_end(tmp_path):
    result = lb.estimate_effects(of_design("Fatigue", units=4000), follow=0.25, **LINEAR)
    assert is_near(result.immediate_effects["1"], 0.06, 0.005)
    assert is_near(result.lasting_effects["1"], -0.075, 0.015)
    assert result.average_effects["1"].value == approx(
        result.action_values["1"].value - result.action_values["0"].value
    )
    last = result.effects_by_step[-1]
    assert last.lasting_effects["1"].value == approx(last.immediate_effects["1"].value, abs=0.01)
    result.save(tmp_path)
    assert "Lasting effect of 1" in (tmp_path / "report.html").read_text()
    assert str(lb.load_result(tmp_path)) == str(result)


def test_each_way_to_give_a_regime_gives_the_same_value():
    table = tiring(300)
    table["rule"] = np.where(table.step == 2, "wait", "send")
    table["q_send"], table["q_wait"] = 1 * (table.rule == "send"), 1 * (table.rule == "wait")
    ways = [
        lb.Sequence("send, wait, SEND"),
        lb.PolicyColumn("rule"),
        lb.PolicyPrefix("q_"),
        lambda rows: np.where(rows.step == 2, "wait", "send"),
    ]
    result = lb.evaluate(read(table, features="x"), dict(zip("abcd", ways, strict=True)), **LINEAR)
    assert [one.value.value for one in result.policies] == approx([result.policies[0].value.value] * 4)
    assert is_near(result.policies[0].value, 1.5, 0.25)


def test_a_function_may_read_the_past_but_not_the_future():
    log = read(tiring(), propensity=0.5)
    alternating = regime(log, lambda rows: np.where(rows["previous action"] == "send", "wait", "send"))
    assert alternating.value.value == approx(regime(log, lb.Sequence("send,wait,send")).value.value, abs=0.05)
    with pytest.raises(lb.InputError, match="later rows are taken away"):
        regime(log, lambda rows: np.where(rows.groupby("unit").x.transform("mean") > 0, "send", "wait"))
    with pytest.raises(lb.InputError, match="has 2 actions, and the log has 3 steps"):
        regime(log, lb.Sequence("send,wait"))


def test_gains_agree_with_each_other_and_turn_with_the_aim():
    table = tiring()
    both = lb.evaluate(read(table), {"send": SEND, "wait": lb.Always("wait")}, **LINEAR).policies
    assert regime(read(table), SEND, against="wait").gain.value == approx(both[0].gain.value - both[1].gain.value)
    lowering = regime(read(table, minimize=True), SEND)
    assert (lowering.gain.value, lowering.verdict) == (approx(-both[0].gain.value), "worse")
    assert is_near(regime(read(table, discount=0.5), SEND).value, 1 + 0.25 + 0.125, 0.1)


def test_what_such_histories_never_got_is_not_extrapolated_to():
    table = tiring()
    barred = (table.step == 2) & (table.x > 0)
    table = table.assign(action=table.action.mask(barred, "wait"), y=table.y.mask(barred, 0))
    for policy in (SEND, lb.Always("post")):
        found = regime(read(table), policy, outcome_model=None)
        assert (found.verdict, found.unsupported_share > 0.3) == ("unsupported", True)


def remissions(units, censoring):
    """Two rows of a month each. Treatment halves that month's hazard, and the frail die and leave more often."""
    rng = np.random.default_rng(0)
    frail, rows, going_on = rng.integers(2, size=units), [], np.ones(units, bool)
    for step in (1, 2):
        action = rng.integers(2, size=units)
        death = rng.exponential(1 / ((0.2 + 0.6 * frail) * (1 - action / 2)))
        leaves = rng.exponential(1 / (0.1 + 0.6 * frail))
        leaves = np.where(leaves < 1, 1, np.inf) if censoring == "at the row's end" else leaves
        columns = {"unit": np.arange(units), "step": step, "frail": frail, "action": action}
        stop = np.minimum(np.minimum(death, leaves), 1)
        rows.append(pd.DataFrame(columns | {"y": step - 1 + stop, "died": 1 * (death == stop)})[going_on])
        going_on = going_on & (death > 1) & (leaves > 1)
    return pd.concat(rows)


@pytest.mark.parametrize("censoring", ["within the row", "at the row's end"])
@pytest.mark.parametrize("measure", ["survival", "time"])
def test_an_event_is_judged_at_the_horizon_despite_censoring(censoring, measure):
    log = read(remissions(6000, censoring), event="died", horizon=1.8, measure=measure, propensity=0.5)
    rates = np.array([0.1, 0.4])
    truth = np.mean(np.exp(-1.8 * rates) if measure == "survival" else -np.expm1(-1.8 * rates) / rates)
    found = regime(log, lb.Always(1))
    assert (is_near(found.value, truth, 0.02), found.verdict) == (True, "better")


@pytest.mark.parametrize(
    ("change", "horizon", "words"),
    [
        (lambda t: t, 5, "No unit was followed to --horizon 5"),
        (lambda t: t.assign(y=t.y - t.step + 1), 0.9, "goes back in time"),
        (lambda t: t.assign(died=t.groupby("unit").died.transform("max")), 1.5, "and later rows too"),
    ],
)
def test_times_that_are_not_those_of_each_rows_end_are_refused(change, horizon, words):
    with pytest.raises(lb.InputError, match=words):
        read(change(remissions(300, "within the row")), event="died", horizon=horizon)


def test_a_unit_that_leaves_at_remission_is_stood_in_for_by_others_in_remission():
    """No action has an effect. Taking such a unit for one still in danger would show a gain of 0.06."""
    rng = np.random.default_rng(0)
    unit, action = np.arange(6000), rng.integers(2, size=6000)
    end, remits = rng.exponential(0.5, 6000), rng.random(6000) < 0.5
    columns = {"unit": unit, "step": 1, "action": action, "y": end, "how": np.where(remits, "remission", "death")}
    first = pd.DataFrame(columns)
    stays = remits & (rng.random(6000) > np.where(action, 0.05, 0.4))
    table = pd.concat([first, first[stays].assign(step=2, y=99, how="alive", action=rng.integers(2, size=stays.sum()))])
    result = lb.evaluate(
        read(table, event="how", success="death", horizon=5, propensity=0.5), {"it": lb.Always(0)}, **LINEAR
    )
    assert is_near(result.current_practice, 0.5, 0.01)
    assert is_near(result.policies[0].value, 0.5, 0.015)


def test_a_last_row_that_is_labelled_as_going_on_needs_the_users_word():
    rng = np.random.default_rng(0)
    remits = rng.random(3000) < 0.5
    columns = {"unit": np.arange(3000), "step": 1, "action": rng.integers(2, size=3000), "y": rng.random(3000)}
    first = pd.DataFrame(columns | {"how": np.where(remits, "alive", "death")})
    stays = rng.random(3000) < 0.4
    table = pd.concat([first, first[remits & stays].assign(step=2, y=9, how="censored")])
    options = {"event": "how", "success": "death", "horizon": 5, "propensity": 0.5}
    with pytest.raises(lb.InputError, match="give --censored 'censored'"):
        read(table, **options)
    with_rows = pd.concat([table, first[remits & ~stays].assign(step=2, action=np.nan, how="censored")])
    for log in (read(table, censored="censored", **options), read(with_rows, **options)):
        assert is_near(lb.diagnose(log, **LINEAR).current_practice, 0.5, 0.012)


def test_a_streamed_log_scores_every_unit_whole(saved):
    table = tiring(1500).sample(frac=1, random_state=0)
    held = lb.evaluate(read(table), {"it": SEND}, **LINEAR)
    with streaming():
        log = read(saved(table))
        fitting, sampled = (lb.evaluate(log, {"it": SEND}, sample_rows=rows, **LINEAR) for rows in (None, 1500))
        effects = lb.estimate_effects(log, sample_rows=1500, **LINEAR)
        learning = lb.learn_policy(log, sample_rows=1500, **LINEAR)
    assert fitting.policies[0].value.value == approx(held.policies[0].value.value)
    assert (sampled.units, sampled.sample_rows) == (1500, approx(1500, rel=0.15))
    assert sampled.current_practice.value == approx(table.y.sum() / 1500)
    assert is_near(sampled.policies[0].value, 2, 0.1)
    assert is_near(effects.lasting_effects["wait"], -2 / 3, 0.04)
    assert (learning.training_units + learning.holdout_units, learning.verdict) == (1500, "better")


@pytest.mark.slow
def test_dask_gives_the_local_answer(saved):
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "protocol": "tcp://", "n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, streaming():
        log = read(saved(tiring(1000), "log.parquet"))
        for ask in (
            partial(lb.evaluate, log, {"it": SEND}),
            partial(lb.learn_policy, log),
            partial(lb.estimate_effects, log),
        ):
            local, remote = (ask(sample_rows=1500, scheduler=one, **QUICK) for one in (None, cluster.scheduler_address))
            assert local.to_dict() == remote.to_dict()


def test_the_command_line_takes_a_sequence(cli, saved):
    run = cli("evaluate", saved(tiring(200)), *FLAGS, "--sequence", "send,wait,send", "--effort", "quick", "--json")
    assert [run.json[key] for key in ("units", "steps", "follow")] == [200, 3, 1]
    assert run.json["policies"][0]["action_shares"] == approx({"send": 2 / 3, "wait": 1 / 3})


@pytest.mark.slow
def test_intervals_cover_on_random_worlds():
    """Over 40 logs, a true 95% falls under 34 once in 300 times."""
    practice, value, _, false_better, *_ = np.sum(
        [evaluated("Random", seed, "quick") for seed in range(100, 140)], axis=0
    )
    assert min(practice, value) >= 34
    assert false_better <= 3


def test_calgb_gives_the_published_survival(real_data):
    roles = {
        "outcome": "stop",
        "event": "ended_by",
        "success": "death",
        "censored": "censored,no_consent",
        "horizon": 12,
    }
    log = read(real_data / "sequences/calgb8923.parquet", **roles, propensity=0.5, features="age,sex,race,wbc")
    regimes = {str(actions): lb.Sequence(actions) for actions in itertools.product((0, 1), repeat=2)}
    values = [one.value.value for one in lb.evaluate(log, regimes, **QUICK).policies]
    assert values == approx([0.412, 0.431, 0.439, 0.487], abs=0.04)
