"""Doses, as a user meets them."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from sklearn.linear_model import LinearRegression

import logged_bandits as lb
from tests.dose_logs import around, density, dose_log, mean_outcome, tilted
from tests.tables import codes, flat, message, streaming

pytestmark = pytest.mark.usefixtures("shared_fits")

QUICK = {"effort": "quick", "quiet": True}
ROLES = ("--action", "dose", "--outcome", "y", "--dose", "--effort", "quick")


@pytest.fixture(scope="module")
def table():
    return tilted()


@pytest.fixture(scope="module")
def log(table):
    return dose_log(table, dose_range=(0, 1))


@pytest.fixture(scope="module")
def learned(log):
    return lb.learn_policy(log, **QUICK)


@pytest.fixture(scope="module")
def model(learned, tmp_path_factory):
    learned.save(folder := tmp_path_factory.mktemp("doses"))
    return folder / "model.zip"


def holds(estimate, truth):
    """With room for the one run in twenty that misses."""
    return estimate.low - estimate.std_error <= truth <= estimate.high + estimate.std_error


def evaluated(log, policy, **options):
    return lb.evaluate(log, {"it": policy}, **QUICK | options)


def test_each_case_gets_its_own_amount_and_the_evidence_is_for_the_window(table, learned):
    doses = learned.policy.predict(table)
    assert pd.Series(doses).groupby(table.x).median().tolist() == approx([0.35, 0.65], abs=0.04)
    assert learned.verdict == "better"
    assert holds(learned.value, around(table.x, doses, learned.bandwidth).mean())
    assert f"give or take a bandwidth of {learned.bandwidth:g}" in " ".join(str(learned).split())
    assert learned.recommended_doses.mean == approx(doses.mean())


def test_a_saved_policy_writes_numbers_and_decides_one_case_alike(table, learned, model, cli, saved, tmp_path):
    run = cli("predict", model, saved(table[:40], "new.parquet"), "--out", tmp_path / "out.parquet", "--json")
    written = pd.read_parquet(tmp_path / "out.parquet")
    policy = lb.load(model)
    singly = [policy.decide(case).action for case in table[:40].to_dict("records")]
    assert written.recommended_action.tolist() == singly == learned.policy.predict(table[:40]).tolist()
    assert written.recommended_action.between(written.usual_low, written.usual_high).all()
    assert run.json["mean_dose"] == approx(np.mean(singly))


def test_a_model_gets_no_verdict_on_its_own_rows_and_one_on_new_ones(log, learned):
    assert evaluated(log, learned).policies[0].verdict is None
    assert evaluated(dose_log(tilted(800, seed=1)), learned).policies[0].verdict == "better"


def test_an_amount_a_column_a_function_and_a_shift(table):
    table = table.assign(rule=0.35 + 0.3 * table.x)
    policies = {
        "half": lb.Always("0.5"),
        "column": lb.PolicyColumn("rule"),
        "function": lambda cases: 0.35 + 0.3 * cases.x,
        "less": lb.Shift(-0.1),
    }
    result = lb.evaluate(dose_log(table, dose_range=(0, 1)), policies, bandwidth=0.1, by="x", **QUICK)
    half, column, function, less = result.policies
    assert holds(half.value, around(table.x, 0.5, 0.1).mean())
    assert holds(column.value, around(table.x, table.rule, 0.1).mean())
    assert function.value == column.value
    moved = (table.dose - 0.1).where(table.dose >= 0.1, table.dose)
    changes = mean_outcome(table.x, moved) - mean_outcome(table.x, table.dose)
    assert all(map(holds, [less.gain, *less.gains_by.values()], [changes.mean(), *changes.groupby(table.x).mean()]))
    assert (less.mean_dose, less.shift, less.sensitivity) == (approx(moved.mean()), -0.1, None)
    assert f"would take {np.mean(table.dose < 0.1):.1%}" in message(result, "shift_leaves_range")


def test_against_another_amount(table, log):
    result = lb.evaluate(log, {"half": lb.Always(0.5), "more": lb.Shift(0.1)}, against="0.8", bandwidth=0.1, **QUICK)
    baseline = around(table.x, 0.8, 0.1).mean()
    moved = (table.dose + 0.1).where(table.dose <= 0.9, table.dose)
    assert holds(result.policies[0].gain, around(table.x, 0.5, 0.1).mean() - baseline)
    assert holds(result.policies[1].gain, mean_outcome(table.x, moved).mean() - baseline)


def test_the_curve_undoes_the_confounding_by_group_too(table, log, tmp_path):
    result = lb.estimate_effects(dose_log(table.assign(harm=3 * table.dose)), by="x", also="harm", **QUICK)
    curve = result.dose_curve
    truth = np.array([mean_outcome(table.x, point.dose).mean() for point in curve])
    assert np.mean([holds(point.value, true) for point, true in zip(curve, truth, strict=True)]) > 0.9
    assert curve[-3].naive - truth[-3] > 0.8
    peaks = [max(points, key=lambda point: point.value.low).dose for points in result.dose_curves_by.values()]
    assert peaks == approx([0.35, 0.65], abs=0.1)
    assert (result.dose_matters, result.by_p_value < 0.001) == (True, True)
    assert [one.value.value for one in result.other_dose_curves["harm"]] == approx(
        [3 * one.dose for one in curve], abs=0.05
    )
    result.save(tmp_path)
    assert "Unadjusted mean, dashed" in (tmp_path / "report.html").read_text()
    assert not (tmp_path / "model.zip").exists()


def test_a_dose_that_does_nothing_is_not_said_to_matter(table):
    log = dose_log(table.assign(y=table.y - mean_outcome(table.x, table.dose) + 2 * table.x))
    result = lb.estimate_effects(log, by="x", **QUICK)
    assert (result.dose_matters, result.by_p_value > 0.05) == (False, True)
    assert result.dose_curve[-1].naive - result.dose_curve[0].naive > 1


def test_recorded_densities_are_used_and_wrong_ones_void_the_verdict(table):
    table = table.assign(p=density(table.x, table.dose))
    result = evaluated(dose_log(table, propensity="p"), lb.Always(0.5), estimator="snips")
    assert (result.policies[0].verdict, result.diagnostics["density_ratio"]) == ("better", approx(1, abs=0.05))
    assert result.scores().propensity.to_numpy() == approx(table.p)
    in_other_units = evaluated(dose_log(table.assign(dose=table.dose * 10), propensity="p"), lb.Always(5))
    assert (in_other_units.policies[0].verdict, "propensity_mismatch" in codes(in_other_units)) == (None, True)


def test_a_spike_is_judged_exactly_and_recommended_where_it_is_best(table):
    untreated = np.arange(len(table)) % 3 == 0
    noise = table.y - mean_outcome(table.x, table.dose)
    table = table.assign(dose=table.dose.mask(untreated, 0), y=table.y.mask(untreated, 1 + noise))
    log = dose_log(table)
    result = evaluated(log, lb.Always(0))
    assert (result.doses.spikes, result.actions[0]) == ([0], "0")
    assert holds(result.policies[0].value, 1)
    assert result.policies[0].effective_rows > 600
    doses = lb.learn_policy(log, holdout=0.3, **QUICK).policy.predict(table)
    assert (np.mean(doses[table.x == 0] == 0), np.median(doses[table.x == 1])) == approx((1, 0.65), abs=0.06)


def test_levels_share_strength_and_only_they_are_recommended(table):
    levels = (table.dose * 9).round() / 9 * 90
    table = table.assign(y=table.y - mean_outcome(table.x, table.dose) + mean_outcome(table.x, levels / 90))[:400]
    table = table.assign(dose=levels.round().astype(int).astype(str) + " mg")
    result = lb.learn_policy(dose_log(table), holdout=0.3, **QUICK)
    doses = result.policy.predict(table)
    assert (result.bandwidth, set(doses) <= set(range(0, 100, 10))) == (0, True)
    assert pd.Series(doses).groupby(table.x).median().tolist() == approx([31.5, 58.5], abs=9)
    between = evaluated(dose_log(table), lb.Always(35))
    assert (between.policies[0].verdict, "action_never_logged" in codes(between)) == ("unsupported", True)


def protocol(rows=3000):
    """Each dose is within 2 of a formula's. More is better up to there, and harmful beyond."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, rows)
    dose = 5 + x + rng.uniform(-2, 2, rows)
    return pd.DataFrame({"x": x, "dose": dose, "y": rng.normal(0.4 * dose - x, 0.5)})


