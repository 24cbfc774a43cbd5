import json
import re
import subprocess
import sys
import zipfile

import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

from logged_bandits.cli import parser
from logged_bandits.cli.menu import COMMANDS
from logged_bandits.datasets.kidney import kidney_stones
from logged_bandits.inference.estimators import ESTIMATORS
from logged_bandits.options.declared import OPTIONS
from tests.tables import ROLES, table_t

NHEFS_FEATURES = "sex,race,education,exercise,active,age,smokeintensity,smokeyrs,wt71"


@pytest.fixture(scope="module")
def learned(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("learned")
    table_t().replace({"action": {"B": "=cmd()"}}).to_csv(folder / "log.csv", index=False)
    run = cli("learn", folder / "log.csv", *ROLES, "--propensity", "p", "--effort", "quick", "--out", folder, "--json")
    assert run.json == json.loads((folder / "result.json").read_text())
    return folder


def test_help_imports_nothing_heavy():
    code = (
        "import sys, logged_bandits.cli.main as m; m.main([]); print({'numpy', 'pyarrow', 'rich'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("set()\n")


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_the_help_fits_one_screen_and_its_example_parses(command, capsys):
    with pytest.raises(SystemExit):
        parser.build_parser().parse_args([*command.split(), "--help"])
    text = capsys.readouterr().out
    assert len(text.splitlines()) <= 24
    assert max(map(len, text.splitlines())) <= 80
    assert "--help-all" in text
    example = re.findall(r"^  logged-bandits (.*)", text.replace("\\\n", ""), re.MULTILINE)[-1]
    assert parser.build_parser().parse_args(example.split()).command == (command or "learn")


def test_the_full_help_has_every_option(capsys):
    with pytest.raises(SystemExit):
        parser.build_parser().parse_args(["--help-all"])
    assert OPTIONS.keys() <= set(capsys.readouterr().out.split())


def test_the_help_offers_exactly_the_estimators_that_exist():
    assert set(parser.ESTIMATORS) == set(ESTIMATORS)


def test_predict_keeps_rows_and_columns_as_written(cli, learned, saved, tmp_path):
    table = saved('code,z,x,note\n007,1,1,"a, ""b"""\n1.10,,0,-5\n008,2,0,@sum(1)\n', "new.csv")
    run = cli("predict", learned / "model.zip", table, "--out", tmp_path / "out.csv")
    assert "Wrote 3 decisions" in run.out
    assert "apostrophe before 2 cells" in run.err
    written = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    assert written.iloc[:, :5].to_numpy().tolist() == [
        ["007", "1", "1", 'a, "b"', "'=cmd()"],
        ["1.10", "", "0", "-5", "A"],
        ["008", "2", "0", "'@sum(1)", "A"],
    ]
    assert written["expected:A"].astype(float).tolist() == approx([0, 1, 1], abs=0.05)
    assert cli("predict", learned / "model.zip", tmp_path / "out.csv", "--out", tmp_path / "again.parquet").status == 0
    again = pd.read_parquet(tmp_path / "again.parquet")
    assert (again.recommended_action[0], again["previous recommended_action"][0]) == ("=cmd()", "=cmd()")


def test_predict_on_no_rows_writes_the_header(cli, learned, saved, tmp_path):
    assert (
        cli("predict", learned / "model.zip", saved("x,z\n"), "--out", tmp_path / "out.csv", "--json").json["rows"] == 0
    )
    assert (tmp_path / "out.csv").read_text().startswith("x,z,recommended_action,")


def test_evaluate_orders_policies_and_flags_the_training_log(cli, learned):
    policies = ["--policy", learned / "model.zip", "--always", "A", "--always", "a", "--always", "A"]
    result = cli("evaluate", learned / "log.csv", *ROLES, *policies, "--outcome-range", "-1,1", "--json").json
    assert [policy["verdict"] for policy in result["policies"]] == ["not_shown"] * 3 + [None]
    assert result["outcome_range"] == [-1, 1]


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (table_t().drop(columns="y"), [], "no column 'y'"),
        (table_t().assign(action="A"), [], "only one action"),
        (table_t().assign(p=-0.5), ["--propensity", "p"], "(0, 1]"),
        (table_t()[:6], [], "Too few rows"),
        (table_t(), ["--holdout", "30"], "between 0 and 1"),
        (table_t(), ["--threads", "0"], "at least 1"),
        (table_t(), ["--seed", "-1"], "out of range"),
        (table_t(), ["--method", "magic"], "invalid choice"),
        ("", [], "is empty"),
    ],
)
def test_bad_input_exits_2_and_leaves_earlier_results_whole(table, options, cause, cli, learned, saved):
    before = {path.name: path.read_bytes() for path in learned.iterdir()}
    assert cause in cli("learn", saved(table), *ROLES, *options, "--out", learned).refusal
    assert {path.name: path.read_bytes() for path in learned.iterdir()} == before


