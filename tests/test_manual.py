"""The manual's examples run, print what it shows, and its links lead somewhere."""

import contextlib
import gzip
import io
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from logged_bandits.cli.parser import build_parser
from logged_bandits.datasets.clinic import clinic

pytestmark = pytest.mark.usefixtures("shared_fits")

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SLOW_PAGES = ("catalogues", "doses", "guide", "paper", "policies", "production", "serving", "survival")
NUMBER = re.compile(r"([+-]?\d+(?:,\d{3})*(?:\.\d+)?%?)")
ADDRESS = "tcp://scheduler:8786"


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def shows(printed, shown):
    """Whether the shown words were printed, with the same counts, and other numbers as near as processors vary."""
    words = NUMBER.split(" ".join(shown.split()))
    found = re.search(NUMBER.pattern.join(map(re.escape, words[::2])), " ".join(printed.split()))
    return bool(found) and all(map(agree, found.groups(), words[1::2]))


def agree(printed, shown):
    if "." not in shown and "%" not in shown:
        return printed == shown
    tolerance = 2 if "%" in shown else 0.005  # A quarter of the guide's usual standard error.
    return abs(float(printed.rstrip("%")) - float(shown.rstrip("%"))) <= tolerance


@contextlib.contextmanager
def scheduler(needed):
    if not needed:
        yield ADDRESS
        return
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with pytest.importorskip("distributed").LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=pytest.mark.slow if page.stem in SLOW_PAGES else ())
        for page in PAGES
        if page.stem != "reference" and blocks(page)
    ],
)
def test_the_examples_run(page, cli, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    for file in map(Path, ("rhc/rhc.csv.gz", "actg175/ACTG175.txt.gz")):
        if f'"{file.stem}"' in page.read_text():
            Path(file.stem).write_bytes(gzip.decompress((request.getfixturevalue("real_data") / file).read_bytes()))
    if '"calgb8923.parquet"' in page.read_text():
        shutil.copy(request.getfixturevalue("real_data") / "sequences/calgb8923.parquet", ".")
    for command in re.findall(r"^Rscript .*", page.read_text(), re.MULTILINE):
        if not shutil.which("Rscript"):
            pytest.skip("the data come with R's package survival, and there is no Rscript")
        subprocess.run(shlex.split(command), check=True)
    if "demo shop" in page.read_text():
        assert cli("demo", "shop", "--out", ".").status == 0
    clinic(400)[0].to_pandas().to_csv("clinic.csv", index=False)  # A short one of the demo's.
    names, printed = {}, io.StringIO()
    with scheduler(ADDRESS in page.read_text()) as address:
        for language, code in blocks(page):
            if language == "python":
                with contextlib.redirect_stdout(printed):
                    exec(compile(code, page.name, "exec"), names)
            elif language == "text":
                assert shows(printed.getvalue(), code), printed.getvalue()
            for line in re.findall(r"^logged-bandits (?!demo)(.*)", code.replace("\\\n", ""), re.MULTILINE):
                brief = [] if line.startswith(("predict", "export")) else ["--effort", "quick"]
                run = cli(*shlex.split(line.replace(ADDRESS, address), comments=True), *brief)
                assert run.status == 0, run.err


@pytest.mark.slow
def test_the_documented_calls_pass_mypy(tmp_path):
    for page in PAGES:
        code = [code for language, code in blocks(page) if language == "python"]
        (tmp_path / f"page_{page.stem}.py").write_text("\n".join(code))
    (tmp_path / "calls.py").write_text((ROOT / "tests/documented_calls.txt").read_text())
    options = ["--ignore-missing-imports", "--follow-imports=silent", "--allow-untyped-defs", "--allow-incomplete-defs"]
    run = subprocess.run([sys.executable, "-m", "mypy", *options, tmp_path], cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_a_wrong_number_in_the_manual_would_be_noticed():
    printed = "Above.\nlarge  1,070  28%  +0.521 (+0.470 to +0.571)\nBelow."
    shown = "large 1,070 27% +0.523 (+0.470 to +0.571)"
    assert shows(printed, shown)
    for right, wrong in [("1,070", "1,071"), ("27%", "37%"), ("+0.523", "+0.531"), ("+0.470", "-0.470"), ("la", "ba")]:
        assert not shows(printed, shown.replace(right, wrong))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        headings = re.findall(r"^#+ (.*)", target.read_text(errors="ignore"), re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)]


def test_the_reference_names_every_flag_and_warning():
    reference, (commands,) = (ROOT / "docs/reference.md").read_text(), build_parser()._subparsers._group_actions
    flags = {flag for command in commands.choices.values() for flag in command._option_string_actions}
    source = "".join(path.read_text() for path in ROOT.glob("src/**/*.py"))
    warnings = set(re.findall(r'(?:Notice|Notice\.counting|Finding|Suspicion)\(\s*"(\w+)"', source))
    assert len(warnings) > 30
    assert [name for name in flags - {"-h", "--help"} | warnings if name not in reference] == []
