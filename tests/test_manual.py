"""The manual's examples run, print what it shows, and its links lead somewhere."""

import contextlib
import gzip
import inspect
import io
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import logged_bandits as lb
from logged_bandits.cli.parser import build_parser
from logged_bandits.datasets.clinic import clinic

pytestmark = pytest.mark.usefixtures("shared_fits")

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
SLOW_PAGES = (
    *("README", "catalogues", "doses", "first-policy", "paper", "survival", "weekly-loop"),
    *("explain", "export", "limits", "trees"),
)
NUMBER = re.compile(r"([+-]?\d+(?:,\d{3})*(?:\.\d+)?%?)")
ADDRESS = "tcp://scheduler:8786"


def name_of(page):
    return page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/")


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def shows(printed, shown):
    """Whether the shown words were printed, with the same counts, and other numbers as near as processors vary."""
    words = NUMBER.split(" ".join(shown.split()))
    found = re.search(NUMBER.pattern.join(map(re.escape, words[::2])), " ".join(printed.split()))
    scale = 100 if "percentage points" in " ".join(shown.split()) else 1
    return bool(found) and all(agree(*pair, scale) for pair in zip(found.groups(), words[1::2], strict=True))


def agree(printed, shown, scale):
    if "." not in shown and "%" not in shown:
        return printed == shown
    tolerance = 2 if "%" in shown else 0.005 * scale  # A quarter of the guide's usual standard error.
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
        pytest.param(page, id=name_of(page), marks=pytest.mark.slow if page.stem in SLOW_PAGES else ())
        for page in PAGES
        if page.parent.name != "reference" and blocks(page)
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
                if page.stem == "weekly-loop":
                    assert "warning:" not in run.err


@pytest.mark.slow
def test_the_documented_calls_pass_mypy(tmp_path):
    for page in PAGES:
        code = [code for language, code in blocks(page) if language == "python"]
        (tmp_path / f"page_{re.sub('[/-]', '_', name_of(page))}.py").write_text("\n".join(code))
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
    assert shows("by 4.7 percentage points", "by 4.9 percentage points")
    assert not shows("by 4.7 percentage points", "by 5.3 percentage points")


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        headings = re.findall(r"^#+ (.*)", target.read_text(errors="ignore"), re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)]


def test_every_page_is_in_the_site_s_menu_and_on_its_first_page():
    menu = re.findall(r'"([\w/-]+\.md)"', (ROOT / "zensical.toml").read_text())
    pages = {page.relative_to(DOCS).as_posix() for page in PAGES[1:]}
    assert sorted(menu) == sorted(pages)
    assert set(re.findall(r"\]\(([\w/-]+\.md)", (DOCS / "index.md").read_text())) == pages - {"index.md"}


def test_the_reference_explains_every_warning():
    source = "".join(path.read_text() for path in ROOT.glob("src/**/*.py"))
    codes = set(re.findall(r'(?:Notice(?:\.counting|\.note)?|Finding|Suspicion)\(\s*"(\w+)"', source))
    assert len(codes) > 100
    assert [code for code in codes if f"`{code}`" not in (DOCS / "reference/warnings.md").read_text()] == []


def option_tables():
    """One for each group of `--help-all`. A flag is listed once for each meaning that it has."""
    (commands,) = build_parser()._subparsers._group_actions
    takers, titles = {}, {}
    for name, command in sorted(commands.choices.items(), key=lambda pair: pair[0] == "demo"):
        for group in command._action_groups[2:]:
            for one in group._group_actions:
                choices = "/".join(one.choices or ()) if one.metavar is None else one.metavar
                entry = f"{one.option_strings[0]} {choices}".strip(), one.help.replace("%%", "%").replace("|", "\\|")
                titles.setdefault(entry, group.title)
                takers.setdefault(entry, []).append(name)
    tables = {title: ["| Option | Meaning | Commands |", "|---|---|---|"] for title in titles.values()}
    for (flag, meaning), names in takers.items():
        marked = re.sub(r"--[a-z-]+|P<label>", r"`\g<0>`", meaning)
        tables[titles[flag, meaning]].append(f"| `{flag}` | {marked} | {', '.join(names)} |")
    return "\n\n".join(f"## {title.capitalize()}\n\n" + "\n".join(rows) for title, rows in tables.items())


def test_the_tables_of_options_come_from_the_code():
    assert option_tables() in (DOCS / "reference/options.md").read_text(), f"Put these in it:\n{option_tables()}"


def test_the_python_reference_has_every_public_name():
    listed = re.findall(r"^::: logged_bandits\.(\w+)$", (DOCS / "reference/python.md").read_text(), re.MULTILINE)
    assert sorted(listed) == lb.__all__
    assert [name for name in listed if not inspect.getdoc(getattr(lb, name))] == []


@pytest.mark.parametrize(
    "function",
    [
        *(lb.read_log, lb.read_table, lb.learn_policy, lb.evaluate, lb.estimate_effects, lb.diagnose, lb.plan),
        *(lb.export, lb.best_tree, lb.Policy.predict, lb.Policy.decide),
    ],
)
def test_a_docstring_describes_every_argument(function):
    described = re.findall(r"^    (\w+): ", inspect.getdoc(function), re.MULTILINE)
    assert described == [name for name in inspect.signature(function).parameters if name != "self"]