def test_a_failure_while_writing_leaves_earlier_results_whole(cli, learned, saved, monkeypatch):
    before, calls = {path.name: path.read_bytes() for path in learned.iterdir()}, []

    def full_after_one_file(descriptor):
        calls.append(descriptor)
        if len(calls) > 1:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_after_one_file)
    assert "No space left" in cli("learn", saved(table_t()), *ROLES, "--effort", "quick", "--out", learned).refusal
    assert {path.name: path.read_bytes() for path in learned.iterdir()} == before


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            if (content := change(name, old.read(name))) is not None:
                new.writestr(name, content)
    return target


def test_a_damaged_or_newer_model_is_refused(cli, learned, saved, tmp_path):
    model = learned / "model.zip"
    whole = model.read_bytes()
    middle = len(whole) // 2

    def refusal(path):
        return cli("predict", path, learned / "log.csv", "--out", tmp_path / "out.csv").refusal

    for content in (b"", b"not a zip", whole[:middle], whole[:middle] + bytes(50) + whole[middle + 50 :]):
        assert "damaged" in refusal(saved(content, "bad.zip"))
    for change in (lambda name, data: data if name == "model.json" else None, lambda name, data: data[:-9]):
        assert "damaged" in refusal(rewritten(model, tmp_path / "bad.zip", change))
    newer = rewritten(
        model, tmp_path / "new.zip", lambda _, data: data.replace(b'"format_version": 1', b'"format_version": 99')
    )
    assert "Upgrade" in refusal(newer)
    assert not (tmp_path / "out.csv").exists()


def test_kidney_stones_with_default_models(cli, saved):
    log = saved(kidney_stones().to_pandas())
    options = [
        "--action",
        "treatment",
        "--outcome",
        "recovered",
        "--always",
        "open surgery",
        "--always",
        "percutaneous",
    ]
    result = cli("evaluate", log, *options, "--json").json
    assert [policy["value"]["value"] for policy in result["policies"]] == approx([0.833, 0.779], abs=0.01)
    assert [warning["code"] for warning in result["warnings"]] == ["ranking_reversed"]
    run = cli("demo", "kidney", "--quiet")
    assert ("0.780" in run.out, run.err) == (True, "")


def test_the_demo_recovers_its_truth(cli, tmp_path):
    result = cli("demo", "--json", "--out", tmp_path).json
    assert {one["level"] for one in result["warnings"]} == {"note"}
    treatments = result["demo"]["treatments"]
    assert all(row["adjusted"]["low"] < row["truth"] < row["adjusted"]["high"] for row in treatments)
    assert all(row["adjusted"]["high"] - row["adjusted"]["low"] < 0.08 for row in treatments)
    assert max(treatments, key=lambda row: row["naive"]) != max(treatments, key=lambda row: row["truth"])
    assert (result["verdict"], [one["code"] for one in result["warnings"]]) == ("better", ["ranking_reversed"])
    assert cli("predict", tmp_path / "model.zip", tmp_path / "clinic.csv", "--out", tmp_path / "new.csv").status == 0


@pytest.mark.slow
def test_quitting_smoking_adds_about_three_and_a_half_kilograms(cli, real_data):
    options = [
        "--action",
        "qsmk",
        "--outcome",
        "wt82_71",
        "--features",
        NHEFS_FEATURES,
        "--always",
        "1",
        "--always",
        "0",
    ]
    result = cli("evaluate", real_data / "nhefs" / "NHEFS.csv", *options, "--json").json
    quit_, kept_on = (policy["value"]["value"] for policy in result["policies"])
    assert (result["rows"], quit_ - kept_on) == (1566, approx(3.4, abs=0.25))
