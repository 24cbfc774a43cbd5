"""Streamed logs: the same answer however they are stored or cut, and honest evidence from a sample's models."""

import gzip
import threading
import time
import tracemalloc
from dataclasses import astuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from pytest import approx  # noqa: PT013
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

import logged_bandits as lb
from logged_bandits.base.merging import total
from logged_bandits.effects.calibration import HeldOutEffects, SlopeSums, calibration_slope
from logged_bandits.io import partitions
from logged_bandits.parallel.threads import parallel_map, using_threads
from logged_bandits.sources.source import LogSource
from logged_bandits.sources.streaming import LargeLog
from tests.tables import codes, flat, message, streaming, visits

ROLES = {"action": "action", "outcome": "y", "features": "x,site"}
POLICIES = {"b": lb.Always("b"), "rule": lb.PolicyColumn("rule")}
SIMPLE = {"outcome_model": LinearRegression(), "sample_rows": 1000}


@pytest.fixture(autouse=True)
def small_batches():
    with streaming():
        yield


def test_a_column_of_actions_needs_no_pass_to_find_how_it_is_written(tmp_path):
    table = visits(3000).assign(p=0.5)
    table.to_parquet(tmp_path / "log.parquet")
    logs = [lb.read_log(one, **ROLES, propensity="p") for one in (tmp_path / "log.parquet", table)]
    streamed, whole = (
        lb.evaluate(log, POLICIES, estimator="ips", sample_rows=rows)
        for log, rows in zip(logs, (1000, None), strict=True)
    )
    assert "rule" not in logs[0].table.styles
    assert streamed.policies[1].value.value == approx(whole.policies[1].value.value)


def stored(table, folder, form):
    if form == "frame":
        return table
    if form == "parquet":
        table.to_parquet(folder / "log.parquet", row_group_size=500)
    elif form == "jsonl":
        table.to_json(folder / "log.jsonl", orient="records", lines=True)
    elif form == "csv.gz":
        text = table.to_csv(index=False, sep=";", decimal=",").replace("\n", "\n;;\n", 1500)
        (folder / "log.csv.gz").write_bytes(gzip.compress(text.encode()))
    else:
        for number, rows in enumerate(np.split(np.arange(len(table)), [0, 7, 1100])):
            part = table.iloc[rows] if number % 2 == 0 else table.iloc[rows, ::-1].rename(columns=str.upper)
            part.to_csv(folder / f"log{number}.csv", index=False)
    return str(folder / "log*")


@pytest.mark.parametrize("roles", [{}, {"weight": "w"}, {"cluster": "person", "weight": "w"}], ids=str)
def test_streamed_weighting_equals_the_log_in_memory(roles, tmp_path):
    table = visits().sort_values("action")  # The first batches hold one action.
    table.loc[::50, "y"], table.loc[table.x < -2, "p"] = np.nan, 1.0
    options = {"estimator": ["snips", "ips", "clipped-ips", "log-smoothing"]}
    policies = POLICIES | {"never": lb.Always("c"), "array": np.tile([0.2, 0.8], (table.y.count(), 1))}
    roles = {**roles, "missing_outcomes": "drop"}
    whole = lb.evaluate(lb.read_log(table, **ROLES, propensity="p", **roles), policies, **options)
    log = lb.read_log(stored(table, tmp_path, "parquet"), **ROLES, propensity="p", **roles)
    streamed = lb.evaluate(log, policies, **options, sample_rows=200)
    assert (type(log), streamed.sample_rows, whole.sample_rows, streamed.diagnostics) == (LargeLog, 0, None, None)
    for key in ("policies", "current_practice", "rows", "dropped_rows", "clusters", "logged_shares", "outcome_range"):
        assert flat(streamed.to_dict()[key]) == approx(flat(whole.to_dict()[key]))
    assert {"rows_dropped", "action_never_logged", "unsupported_rows"} <= set(codes(streamed))


