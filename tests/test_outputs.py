"""No output replaces an input or another output, and a command writes all of its outputs or none."""

import errno
import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import logged_bandits as lb
from logged_bandits.evaluation.row_scores import RowScores
from tests.shops import FLAGS, shop
from tests.tables import ROLES, log_of, noisy_t, table_t

FIXTURES = Path(__file__).parent / "formats/1"
QUICK = (*ROLES, "--propensity", "p", "--effort", "quick")


@pytest.fixture(autouse=True)
def _at_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))


def everything():
    """Each file and folder, hidden ones too."""
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def inputs(saved):
    for folder in ("parts", "model", "linked", "out"):
        Path(folder).mkdir()
    saved(table_t())
    saved(table_t(), "elsewhere.parquet")
    saved((FIXTURES / "cases.csv").read_bytes(), "cases.csv")
    saved((FIXTURES / "tree.zip").read_bytes(), "model/model.zip")
    saved(table_t().to_json(orient="records", lines=True), "out/result.json")
    saved(shop(100, 20).table, "shop.parquet")
    saved(shop(100, 20).items, "items.csv")
    Path("parts/part.parquet").symlink_to("../elsewhere.parquet")
    Path("model.csv").symlink_to("model/model.zip")
    Path("linked/report.html").symlink_to("../model/model.zip")
    Path("twin.csv").hardlink_to("log.csv")


@pytest.mark.parametrize(
    "command",
    [
        "diagnose log.csv --scores new/../log.csv",
        "diagnose log.csv --scores new/../twin.csv",
        "diagnose ~/l*.csv --scores new/deeper/../../log.csv",
        "diagnose parts --scores elsewhere.parquet",
        "diagnose out/result.json --out new/../out",
        "diagnose shop.parquet --items items.csv --scores new/../items.csv",
        "learn log.csv --against model --out new/../model",
        "evaluate log.csv --policy ~/model --scores model.csv",
        "evaluate log.csv --always A --against model --out linked",
        "plan log.csv --policy model/model.zip --out linked",
        "predict model cases.csv --out new/../cases.csv",
        "predict model cases.csv --out model.csv",
        "predict ~/model/model.zip cases.csv --out model.csv",
    ],
)
@pytest.mark.usefixtures("inputs")
def test_no_spelling_lets_an_output_replace_an_input(command, cli):
    before = everything()
    roles = () if command.startswith("predict") else FLAGS if "shop" in command else QUICK
    assert "which is an input" in cli(*command.split(), *roles).refusal
    assert everything() == before


@pytest.mark.parametrize(
    ("ask", "folder", "complaint"),
    [
        (lambda: lb.diagnose(log_of("out/result.json"), effort="quick"), "~/new/../out", "is an input"),
        (lambda: lb.diagnose(log=log_of("parts"), effort="quick"), "parts/results", "part of the table"),
        (lambda: lb.learn_policy(log_of("log.csv"), against="earlier", effort="quick"), "earlier", "is an input"),
    ],
)
@pytest.mark.usefixtures("inputs", "either_way")
def test_saving_in_python_replaces_no_input(ask, folder, complaint):
    lb.learn_policy(log_of(noisy_t()), effort="quick", refit=False).save("earlier")
    result, before = ask(), everything()
    with pytest.raises(lb.InputError, match=complaint):
        result.save(folder)
    assert everything() == before


@pytest.mark.parametrize(
    ("link", "options", "complaint"),
    [
        ("scores.csv", "--out out --scores scores.csv", "need the same place"),
        ("out/report.html", "--out out", "need the same place"),
        (None, "--out all.csv --scores all.csv", "need the same place"),
        (None, "--out ALL.csv/deeper --scores all.csv", "need the same place"),
        (None, "--out out --scores folder.csv", "is a folder"),
    ],
)
def test_outputs_that_cannot_all_be_written_are_refused_before_the_log_is_read(link, options, complaint, cli):
    Path("out").mkdir()
    Path("folder.csv").mkdir()
    if link:
        Path(link).symlink_to(Path("out/result.json").absolute())
    assert complaint in cli("diagnose", "no log.csv", *QUICK, *options.split()).refusal


@pytest.mark.skipif(os.name != "posix", reason="it has no named pipes")
def test_a_special_file_is_not_replaced(cli):
    os.mkfifo("pipe.csv")
    run = cli("predict", FIXTURES / "tree.zip", FIXTURES / "cases.csv", "--out", "pipe.csv")
    assert "no ordinary file" in run.refusal


@pytest.fixture
def learn(cli, saved):
    """A command that replaces four files, and removes `rules.sql`."""
    Path("out").mkdir()
    for name in ("out/model.zip", "out/rules.sql", "out/result.json", "out/report.html", "scores.csv"):
        saved(f"the earlier {name}", name)
    return "learn", saved(table_t()), *QUICK, "--no-refit", "--out", "out", "--scores", "scores.csv"