def test_nothing_is_claimed_or_recommended_beyond_what_such_cases_got():
    table = protocol()
    log = dose_log(table)
    result = lb.evaluate(log, {"more": lb.Shift(0.6), "far": lb.Always(30)}, **QUICK)
    more, far = result.policies
    assert (more.unsupported_share, more.verdict) == (approx(0.15, abs=0.04), "unsupported")
    assert (far.unsupported_share, far.value.value) == (1, None)
    above_formula = lb.learn_policy(log, holdout=0.3, **QUICK).policy.predict(table) - 5 - table.x
    assert 1 < above_formula.median() < above_formula.quantile(0.95) < 2
    assert above_formula.max() < 2.25  # A step of the grid, at its thin end.


def test_the_gap_between_two_tariffs_is_neither_judged_nor_recommended():
    rng = np.random.default_rng(0)
    dose = rng.uniform(0, 20, 1200) + 80 * rng.integers(2, size=1200)
    table = pd.DataFrame({"x": rng.normal(size=1200), "dose": dose, "y": rng.normal(-abs(dose - 50) / 20, 0.3)})
    result = evaluated(dose_log(table), lb.Always(50))
    assert (result.policies[0].unsupported_share, result.bandwidth < 5) == (approx(1), True)
    doses = lb.learn_policy(dose_log(table), holdout=0.3, **QUICK).policy.predict(table)
    assert np.all((abs(doses - 50) >= 30) & (abs(doses - 50) < 35))