@pytest.mark.parametrize("form", ["parquet", "jsonl", "csv.gz", "files"])
def test_the_form_of_a_log_changes_no_doubly_robust_answer(form, tmp_path):
    table = visits()
    table.loc[::70, "action"] = None
    options = {**SIMPLE, "propensity_model": LogisticRegression(), "estimator": ["dr", "switch"]}
    clean, other = (
        lb.evaluate(lb.read_log(source, **ROLES, cluster="person"), POLICIES, **options).to_dict()
        for source in (table.dropna(), stored(table, tmp_path, form))
    )
    assert 900 < other["sample_rows"] < 1100
    assert (other["dropped_rows"], other["warnings"].pop(0)["code"]) == (43, "rows_dropped")
    assert flat(other | {"dropped_rows": 0, "dropped_reasons": []}) == approx(flat(clean))


def test_a_large_file_with_few_rows_is_read_whole(tmp_path):
    log = lb.read_log(stored(visits(), tmp_path, "files"), **ROLES)
    assert (len(log), log.actions, log.features, log.warnings) == (3000, ("a", "b"), ["x", "site"], ())
    found, expected = (lb.diagnose(one, effort="quick").to_dict() for one in (log, lb.read_log(visits(), **ROLES)))
    assert found == expected


def test_a_title_units_and_a_total_are_skipped_in_a_stream(saved):
    table = visits()[["site", "x", "action", "y"]]
    header, rows = table.to_csv(index=False).split("\n", 1)
    log = lb.read_log(saved(f"Visits\n\n{header}\n,mm,,kg\n{rows}Total,,,9\n"), **ROLES, propensity=0.5)
    found = lb.evaluate(log, {"b": lb.Always("b")}, estimator="ips", sample_rows=200)
    assert (found.rows, found.current_practice.value) == (3000, approx(table.y.mean()))
    assert {"title_skipped", "total_skipped"} <= set(codes(found))


@pytest.mark.parametrize("cluster", [None, "person"])
def test_no_model_scores_a_row_that_it_was_fitted_on(cluster):
    # One neighbour recalls its own rows, or their clusters, exactly. That would leave no residual.
    table = visits().assign(action=lambda t: np.where(t.index < 10, "a", "b"))
    table["x"] = table.person.str[1:].astype(int) if cluster else table.x
    table["y"] = table.groupby("x").y.transform("first") if cluster else np.random.default_rng(1).normal(size=3000)
    log = lb.read_log(table, action="action", outcome="y", features="x", propensity=0.5, cluster=cluster)
    options = {"estimator": "dr", "outcome_model": KNeighborsRegressor(1), "sample_rows": 2900}
    (policy,) = lb.evaluate(log, {"b": lb.Always("b")}, **options).policies
    # The terms are 2y - mu, whose variance is five times the outcome's only if mu is independent of y.
    assert (
        policy.value.std_error
        > 1.9 * lb.evaluate(log, {"b": lb.Always("b")}, estimator="snips").current_practice.std_error
    )


@pytest.mark.slow
def test_intervals_cover_on_a_log_a_hundred_times_the_sample(monkeypatch):
    monkeypatch.setattr(partitions, "_BATCH_ROWS", 100_000)
    covered, would_cover, widths = [], [], []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(30_000, 1))
        action = rng.random(30_000) < 1 / (1 + np.exp(-x[:, 0].clip(-1.5, 1.5)))
        log = lb.Log.from_arrays(x, action, action + 2 * (x[:, 0] > 0) + rng.normal(size=30_000))
        options = {"outcome_model": LinearRegression(), "propensity_model": LogisticRegression(), "seed": seed}
        result = lb.evaluate(log, {"all": lb.Always(True)}, **options, sample_rows=300)
        value = result.policies[0].value
        covered.append(value.low <= 2 <= value.high)
        would_cover.append(abs(value.value - 2) < 1.96 * value.std_error / 10**0.5)
        short_log = lb.Log.from_arrays(x[:300], action[:300], log.sample.outcome[:300])
        short = lb.evaluate(short_log, {"all": lb.Always(True)}, **options, effort="quick").policies[0].value
        widths.append((value.high - value.low) / (short.high - short.low))
    assert "precision_limited" in codes(result)
    assert (np.mean(covered) >= 0.95, np.mean(would_cover) < 0.8) == (True, True)
    assert np.median(widths) == approx(1 / 3, abs=0.06)  # About as wide as a log of ten times the sample gets.