@pytest.mark.parametrize("out", ["out", "new/folder"])
def test_failed_scores_leave_everything_as_it_was(out, learn, cli, monkeypatch):
    def tables(self, whole=RowScores.tables):
        yield from whole(self)
        raise FileNotFoundError(errno.ENOENT, "No such file", "the task's own")

    monkeypatch.setattr(RowScores, "tables", tables)
    before = everything()
    assert (
        cli(*(out if word == "out" else word for word in learn)).refusal
        == 'error: [Errno 2] No such file: "the task\'s own"\n'
    )
    assert everything() == before


def failing(monkeypatch, name, fails, error, *, afterwards=False):
    """Let a function of `os` fail where `fails(number of the call, *arguments)`."""
    real, calls = getattr(os, name), itertools.count(1)

    def function(*arguments):
        if not (is_failure := fails(next(calls), *arguments)) or afterwards:
            real(*arguments)
        if is_failure:
            raise error

    monkeypatch.setattr(os, name, function)


@pytest.mark.parametrize("locked", ["rules.sql", "model.zip", "result.json", "report.html", "scores.csv"])
def test_a_locked_output_leaves_everything_as_it_was(locked, learn, cli, monkeypatch):
    Path("out/result.json").unlink()  # One that is new must go again.
    Path("out/model.zip").chmod(0o640)
    before, mode = everything(), Path("out/model.zip").stat().st_mode
    error = PermissionError(errno.EACCES, "In use")
    failing(monkeypatch, "replace", lambda _, *paths: locked in (Path(path).name for path in paths), error)
    assert f"{locked}: In use" in cli(*learn).refusal
    assert (everything(), Path("out/model.zip").stat().st_mode) == (before, mode)


@pytest.mark.parametrize("call", [2, 4, 6])
def test_a_full_disk_leaves_everything_as_it_was(call, learn, cli, monkeypatch):
    before = everything()
    failing(monkeypatch, "fsync", lambda number, _: number >= call, OSError(errno.ENOSPC, "No space left"))
    assert "No space left" in cli(*learn).refusal
    assert everything() == before


@pytest.mark.parametrize(("renames", "earlier_files"), [(1, 5), (3, 5), (5, 0)])
def test_ctrl_c_between_the_renames_leaves_all_old_or_all_new(renames, earlier_files, learn, cli, monkeypatch):
    failing(monkeypatch, "replace", lambda number, *_: number == renames, KeyboardInterrupt(), afterwards=True)
    assert cli(*learn).status == 130
    assert sum(content.startswith(b"the earlier") for content in everything().values() if content) == earlier_files
    assert not list(Path().rglob(".*"))


def test_a_file_that_cannot_be_put_back_is_kept_and_named(learn, cli, monkeypatch):
    failing(monkeypatch, "replace", lambda number, *_: number > 2, OSError(errno.EIO, "Disk failure"))
    refusal = cli(*learn).refusal
    kept = {path.read_text() for path in Path("out").glob(".*") if path.name in refusal}
    assert kept == {"the earlier out/model.zip", "the earlier out/rules.sql"}


def test_a_draft_that_another_program_deleted_is_not_taken_for_a_replaced_file(learn, cli, monkeypatch):
    before = everything()
    monkeypatch.setattr(os, "fsync", lambda _: [draft.unlink() for draft in Path().glob(".*.part")])
    assert "scores.csv was deleted" in cli(*learn).refusal
    assert everything() == before


def test_a_demo_writes_its_log_and_its_results_or_neither(cli, monkeypatch):
    failing(monkeypatch, "replace", lambda _, __, target: Path(target).suffix == ".csv", PermissionError())
    assert (cli("demo", "kidney", "--out", "out").status, everything()) == (2, {})


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it has no such signals")
@pytest.mark.parametrize(("ignored", "status"), [(False, 130), (True, 0)])
def test_a_closed_terminal_leaves_no_draft_and_nohup_still_holds(ignored, status, saved):
    script = f"""
import os, signal, sys
from logged_bandits.cli.main import console
signal.signal(signal.SIGHUP, signal.{(signal.SIG_IGN if ignored else signal.SIG_DFL).name})
unlink = os.unlink
os.fsync = lambda _: signal.raise_signal(signal.SIGHUP)
os.unlink = lambda *arguments, **options: signal.raise_signal(signal.SIGHUP) or unlink(*arguments, **options)
sys.exit(console())
"""
    out = saved("earlier", "out.csv")
    command = [sys.executable, "-c", script, "predict", FIXTURES / "tree.zip", FIXTURES / "cases.csv", "--out", out]
    done = subprocess.run(command, capture_output=True, check=False)
    assert (done.returncode, out.read_text() == "earlier", list(Path().glob(".*.part"))) == (status, not ignored, [])
