"""The table of refused pairs: each is refused by name before any fitting, and the manual's table is this one."""

import re
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import logged_bandits as lb
from logged_bandits.cli.parser import build_parser
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.options.declared import OPTIONS
from logged_bandits.options.refusals import NEEDED_BY, REFUSALS, refusal

REFERENCE = (Path(__file__).parents[1] / "docs/reference/options.md").read_text()
PAIRS = [(one, other) for one in REFUSALS for other in one.others.split() if other != "--scores"]  # No keyword.
COMMANDS = ("learn", "evaluate", "effects", "plan", "fit")

# A use of each option that is sound on its own, with whatever it needs.
OF_LOG = {
    "--action": {"action": "a"},
    "--outcome": {"outcome": "y"},
    "--success": {"success": 1},
    "--weight": {"weight": "price"},
    "--propensity": {"propensity": "half"},
    "--propensity-of": {"propensity": "half", "propensity_of": 1},
    "--propensity-prefix": {"propensity_prefix": "p_"},
    "--available-prefix": {"available_prefix": "ok_"},
    "--allowed-prefix": {"allowed_prefix": "ok_"},
    "--outcome-range": {"outcome_range": (0, 9)},
    "--randomised": {"randomised": True},
    "--items": {"items": True},
    "--dose": {"dose": True},
    "--event": {"event": "ended", "horizon": 2},
    "--entry": {"event": "ended", "horizon": 2, "entry": "came"},
    "--treated-at": {"event": "ended", "horizon": 2, "treated_at": "operated", "grace": 1},
    "--instrument": {"instrument": "ended"},
    "--format": {"format": "vw"},
    "--step": {"unit": "person", "step": "visit"},
    "--max-steps": {"unit": "person", "step": "visit", "max_steps": 2},
    "--finished": {"unit": "person", "step": "visit", "finished": "all"},
    "--discount": {"unit": "person", "step": "visit", "discount": 0.9},
    "--cluster": {"cluster": "person"},
    "--time": {"time": "visit"},
    "--count": {"count": "price"},
    "--missing-outcomes": {"missing_outcomes": "drop"},
}
OF_QUESTION = {
    "--method": {"method": "linear"},
    "--time-limit": {"method": "tree", "time_limit": 5},
    "--cost": {"cost": {1: 1}},
    "--budget": {"budget": 0.5},
    "--outcome-worth": {"outcome_worth": 2},
    "--capacity": {"capacity": {1: 0.5}},
    "--at-most": {"at_most": {"harm": 0.5}},
    "--at-least": {"at_least": {"harm": 0.1}},
    "--also": {"also": "harm"},
    "--cautious": {"cautious": True},
    "--decide-on": {"decide_on": "x"},
    "--gamma": {"gamma": 2},
    "--by": {"by": "harm"},
    "--estimator": {"estimator": "ips"},
    "--monitor": {"monitor": 1000},
    "--adaptive": {"adaptive": True},
    "--reference": {"reference": 0},
    "--holdout": {"holdout": 0.5},
    "--no-refit": {"refit": False},
    "--sample-rows": {"sample_rows": 1000},
    "outcome_model": {"outcome_model": LinearRegression()},
    "propensity_model": {"propensity_model": LogisticRegression()},
    "outcome_predictions": {"outcome_predictions": np.zeros((200, 2))},
}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    flags = {name: rng.integers(2, size=200) for name in ("a", "ended", "harm")}
    same = {"half": 0.5, "p_0": 0.5, "p_1": 0.5, "ok_1": 1, "price": 2}
    same |= {"person": np.arange(200) // 2, "visit": np.arange(200) % 2}
    same |= {"came": 0, "operated": np.where(flags["a"], 0, np.nan)}
    return pd.DataFrame({"x": rng.normal(size=200), "y": rng.uniform(0, 5, 200), **flags, **same})


def ask(table, entries, only_in):
    of_log, options = (
        {k: v for entry in entries for k, v in known.get(entry, {}).items()} for known in (OF_LOG, OF_QUESTION)
    )
    log = lb.read_log(
        table, **({} if "format" in of_log else {"action": "a", "outcome": "y", "features": "x"}) | of_log
    )
    command = next((entry for entry in (*entries, only_in) if entry in COMMANDS), "learn")
    if "--policy-probability" in entries or options.keys() & {
        "outcome_predictions",
        "estimator",
        "monitor",
        "adaptive",
    }:
        lb.evaluate(log, {"box": lb.PolicyProbability("half") if not options else lb.Always(1)}, **options)
    elif command == "effects":
        lb.estimate_effects(log, **options | ({"method": "s"} if "method" in options else {}))
    elif command == "learn":
        lb.learn_policy(log, **options | ({"method": "poem"} if {"--step", "--method"} == set(entries) else {}))
    else:
        lb.plan(log, lb.Always(1)) if command == "plan" else lb.OutcomePolicy().fit(log)


@pytest.mark.parametrize(("row", "other"), PAIRS, ids=[f"{one.option} {other}" for one, other in PAIRS])
def test_a_pair_is_refused_by_name_before_any_fitting(row, other, table, monkeypatch):
    monkeypatch.delattr(ModelledLog, "of")
    with pytest.raises(lb.InputError) as error:
        ask(table, (row.option, other), row.only_in)
    message = re.sub(r"^--method \w+", "--method", str(error.value))
    # --propensity-of comes with --propensity, and an earlier row may refuse the same pair.
    named = {other, "--propensity"} if other == "--propensity-of" else {other}
    rows = [one for one in REFUSALS if {one.option, *one.others.split()} >= {row.option, other}]
    assert message in {f"{one.fault} {one.cure}".format(name) for one in rows for name in {*named, row.option}}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dose_range": (0, 1)}, "--dose-range needs --dose"),
        ({"horizon": 1}, "--horizon needs --event"),
        ({"measure": "time"}, "--measure needs --event"),
        ({"censored": "0"}, "--censored needs --event"),
        ({"censored": False}, "--censored needs --event"),
        ({"event": "ended"}, "--event needs --horizon"),
        ({"unit": "person"}, "--unit needs --step or --entry"),
        ({"entry": "came"}, "--entry needs --event"),
        ({"event": "ended", "horizon": 2, "grace": 1}, "--grace needs --treated-at"),
        ({"event": "ended", "horizon": 2, "treated_at": "operated"}, "--treated-at needs --grace"),
        ({"step": "visit"}, "--step needs --unit"),
        ({"measure": "total"}, "--measure needs --unit and --step"),
    ],
)
def test_an_option_is_refused_without_the_one_that_it_needs(options, message, table):
    with pytest.raises(lb.InputError, match=message):
        lb.read_log(table, action="a", outcome="y", **options)