def test_a_region_without_an_action_widens_the_interval_though_no_feature_is_read():
    rng = np.random.default_rng(0)
    barred = np.arange(400_000) < 12_000
    action = np.where(barred, rng.integers(2, size=400_000), rng.integers(3, size=400_000))
    log = lb.Log.from_arrays(None, action, rng.random(400_000) < 0.5, np.where(barred, 1 / 2, 1 / 3))
    result = lb.evaluate(log, {"2": lb.Always(2)}, estimator="snips", sample_rows=200)
    value = result.policies[0].value
    assert (value.low < 0.5 * 0.97, value.high > 0.5 * 0.97 + 0.03, "missing_weight" in codes(result)) == (True,) * 3


def test_hidden_bias_bounds_from_the_sample_are_near_the_whole_logs():
    log = lb.read_log(visits(6000), **ROLES, propensity="p")
    whole, sampled = (
        lb.evaluate(log, POLICIES, **SIMPLE | {"sample_rows": rows}).policies[1].sensitivity for rows in (6000, 2000)
    )
    assert sampled.breakdown_gamma == approx(whole.breakdown_gamma, rel=0.1)
    assert all(one.low < one.lower < one.upper < one.high for one in sampled.bounds)


def test_a_function_sees_a_frame_whole_and_a_file_in_batches(tmp_path):
    table, rule = visits(), {"rule": lambda rows: np.where(rows.x > 0, "b", "a")}
    frame, file = (
        lb.evaluate(lb.read_log(source, **ROLES, propensity="p"), rule, estimator="ips", sample_rows=200)
        for source in (table, stored(table, tmp_path, "files"))
    )
    assert astuple(frame.policies[0].value) == approx(astuple(file.policies[0].value))
    assert set(codes(file)) - set(codes(frame)) == {"rule_run_in_batches"}


@pytest.mark.parametrize(
    ("column", "cell", "complaint"),
    [
        ("p", "1.5", "'p', row 1401 of .*log3.csv"),
        ("y", "high", "'y', row 1401 of"),
        ("rule", "", "does not name an action"),
    ],
)
def test_a_bad_cell_deep_in_a_stream_is_named(column, cell, complaint, tmp_path):
    table = visits().astype(str)
    table.loc[2500, column] = cell
    log = lb.read_log(stored(table, tmp_path, "files"), **ROLES, propensity="p")
    with pytest.raises(lb.InputError, match=complaint):
        lb.evaluate(log, POLICIES, estimator="ips", sample_rows=200)


def test_facts_of_the_whole_log_span_its_batches(tmp_path):
    table = visits().astype({"x": str})
    table.loc[[5, 2900], "x"], table.loc[2999, "action"], table.loc[2000:2100, "action"] = "oops", "c", "B"
    result = lb.evaluate(lb.read_log(stored(table, tmp_path, "files"), **ROLES, propensity=0.5), POLICIES, **SIMPLE)
    messages = {notice.code: notice.message for notice in result.warnings}
    assert (result.actions, "'B' as 'b'" in messages["labels_merged"]) == (["a", "b", "c"], True)
    assert messages["unreadable_cells"].endswith("This affects 2 rows.")