def test_prices_at_uneven_steps_are_judged_exactly_and_a_small_shift_keeps_its_size():
    rng = np.random.default_rng(0)
    prices = [0.99, 1.49, 1.99, 2.49, 2.99, 3.99, 4.99, 6.99, 9.99, 14.99, 19.99, 29.99, 49.99, 99.99]
    dose = rng.choice(prices, 1500)
    table = pd.DataFrame({"x": rng.normal(size=1500), "dose": dose, "y": rng.normal(-dose / 10, 0.3)})
    result = lb.evaluate(dose_log(table), {"least": lb.Always(0.99), "more": lb.Shift(0.1)}, **QUICK)
    least, more = result.policies
    assert (result.bandwidth, holds(least.value, -0.099)) == (0, True)
    assert holds(more.gain, -0.01 * np.mean(dose < 99))
    assert more.verdict == "worse"


def test_an_amount_in_another_unit_is_refused(table):
    log = dose_log(
        table[:200].assign(dose=(table.dose * 100).round(1).astype(str) + " mg", rule="0.05 g"), ignore="rule"
    )
    assert evaluated(log, lb.Always("50 mg")).policies[0].mean_dose == 50
    for policy, cause in ((lb.Always("0.05 g"), "not an amount"), (lb.PolicyColumn("rule"), "Convert it")):
        with pytest.raises(lb.InputError, match=cause):
            evaluated(log, policy)


@pytest.mark.parametrize("code", [-99, 9999])
def test_a_code_for_a_missing_dose_is_pointed_out(code, table):
    coded = table.assign(dose=(table.dose * 100).mask(table.index < 30, code))
    assert f"{code} lies far" in message(dose_log(coded), "odd_dose")
    assert "odd_dose" not in codes(dose_log(table))


def test_diagnose_says_who_never_got_which_amounts(table):
    capped = table.assign(dose=table.dose.mask(table.z > 0.5, table.dose / 2))
    result = lb.diagnose(dose_log(capped), **QUICK)
    assert f"a dose of {result.actions[-1]} was never given where 'z' > 0.5" in message(result, "no_overlap")


def test_a_budget_holds_for_the_amounts_and_for_their_windows(table, log):
    result = lb.learn_policy(log, cost=10, budget=2, outcome_worth=1000, holdout=0.3, **QUICK)
    assert 10 * result.policy.predict(tilted(seed=1)).mean() == approx(2, abs=0.1)
    assert result.spending.per_case.value == approx(2, abs=0.15)
    held_out = result.scores().query("block > 0")
    assert result.spending.current_practice.value == approx(10 * held_out.action.mean())
    assert held_out.policy_score.mean() == approx(result.value.value)


def test_a_cost_for_each_unit_may_be_a_column(table, cli, saved, tmp_path):
    path = saved(table.assign(price=np.where(table.z > 0, 4, 0)))
    assert (
        cli("learn", path, *ROLES, "--cost", "price", "--outcome-worth", 1, "--no-refit", "--out", tmp_path).status == 0
    )
    doses = lb.load(tmp_path).predict(pd.DataFrame({"x": 1, "z": [-1, 1], "price": [0, 4]}))
    assert doses == approx([0.65, 0.4], abs=0.07)


def test_an_explored_file_is_the_next_log(model, cli, saved, tmp_path):
    cases = tilted(3000, seed=2).drop(columns="dose").assign(patient=range(3000))
    out = tmp_path / "served.csv"
    done = cli("predict", model, saved(cases), "--explore", 0.5, "--unit", "patient", "--out", out, "--json").json
    served = pd.read_csv(out)
    assert done["explored_share"] == approx(0.5, abs=0.04)
    assert np.mean((served.chosen_action == served.recommended_action) / served.chosen_probability) == approx(
        1, abs=0.06
    )
    served = served.assign(y=np.random.default_rng(0).normal(mean_outcome(served.x, served.chosen_action), 0.5))
    result = cli("evaluate", saved(served), *done["log_options"], "--always", 0.5, "--effort", "quick", "--json").json
    assert (result["features"], result["propensities"], result["doses"]["levels"]) == (["x", "z"], "recorded", True)
    assert result["policies"][0]["value"]["value"] == approx(0.8, abs=0.15)