def test_false_is_a_label_like_any_other_unless_it_switches_an_option_off(table):
    roles = {"action": "a", "outcome": "y", "features": "x", "propensity": "half", "propensity_of": False}
    table = table.assign(a=table.a == 1)
    with pytest.raises(lb.InputError, match="--propensity-of does not combine with a catalogue"):
        lb.read_log(table, **roles, items=True)
    assert len(lb.read_log(table, **roles, items=False, dose=False).actions) == 2


@pytest.mark.parametrize("nothing", [[], (), ""])
def test_an_empty_value_counts_as_given_where_it_means_something(nothing, table):
    roles = {"action": "a", "outcome": "y", "features": "x"}
    with pytest.raises(lb.InputError, match="--cautious with --decide-on"):
        lb.learn_policy(lb.read_log(table, **roles), cautious=True, decide_on=nothing)
    with pytest.raises(lb.InputError, match="--censored needs --event"):
        lb.read_log(table, **roles, censored=nothing)
    assert refusal("learn", {"items": True, "also": nothing, "capacity": MappingProxyType({})}) is None


@pytest.mark.parametrize("off", [np.False_, 0])
def test_any_false_value_switches_refitting_off(off, table):
    roles = {"action": "a", "outcome": "y", "features": "x"}
    with pytest.raises(lb.InputError, match="--no-refit would have no effect"):
        lb.estimate_effects(lb.read_log(table, **roles, dose=True), refit=off)
    assert lb.learn_policy(lb.read_log(table, **roles), refit=off, effort="quick").refit is False


def test_a_learner_s_fit_names_a_cure_that_applies_to_it(table):
    with pytest.raises(lb.InputError, match="effects cannot take a catalogue"):
        lb.TLearner().fit(lb.read_log(table, action="a", outcome="y", features="x", items=True))
    with pytest.raises(lb.InputError, match="Expected a Log, not a DataFrame"):
        lb.OutcomePolicy().fit(table)


def test_a_learner_s_own_settings_and_a_policy_s_kind_count_as_options(table):
    roles = {"action": "a", "outcome": "y", "features": "x"}
    with pytest.raises(lb.InputError, match="outcome_model does not combine with --dose"):
        lb.learn_policy(
            lb.read_log(table, **roles, dose=True), method=lb.OutcomePolicy(outcome_model=LinearRegression())
        )
    with pytest.raises(lb.InputError, match="--shift needs --dose"):
        lb.evaluate(lb.read_log(table, **roles), {"more": type("Subclass", (lb.Shift,), {})(1)})


def test_every_declared_option_is_taken_by_some_command_and_is_in_the_manual():
    (commands,) = build_parser()._subparsers._group_actions
    flags = {flag for command in commands.choices.values() for flag in command._option_string_actions}
    assert flags - {"-h", "--help", "--help-all"} == OPTIONS.keys()
    assert [flag for flag in OPTIONS if not re.search(rf"`{flag}[ `]", REFERENCE)] == []


def manual_tables():
    def listed(entries):
        return ", ".join(f"`{entry}`" for entry in entries.split())

    def when(one):
        command = [f"In `{one.only_in}`"] * (one.only_in in COMMANDS)
        return ". ".join(command + [f"Unless the method is {listed(one.unless_method)}"] * bool(one.unless_method))

    refused = [f"| `{one.option}` | {listed(one.others)} | {when(one)} |" for one in REFUSALS]
    needed = [
        f"| {listed(others)} | {listed(option).replace(', `or`,', ' or')} |"
        for option, (others, _) in NEEDED_BY.items()
    ]
    return "\n".join(
        [
            "| Option | Is refused with | When |",
            "|---|---|---|",
            *refused,
            "",
            "| Option | Needs |",
            "|---|---|",
            *needed,
        ]
    )


def test_the_manual_s_tables_come_from_the_code():
    assert manual_tables() in REFERENCE, f"Put these in docs/reference/options.md:\n{manual_tables()}"