def test_a_log_that_changes_between_passes_is_refused(tmp_path):
    log = lb.read_log(stored(visits(), tmp_path, "files"), **ROLES, propensity="p")
    assert len(log) == 3000
    stored(visits(2900), tmp_path, "files")
    with pytest.raises(lb.InputError, match="changed while"):
        lb.evaluate(log, POLICIES, estimator="ips", sample_rows=200)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_rows(tmp_path):
    peaks = []
    for rows in (5000, 5000, 50_000):  # The first run loads modules.
        log = lb.read_log(stored(visits(rows), tmp_path, "parquet"), **ROLES, propensity="p")
        tracemalloc.start()
        lb.evaluate(log, POLICIES, **SIMPLE, threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


@pytest.mark.parametrize(
    "roles", [{}, {"cluster": "person"}, {"time": "day"}, {"cluster": "person", "time": "day"}], ids=str
)
def test_learn_tests_on_the_rows_that_it_could_not_hold(roles, tmp_path):
    log = lb.read_log(stored(visits(9000), tmp_path, "parquet"), **ROLES, propensity="p", **roles)
    result = lb.learn_policy(log, method="tree", depth=1, effort="quick", sample_rows=1500)
    assert (result.verdict, result.refit, result.rows) == ("better", False, 9000)
    assert result.training_rows < result.sample_rows < 1700
    expected = {0: 9000 - result.training_rows, 1: 0.3 * 9000, 2: 0.09 * 9000}[len(roles)]
    assert result.holdout_rows == approx(expected, rel=0.15 * len(roles))
    assert abs(result.value.value - 0.5) < 3 * result.value.std_error + 0.05
    assert result.value.high - result.value.low < 2 * 1.96 * 3 / np.sqrt(result.holdout_rows)  # Terms have sd 2.2.
    assert sum(leaf.share * leaf.gain.value for leaf in result.leaves) == approx(result.gain.value)
    assert f"tested once on {result.holdout_rows:,} others" in " ".join(str(result).split())


def test_costs_are_read_from_every_batch(tmp_path):
    log = lb.read_log(stored(visits(9000), tmp_path, "files"), **ROLES, propensity="p")
    result = lb.learn_policy(log, cost={"b": "w"}, outcome_worth=100, effort="quick", sample_rows=1500)
    assert result.net_gain.value == approx(100 * result.gain.value, abs=0.3)
    assert result.net_gain.std_error == approx(100 * result.gain.std_error, rel=0.02)


def test_a_policy_from_a_sample_recognises_its_log_even_with_few_distinct_rows(tmp_path):
    def log(seed, rows=slice(None)):
        table = visits(9000, seed).assign(x=lambda t: t.x > 0, y=lambda t: t.y > 0)[rows]
        return lb.read_log(stored(table, tmp_path, "parquet"), **ROLES, propensity="p")

    policy = lb.learn_policy(log(0), effort="quick", sample_rows=1000).policy
    verdicts = [
        lb.evaluate(log(*which), {"learned": policy}, estimator="ips", sample_rows=200).policies[0].verdict
        for which in ((0,), (0, slice(None, None, -1)), (0, slice(4000, 6000)), (1,))
    ]
    assert verdicts == [None, None, None, "better"]


def test_effects_average_over_every_row(tmp_path):
    table = visits(9000)
    table.loc[8997, "site"] = "west"
    log = lb.read_log(stored(table, tmp_path, "parquet"), **ROLES, propensity="p")
    result = lb.estimate_effects(log, method="s", by="site", effort="quick", sample_rows=1500)
    whole = lb.estimate_effects(log, method="s", by="site", effort="quick", refit=False)
    assert {group.group: group.rows for group in result.effects_by} == dict(
        table.site.replace("west", "(others)").value_counts()
    )
    for key in ("average_effects", "effects_on_treated"):
        found, expected = getattr(result, key)["b"], getattr(whole, key)["b"]
        assert (found.value, found.std_error) == approx((expected.value, expected.std_error), rel=0.1, abs=0.02)
    assert (result.calibration.heterogeneity_shown, result.refit) == (True, False)
    assert result.training_rows + result.holdout_rows == 9000
    assert result.calibration.slope.std_error < 0.8 * whole.calibration.slope.std_error


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_predict_in_batches_equals_predict_at_once(out, cli, tmp_path):
    table = visits()
    result = lb.learn_policy(
        lb.read_log(table, **ROLES), decide_on="site", capacity={"a": 0.5, "b": 0.5}, effort="quick"
    )
    result.save(tmp_path / "model")
    table.loc[[3, 2990], "site"] = ["west", "up"]
    run = cli("predict", tmp_path / "model", stored(table, tmp_path, "files"), "--out", tmp_path / out, "--json")
    written = (pd.read_csv if out.endswith("csv") else pd.read_parquet)(tmp_path / out)
    with pytest.warns(UserWarning, match="'west', 'up'"):
        assert (result.mixes_actions, list(written.recommended_action)) == (True, list(result.policy.predict(table)))
    assert list(written.person) == list(table.person)
    assert [notice["message"][-20:] for notice in run.json["warnings"]] == ["This affects 2 rows."]


@pytest.mark.parametrize(("failure", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "No space left"), 2)])
def test_an_interrupt_or_a_full_disk_leaves_the_earlier_output_whole(failure, status, cli, tmp_path, monkeypatch):
    lb.learn_policy(lb.read_log(visits(300), **ROLES), effort="quick").save(tmp_path / "model")
    (out := tmp_path / "out").mkdir()
    (out / "decisions.parquet").write_text("earlier")
    source, calls = stored(visits(), tmp_path, "parquet"), iter([None, None, failure])

    def write_table(*_):
        if error := next(calls):
            raise error

    monkeypatch.setattr("pyarrow.parquet.ParquetWriter.write_table", write_table)
    assert cli("predict", tmp_path / "model", source, "--out", out / "decisions.parquet").status == status
    assert {path.name: path.read_text() for path in out.iterdir()} == {"decisions.parquet": "earlier"}