@pytest.mark.slow
def test_missing_outcomes_that_go_with_the_dose_and_minimising(table):
    lost = np.random.default_rng(1).random(len(table)) < 0.6 * table.dose
    result = lb.learn_policy(dose_log(table.assign(y=-table.y.mask(lost)), minimize=True), decide_on="x", **QUICK)
    doses = result.policy.predict(table[["x"]])
    assert np.unique(doses) == approx([0.35, 0.65], abs=0.07)
    assert holds(result.gain, around(table.x, doses, result.bandwidth).mean() - table.y.mean())


def test_a_streamed_file_gives_the_answer_of_one_in_memory(table, saved):
    path = saved(table[:700].round(3).to_csv(index=False, sep=";", decimal=","))
    policies = {"half": lb.Always(0.5), "more": lb.Shift(0.1)}
    held = lb.evaluate(dose_log(table[:700].round(3)), policies, **QUICK).to_dict()
    with streaming():
        assert flat(lb.evaluate(dose_log(path), policies, **QUICK).to_dict()) == approx(flat(held))


def test_arrays_give_the_answer_of_a_table(table):
    table = table[:300]
    arrays = lb.Log.from_arrays(table[["x", "z"]], table.dose, table.y, dose=True, dose_range=(0, 1))
    one, other = (evaluated(log, lb.Shift(0.1)).policies[0] for log in (arrays, dose_log(table, dose_range=(0, 1))))
    assert one.gain == other.gain


def test_a_log_without_features_still_has_a_curve(table):
    curve = lb.estimate_effects(dose_log(table[table.x == 1][["dose", "y"]]), **QUICK).dose_curve
    assert np.mean([holds(point.value, mean_outcome(1, point.dose)) for point in curve]) > 0.9


def test_an_amount_that_is_read_without_the_option_is_told_about_it(table):
    with pytest.raises(lb.InputError, match="add --dose"):
        dose_log(table, dose=False)
    levels = (table.dose * 4).round()
    assert "add --dose" in message(dose_log(table.assign(dose=levels * 5), dose=False), "looks_like_dose")
    assert "looks_like_dose" not in codes(dose_log(table.assign(arm=levels), action="arm", dose=False))


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("learn --method tree", "--method tree cannot take --dose"),
        ("effects --method gp", "--method gp cannot take --dose"),
        ("effects --reference 0", "--reference does not combine"),
        ("learn --cautious", "--cautious does not combine"),
        ("learn --capacity 1=0.5", "--capacity does not combine"),
        ("learn --at-most z=0", "--at-most does not combine"),
        ("learn --event x --horizon 1", "--event does not combine"),
        ("learn --items", "does not combine with a catalogue"),
        ("learn --cost high=1", "the cost of one unit"),
        ("learn --budget 1", "the cost of one unit"),
        ("learn --cost 1 --budget 0.001", "lowest amounts that the log can judge"),
        ("learn --bandwidth 0", "above 0"),
        ("learn --dose-range 0.2,1", "outside --dose-range"),
        ("learn --dose-range 1,0", "is not a range"),
        ("learn --propensity z", "is not a density"),
        ("plan --always 0.5", "plan cannot take --dose"),
        ("evaluate --always high", "not an amount"),
        ("evaluate --shift lots", "not an amount"),
        ("evaluate --policy-probability x", "--policy-probability does not combine"),
    ],
)
def test_what_cannot_take_doses_is_refused_by_name(arguments, named, table, cli, saved):
    command, *options = arguments.split()
    assert named in cli(command, saved(table[:200]), *ROLES, *options).refusal


def test_other_refusals(table, log, cli, saved):
    labels = saved(table[:200].assign(dose=np.where(table.dose[:200] > 0.5, "high", "low")))
    assert "is not a number" in cli("diagnose", labels, *ROLES).refusal
    for option in ("--shift 1", "--always low --bandwidth 1", "--always low --dose-range 0,1"):
        assert "needs --dose" in cli("evaluate", labels, *ROLES[:4], *option.split()).refusal
    with pytest.raises(lb.InputError, match="fewer than two different amounts"):
        dose_log(table.assign(dose=5))
    with pytest.raises(lb.InputError, match="outcome_model does not combine"):
        lb.learn_policy(log, outcome_model=LinearRegression())
    with pytest.raises(lb.InputError, match="Use learn_policy"):
        lb.OutcomePolicy().fit(log)


@pytest.mark.slow
def test_the_demo_finds_what_the_plain_averages_hide(cli):
    result = cli("demo", "dose", "--json").json
    demo = result["demo"]
    assert result["verdict"] == "better"
    assert demo["true_policy_value"] > demo["true_best_value"] - 1
    assert max(abs(one["adjusted"]["value"] - one["truth"]) for one in demo["treatments"]) < 1.5
    assert max(abs(one["naive"] - one["truth"]) for one in demo["treatments"]) > 3
