"""Where a log can be read in two ways, and their answers differ, the user says which holds."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pytest import approx  # noqa: PT013

import logged_bandits as lb
from benchmarks import structure_designs as designs
from benchmarks.structure import drawn_log
from tests.tables import always, codes, message

pytestmark = pytest.mark.usefixtures("shared_fits")

QUICK = {"effort": "quick", "quiet": True}
STRATA = "Strata with other chances than declared"


def read(table, **options):
    return lb.read_log(table, **{"action": "action", "outcome": "outcome", **options})


def test_vitamin_a_keeps_its_sign(real_data):
    path = real_data / "instruments/vitamin_a.parquet"
    roles = {"action": "assigned", "outcome": "survived", "randomised": True}
    unsure, told = (
        lb.estimate_effects(lb.read_log(path, **roles, **more), method="s", refit=False, **QUICK)
        for more in ({}, {"ignore": "supplemented"})
    )
    assert "'supplemented' differs between the arms" in unsure.no_verdict_reason
    assert unsure.average_effects["1"].value == told.average_effects["1"].value == approx(0.00258, abs=0.0001)
    assert (unsure.average_effects["1"].low, told.average_effects["1"].low > 0) == (None, True)


def test_a_column_that_differs_between_arms_waits_for_the_user():
    name = "Uptake among a trial's features"
    log, drawn = drawn_log(name, 0)
    result = lb.evaluate(log, {"B": lb.Always("B")}, **QUICK)
    assert result.policies[0].verdict is None
    assert "if the column is left out, and" in message(result, "after_action")
    told = always(drawn_log(name, 0, ignore="taken")[0], "B")
    assert (told.verdict, told.gain.low < drawn.gain < told.gain.high) == ("better", True)


def test_strata_that_were_allocated_unevenly_are_never_dropped_with_a_verdict():
    for changes in ({}, {"propensity": None}, {"randomised": False}, {"features": "*,stratum"}):
        assert always(drawn_log(STRATA, 0, **changes)[0], "B").verdict is None
    told = always(drawn_log(STRATA, 0, propensity=None, features="*,stratum")[0], "B")
    assert (told.verdict, told.gain.low < 0 < told.gain.high) == ("not_shown", True)


def test_where_the_readings_agree_nobody_is_asked():
    logs = [drawn_log("The same, where the strata do not matter", seed)[0] for seed in range(6)]
    assert all("after_action" in codes(log) for log in logs)
    assert sum(always(log, "B").verdict is None for log in logs) <= 1


def test_an_undeclared_propensity_is_no_silent_feature():
    rng = np.random.default_rng(0)
    chance = rng.uniform(0.1, 0.9, 2000)
    treated = rng.random(2000) < chance
    table = pd.DataFrame(
        {"propensity": chance, "action": np.where(treated, "B", "A"), "outcome": rng.normal(2 * chance)}
    )
    assert "may be the probability" in always(read(table), "B").no_verdict_reason
    assert always(read(table, features="propensity"), "B").verdict == "not_shown"


@pytest.fixture(scope="module")
def customers():
    """B halves the hazard of leaving."""
    rng = np.random.default_rng(0)
    treated = rng.random(1200) < 0.5
    leaves, seen = rng.exponential(np.where(treated, 600, 300)), rng.uniform(100, 900, 1200)
    columns = {"outcome": np.minimum(leaves, seen).round(1), "left": leaves < seen}
    return pd.DataFrame({"x": rng.normal(size=1200), "action": np.where(treated, "B", "A"), **columns})


def survival(table, column, values, **options):
    return read(table.drop(columns="left").assign(**{column: values}), event=column, horizon=365, **options)


@pytest.mark.parametrize(
    ("column", "event", "censored"),
    [
        ("status", "lost", "active"),
        ("status", "Withdrew", "Enrolled"),
        ("alive", 0, 1),
        ("survived", "no", "yes"),
        ("censor", 0, 1),
        ("is_active", False, True),
        ("status", "gone", "paying"),
    ],
)
def test_labels_that_could_be_swapped_are_refused_until_the_user_says_which(customers, column, event, censored):
    values = np.where(customers.left, event, censored)
    with pytest.raises(lb.InputError, match="--success"):
        survival(customers, column, values)
    right = survival(customers, "event", customers.left).sample.history.ending
    ways = [{"censored": censored}, {"censored": [censored], "success": event}] + [{"success": event}] * (
        event != "gone"
    )
    for options in ways:
        assert survival(customers, column, values, **options).sample.history.ending.tolist() == right.tolist()


def test_no_label_competes_unless_it_is_known_to_and_the_summary_names_them_all(customers, cli, saved):
    status = np.where(customers.left, "died", np.where(customers.index % 3, "alive", "moved away"))
    for values, success in ((status, "died"), (1 + customers.left, 2)):
        with pytest.raises(lb.InputError, match="could mean that follow-up was censored"):
            survival(customers, "status", values, success=success)
    path = saved(customers.drop(columns="left").assign(status=status))
    command = "diagnose", path, "--action", "action", "--outcome", "outcome", "--event", "status", "--horizon", 365
    words = " ".join(cli(*command, "--censored", "alive, moved away", "--effort", "quick").out.split())
    assert "had the event (status = died). Censoring before then (status = alive, moved away)" in words
    facts = cli(*command, "--censored", "alive", "--success", "died", "--effort", "quick", "--json").json["follow_up"]
    assert [facts[f"{kind}_labels"] for kind in ("event", "censored", "competing")] == [
        ["died"],
        ["alive"],
        ["moved away"],
    ]
    assert "is not in column" in cli(*command, "--censored", "alvie").refusal
    assert "both --success and --censored" in cli(*command, "--censored", "died", "--success", "died").refusal
    assert "--censored needs --event" in cli(*command[:6], "--censored", "alive").refusal


def test_a_follow_up_without_event_gets_no_verdict_unless_it_is_complete_or_censored_alike(customers):
    name = "A follow-up without --event"
    for changes in ({}, {"features": "x"}, {"outcome": "days"}, {"time": "days"}):
        assert always(drawn_log(name, 0, **changes)[0], "B").verdict is None
    assert always(drawn_log(name, 0, ignore="days")[0], "B").verdict == "better"
    alike = customers.rename(columns={"outcome": "days", "left": "died"})
    assert always(read(alike, outcome="died", features="x", minimize=True), "B").verdict == "better"


def pain_file(path, labels):
    rng = np.random.default_rng(0)
    treated = rng.random(600) < 0.5
    pain = (
        np.where(rng.random(600) < 0.2 * treated, 99, rng.integers(11, size=600))
        if 99 in labels
        else rng.integers(11, size=600)
    )
    table = pd.DataFrame({"x": rng.normal(size=600), "action": np.where(treated, "B", "A"), "outcome": pain})
    pyreadstat.write_dta(table, path, variable_value_labels={"outcome": labels})
    return path


@pytest.mark.parametrize("label", ["Refused", "Verweigert"])
def test_a_labelled_code_is_no_score(label, tmp_path):
    path = pain_file(tmp_path / "pain.dta", {0: "No pain", 10: "Worst pain", 99: label})
    with pytest.warns(UserWarning, match="only some values have labels"):
        frame = lb.read_table(path)
    for source in (path, frame):
        with pytest.raises(lb.InputError, match=f"is labelled '{label}'"):
            read(source)
        log = read(source, outcome_range=(0, 10))
        assert (log.census.extremes, log.census.missing_outcomes["B"]) == ((0, 10), np.sum(frame.outcome == 99))
    with pytest.raises(lb.InputError, match="is labelled"):
        read(path, action="outcome", outcome="x", dose=True)


def test_the_labelled_ends_of_a_scale_are_scores(tmp_path):
    assert read(pain_file(tmp_path / "pain.dta", {0: "No pain", 10: "Worst pain"})).census.extremes == (0, 10)


@pytest.mark.usefixtures("either_way")
def test_none_among_amounts_may_mean_zero(saved):
    rng = np.random.default_rng(0)
    amounts = rng.uniform(1, 50, 800).round(1).astype(str)
    for word in ("none", " None", "-"):
        path = saved(
            pd.DataFrame({"mg": np.where(np.arange(800) % 4, amounts, word), "y": rng.normal(size=800)}),
            f"{len(word)}.csv",
        )
        with pytest.raises(lb.InputError, match="Write 0"):
            len(lb.read_log(path, action="mg", outcome="y", dose=True))
    path = saved(pd.DataFrame({"arm": np.arange(800) % 2, "spend": np.where(np.arange(800) % 4, amounts, "none")}))
    with pytest.raises(lb.InputError, match="may mean 0"):
        len(lb.read_log(path, action="arm", outcome="spend"))


def test_none_is_remembered_by_a_frame(saved):
    path = saved("mg,y\n" + "".join(f"{number % 50 or 'none'},{number % 7}\n" for number in range(400)))
    frame = lb.read_table(path)
    with pytest.raises(lb.InputError, match="may mean 0"):
        lb.read_log(frame, action="mg", outcome="y", dose=True)
    assert len(lb.read_log(frame.fillna(0), action="mg", outcome="y", dose=True)) == 400


@pytest.mark.parametrize(
    ("name", "scale"), [("popularity", 1), ("popularity", 100), ("lifetime_ctr", 0.001), ("outcomes so far", 200)]
)
def test_a_rate_of_the_outcome_is_used_only_if_it_is_named(name, scale):
    table, _, items = designs.lifetime_rates(np.random.default_rng(0))
    items = items.assign(**{name: items.pop("popularity") * scale})
    log = read(table, items=items, propensity=0.001)
    assert (log.space.catalogue.encoder.names, codes(log)) == (["size"], ["item_feature_leak"])
    assert read(table, items=items, propensity=0.001, features=["*", name]).space.catalogue.encoder.names == [
        name,
        "size",
    ]


def test_identical_items_show_no_gain():
    result = lb.learn_policy(drawn_log("Lifetime rates of items", 0)[0], holdout=0.5, **QUICK)
    assert result.gain.low < 0 < result.gain.high


def test_a_refusal_on_a_fully_labelled_scale_is_missing(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"action": rng.choice(["A", "B"], 300), "outcome": rng.choice([1.0, 2.0, 3.0, 9.0], 300)})
    labels = {"outcome": {1: "poor", 2: "fair", 3: "good", 9: "Refused"}}
    pyreadstat.write_sav(table, tmp_path / "log.sav", variable_value_labels=labels)
    assert read(tmp_path / "log.sav", outcome_range=(1, 3)).census.extremes == (1, 3)


@pytest.mark.parametrize("label", ["no relapse", "relapse-free", "without event"])
def test_the_absence_of_an_event_does_not_compete(customers, label):
    endings = np.resize(["dead", "alive", label], len(customers))
    with pytest.raises(lb.InputError, match="could mean that follow-up was censored"):
        survival(customers, "status", endings, success="dead")