def test_a_learner_says_when_it_fits_on_a_sample(tmp_path, monkeypatch):
    monkeypatch.setattr("logged_bandits.sources.streaming.MOST_ROWS_IN_MEMORY", 500)
    log = lb.read_log(stored(visits(), tmp_path, "parquet"), **ROLES, propensity="p")
    with pytest.warns(UserWarning, match="of the log's 3,000 rows"):
        learner = lb.OutcomePolicy(effort="quick").fit(log)
    assert np.mean(learner.predict(visits()) == visits().rule) > 0.8


def test_a_failure_stops_the_other_partitions_at_their_next_batch():
    started, done = threading.Event(), []

    def partition(fails):
        if fails:
            started.wait()
            raise lb.InputError("bad cell")
        return parallel_map(lambda batch: (started.set(), time.sleep(0.01), done.append(batch)), range(3000))

    with using_threads(2), pytest.raises(lb.InputError):
        parallel_map(partition, [True, False])
    assert len(done) < 1000


@pytest.mark.parametrize("clustered", [False, True])
def test_the_streamed_calibration_slope_equals_that_in_memory(clustered):
    rng = np.random.default_rng(0)
    predicted, weight, group = (
        rng.normal(3, 1, (2, 4000)),
        rng.random(4000),
        np.arange(4000) % (400 if clustered else 4000),
    )
    actions = [
        HeldOutEffects(0.5 * one + rng.normal(size=400)[group % 400] * one, one, weight, group) for one in predicted
    ]
    batches = np.array_split(np.arange(4000), 3)
    sums = total(
        SlopeSums.of(dict(enumerate(one.take(rows) for one in actions)), clustered=clustered) for rows in batches
    )
    assert astuple(sums.slope([0, 1], 1.0)) == approx(astuple(calibration_slope(actions)), rel=0.01)


def late(table, column, early, later):
    return table.assign(**{column: np.where(table.index < 2500, early, later)})


@pytest.mark.parametrize(
    ("column", "early", "later", "complaint"),
    [
        ("y", "5 kg", "5 lb", "'5 lb' is not a finite number"),
        ("y", "yes", "2.5", "is text"),
        ("w", "900", "1k", "'1k' is not a sampling weight"),
        ("day", "13/01/2024", "01/14/2024", "day or the month first"),
    ],
)
def test_a_column_that_changes_its_style_far_down_is_refused(column, early, later, complaint, saved):
    log = lb.read_log(saved(late(visits(), column, early, later)), **ROLES, propensity="p", weight="w", time="day")
    with pytest.raises(lb.InputError, match=complaint):
        lb.evaluate(log, {"rule": lambda rows: np.where(rows.rule == "1", "b", "a")}, estimator="ips", sample_rows=200)


def test_all_batches_are_read_by_one_decimal_mark(saved):
    def mean(early, later):
        text = late(visits()[["action", "y"]], "y", early, later).to_csv(index=False, sep=";")
        log = lb.read_log(saved(text), action="action", outcome="y", propensity=0.5)
        return lb.evaluate(log, {"b": lb.Always("b")}, estimator="ips", sample_rows=200).current_practice.value

    assert mean("1.250,0", "1.250") == 1250
    assert mean("1.250", "1.250,0") == 1250


@pytest.mark.parametrize("most_bytes", [1, 10**9])
def test_files_with_different_decimal_marks_are_refused(most_bytes, saved, tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "MOST_TEXT_BYTES_IN_MEMORY", most_bytes)
    saved("action,y\na,4.123\nb,1\n", "1.csv"), saved("action;y\na;4,123\nb;1\n", "2.csv")
    with pytest.raises(lb.InputError, match="another decimal mark"):
        lb.read_log(str(tmp_path / "*.csv"), action="action", outcome="y")


