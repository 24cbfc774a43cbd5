"""An option that would have no effect, or a number that cannot be used, is refused by name before any fitting."""

import inspect
import re

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import logged_bandits as lb
from logged_bandits.cli.parser import build_parser
from logged_bandits.evaluation.modelled_log import ModelledLog
from tests.dose_logs import dose_log, tilted
from tests.shops import as_events, shop
from tests.tables import always, log_of, noisy_t, table_t

LOG = "log.csv --action action --outcome y --propensity p"
DOSES = "doses.csv --action dose --outcome y --dose"
PREDICT = "predict model log.csv --out out.csv"
A = {"a": lb.Always("A")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("options")
    noisy_t().to_csv(folder / "log.csv", index=False)
    noisy_t().to_parquet(folder / "log.parquet")
    tilted(300).to_csv(folder / "doses.csv", index=False)
    world = shop(400, 20)
    world.table.to_parquet(folder / "shop.parquet")
    (folder / "events.vw").write_text(as_events(world))
    lb.learn_policy(log_of(table_t()), effort="quick", refit=False).save(folder / "model")
    lb.learn_policy(world.log(), effort="quick", refit=False).save(folder / "shop")
    return folder


@pytest.fixture
def no_fitting(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(ModelledLog, "of", lambda *_, **__: pytest.fail("Models were fitted."))


@pytest.mark.parametrize(
    ("command", "option"),
    [
        (f"effects {DOSES}", "--holdout 0.5"),
        (f"effects {DOSES}", "--no-refit"),
        (f"evaluate {DOSES} --shift 0.1", "--gamma 4"),
        (f"evaluate {LOG} --always A --estimator ips", "--gamma 4"),
        (f"evaluate {LOG} --always A --estimator dm --estimator dr", "--gamma 4"),
        (f"evaluate {LOG} --policy-probability p", "--gamma 4"),
        (f"learn {LOG} --method tree", "--time-limit 5"),
        (f"diagnose {LOG} --features x", "--categorical z"),
        (f"diagnose {LOG} --ignore z", "--categorical z"),
        (f"diagnose {LOG.replace('csv', 'parquet')}", "--encoding cp1252"),
        ("diagnose events.vw --format vw", "--sheet first"),
        (PREDICT, "--seed 3"),
        (PREDICT, "--no-candidates"),
        (PREDICT.replace("log.csv", "log.parquet"), "--encoding cp1252"),
        ("predict shop shop.parquet --out out.csv --candidates offered", "--no-candidates"),
        ("predict shop shop.parquet --out out.csv --no-candidates", "--candidates offered"),
    ],
)
@pytest.mark.usefixtures("no_fitting")
def test_a_flag_without_effect_is_refused(command, option, cli):
    assert option.split()[0] in cli(*command.split(), *option.split()).refusal


@pytest.mark.parametrize(
    ("call", "option"),
    [
        (lambda log: lb.estimate_effects(dose_log(tilted(300)), holdout=0.5), "--holdout"),
        (lambda log: lb.TreePolicy(time_limit=5).fit(log), "--time-limit"),
        (lambda log: lb.best_tree(np.eye(2), np.eye(2), time_limit=5), "--time-limit"),
        (lambda log: lb.evaluate(log, A, estimator="ips", outcome_model=LinearRegression()), "outcome_model"),
        (
            lambda log: lb.evaluate(log, A, estimator="ips", outcome_predictions=np.ones((400, 2))),
            "outcome_predictions",
        ),
        (
            lambda log: lb.evaluate(log, A, outcome_model=LinearRegression(), outcome_predictions=np.ones((400, 2))),
            "outcome_model",
        ),
        (lambda log: log_of(table_t(), sheet="first"), "--sheet"),
        (lambda log: log_of(table_t(), encoding="cp1252"), "--encoding"),
        (lambda log: lb.read_table("log.parquet", encoding="cp1252"), "--encoding"),
        (lambda log: lb.load("model").predict(table_t(), seed=3), "--seed"),
        (lambda log: lb.load("model").decide({"x": 1, "z": 1}, 0.1, seed=3), "--seed"),
    ],
)
@pytest.mark.usefixtures("no_fitting")
def test_a_keyword_without_effect_is_refused(call, option):
    with pytest.raises(lb.InputError, match=f"{option} would have no effect"):
        call(log_of(noisy_t()))


@pytest.mark.parametrize(
    "command",
    [
        f"effects {DOSES} --effort quick --holdout 0.3",
        f"learn {LOG} --effort quick --method tree --depth 1 --time-limit 30 --no-refit",
        f"diagnose {LOG.replace('csv', 'parquet')} --effort quick --encoding UTF8 --features z --categorical *",
        f"evaluate {LOG} --effort quick --always A --estimator ips --estimator dr --gamma 1e15",
        f"{PREDICT} --seed 0",
    ],
)
def test_a_default_or_an_option_with_some_effect_is_accepted(command, folder, cli, monkeypatch):
    monkeypatch.chdir(folder)
    assert cli(*command.split(), "--json").json["rows"]


def numeric_flags():
    (commands,) = build_parser()._subparsers._group_actions
    return [
        (name, action.option_strings[0], action.type)
        for name, command in commands.choices.items()
        for action in command._actions
        if action.type in (int, float)
    ]


@pytest.mark.parametrize(("command", "flag", "kind"), numeric_flags())
@pytest.mark.usefixtures("no_fitting")
def test_every_numeric_flag_refuses_a_number_that_would_overflow(command, flag, kind, cli):
    usual = {"demo": "demo kidney", "predict": PREDICT}.get(command, f"{command} {LOG}").split()
    usual += ["--always", "A"] * (command in ("evaluate", "plan"))
    for value in [10**400] if kind is int else ["1e300", "-1e300", "1e-300", "nan"]:
        assert re.match(f"error: {flag} .*is (too large|too small|no number)", cli(*usual, f"{flag}={value}").refusal)


@pytest.mark.parametrize(
    ("command", "option"),
    [
        (f"evaluate {LOG} --always A", "--gamma=1e20"),
        (f"evaluate {DOSES} --always 0.5", "--propensity=1e-300"),
        (f"learn {LOG} --budget 1", "--cost=A=1e300"),
        (f"diagnose {LOG}", "--outcome-range=-1e308,1e308"),
    ],
)
@pytest.mark.usefixtures("no_fitting")
def test_other_extreme_values_are_refused(command, option, cli):
    assert option.partition("=")[0] in cli(*command.split(), option).refusal


@pytest.mark.parametrize("value", [10**400, "many", 1j, [[1, "b"]]], ids=["huge", "text", "complex", "list"])
@pytest.mark.usefixtures("no_fitting")
def test_every_numeric_keyword_refuses_what_is_no_usable_number(value):
    log = log_of(noisy_t())
    names = {flag[2:].replace("-", "_") for _, flag, _ in numeric_flags()} | {"outcome_range", "dose_range"}
    calls = {
        lb.read_log: [table_t()],
        lb.Log.from_arrays: [None, [0, 1], [0, 1]],
        lb.learn_policy: [log],
        lb.estimate_effects: [log],
        lb.diagnose: [log],
        lb.evaluate: [log, A],
        lb.plan: [log, A],
        lb.best_tree: [np.eye(2), np.eye(2)],
    }
    for function, arguments in calls.items():
        for name in names & inspect.signature(function).parameters.keys():
            with pytest.raises(lb.InputError, match=f"--{name.replace('_', '-')} "):
                function(*arguments, **{name: value})
    with pytest.raises(lb.InputError, match="--seed "):
        lb.OutcomePolicy(seed=value).fit(log)


def test_polars_128_bit_integers_are_read():
    pl = pytest.importorskip("polars")
    plain = pl.from_pandas(noisy_t()).with_columns(action=(pl.col("action") == "B").cast(pl.Int64))
    wide = plain.cast(dict.fromkeys(["x", "z", "action"], pl.Int128)).with_columns(
        person=pl.Series([2**100 + row for row in range(400)], dtype=pl.Int128),
        seen=pl.Series([[{"id": 2**100}]] * 400, dtype=pl.List(pl.Struct({"id": pl.Int128}))),
    )
    assert always(log_of(wide, features="x,z"), 1).value == always(log_of(plain), 1).value
    assert len(set(log_of(wide.lazy(), cluster="person").unit)) == 400
    log = lb.Log.from_arrays(wide["x"], wide["action"], wide["y"], 0.5)
    first, second = lb.evaluate(log, {"wide": wide["x"], "plain": plain["x"]}, effort="quick").policies
    assert first.value == second.value