def test_sorted_dates_and_a_run_of_stray_words_are_read(saved):
    days = pd.Timestamp("2024-02-01") + pd.to_timedelta(np.arange(6000) // 180, "D")
    table = visits(6000).assign(day=days, x=lambda t: np.where(t.index < 5500, t.x.astype(str), "unknown"))
    found, expected = (
        lb.evaluate(lb.read_log(source, **ROLES, propensity="p", time="day", cluster="day"), POLICIES, **SIMPLE)
        for source in (saved(table.assign(day=days.strftime("%d/%m/%Y"))), saved(table, "log.parquet"))
    )
    assert found.diagnostics["drift"]["rows"].tolist() == expected.diagnostics["drift"]["rows"].tolist()
    assert message(found, "unreadable_cells").endswith("This affects 500 rows.")


def test_a_sample_too_thin_for_a_confounder_or_an_action():
    table = visits(9000).assign(site=lambda t: "s" + (t.index % 100).astype(str))
    with pytest.raises(lb.InputError, match="too few rows of each 'site'"):
        lb.evaluate(lb.read_log(table, **ROLES), POLICIES, **SIMPLE)
    table.loc[::300, "action"] = "c"
    result = lb.evaluate(lb.read_log(table, **ROLES, propensity="p"), POLICIES, **SIMPLE)
    assert "--sample-rows" in message(result, "rare_action")


def test_the_effect_on_the_treated_is_limited_by_the_propensities_that_were_estimated():
    rng = np.random.default_rng(0)
    action = rng.choice(3, 80_000, p=[0.5, 0.3, 0.2])
    log = lb.Log.from_arrays(
        rng.normal(size=80_000), action, rng.normal(size=80_000), np.array([0.5, 0.3, 0.2])[action]
    )
    result = lb.estimate_effects(log, method="s", effort="quick", sample_rows=500)
    assert result.effects_on_treated["1"].std_error == approx(4 * result.average_effects["1"].std_error, rel=0.2)


def test_wide_categories_shrink_the_default_sample_alike_in_any_form(tmp_path, monkeypatch):
    monkeypatch.setattr("logged_bandits.sources.streaming.MOST_CELLS_IN_MEMORY", 1_100_000)
    monkeypatch.setattr(partitions, "_BATCH_ROWS", 5000)
    table = visits(25_000).assign(site=lambda t: "s" + (t.index // 500).astype(str))
    sizes = {
        LogSource.of(lb.read_log(stored(table, tmp_path, form), **ROLES), None, 0).sampled_share
        for form in ("frame", "files")
    }
    assert sizes == {1_100_000 // 53 / 25_000}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())], ids=str)
def test_labels_in_small_row_groups_are_read_as_in_memory(kind, tmp_path, cli):
    """Each group has its own dictionary, with gaps and other spellings, and some batches join several."""
    table = visits().sort_values("action")
    table.loc[::70, "action"] = None
    table.loc[table.index[-400::3], "action"] = "B "
    cells = pa.table(table.reset_index(drop=True))
    cells = cells.cast(
        pa.schema([one.with_type(kind) if one.name in ("action", "site") else one for one in cells.schema])
    )
    pyarrow.parquet.write_table(cells, path := tmp_path / "log.parquet", row_group_size=130)
    assert "action" in next(lb.read_log(path, **ROLES).table.partitions[0].batches(["action"], 400)).coded

    def rule(frame):
        assert (frame.site.dtype == "category") == pa.types.is_dictionary(kind)
        return np.where(frame.site == "north", "a", "b")

    whole, streamed = (
        lb.evaluate(lb.read_log(source, **ROLES, propensity="p"), POLICIES | {"own": rule}, estimator="ips", **more)
        for source, more in ((cells.to_pandas(), {}), (path, {"sample_rows": 200}))
    )
    for key in ("policies", "actions", "rows", "dropped_rows", "logged_shares"):
        assert flat(streamed.to_dict()[key]) == approx(flat(whole.to_dict()[key]))
    lb.learn_policy(lb.read_log(table.dropna(), **ROLES), effort="quick", holdout=0.3).save(tmp_path)
    assert cli("predict", tmp_path / "model.zip", path, "--out", tmp_path / "out.parquet").status == 0
    written = pyarrow.parquet.read_table(tmp_path / "out.parquet", columns=["action", "site"])
    assert written.schema.types == pyarrow.parquet.read_table(path, columns=["action", "site"]).schema.types
    assert written.to_pydict() == cells.select(["action", "site"]).to_pydict()
