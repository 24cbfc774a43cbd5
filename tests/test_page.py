"""report.html, as text and in a real browser."""

import base64
import io
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import logged_bandits as lb
from tests.tables import ROLES, log_of, table_t

pytestmark = pytest.mark.usefixtures("shared_fits")

HOSTILE = "<script>document.title='x'</script>{{7*7}}$a$"
SVG_TAGS = {"svg", "title", "rect", "g", "text", "path", "circle", "polygon", "polyline"}
COMMANDS = {
    "learn": ["learn", "--method", "tree"],
    "budget": [
        "learn",
        "--cost",
        "B=1",
        "--budget",
        "0.3",
        "--outcome-worth",
        "5",
        "--against",
        HOSTILE,
        "--by",
        "<b>x",
    ],
    "network": ["learn", "--method", "dacpol", "--no-refit"],
    "evaluate": ["evaluate", "--always", HOSTILE, "--always", "never", "--estimator", "dr", "--estimator", "dm"],
    "effects": ["effects", "--by", "<b>x"],
    "diagnose": ["diagnose"],
}
EVERYWHERE = ["Flow of rows", "Overlap", "Propensity scores of", "Balance", "Features by action"]
LINK = re.compile(r'<a download="([^"]*)" href="data:[^;]*;base64,([^"]*)"')
# Appended to a copy of the page, in place of its content security policy.
PROBE = """<script>
const wide = [...document.querySelectorAll("body *")].filter(one => !one.closest(".scroll")
  && one.getBoundingClientRect().right > document.body.getBoundingClientRect().right + 1);
document.body.dataset.probe = JSON.stringify(
  {scripts: document.scripts.length, wide: wide.length, first: document.querySelector("h1").innerText});
</script>"""


@pytest.fixture(scope="module")
def pages(cli, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("pages"), np.random.default_rng(0)
    table_t().replace({"action": {"A": HOSTILE}}).rename(columns={"x": "<b>x"}).to_csv(folder / "two.csv", index=False)
    many = pd.DataFrame(
        {"action": [f"item-{i % 80}-{'long' * 8}" for i in range(4000)], "p": 1 / 80, "y": rng.random(4000)}
    )
    many.to_csv(folder / "many.csv", index=False)
    runs = {name: (command, "two.csv") for name, command in COMMANDS.items()} | {"eighty": (["learn"], "many.csv")}
    for name, ((command, *options), log) in runs.items():
        run = cli(
            command, folder / log, *ROLES, "--propensity", "p", "--effort", "quick", *options, "--out", folder / name
        )
        assert run.status == 0, run.err
    return {name: (folder / name / "report.html").read_text() for name in runs}


@pytest.mark.parametrize(
    ("name", "sections"),
    [
        ("learn", ["Who gets what", "The rule", "Sensitivity to unmeasured confounding"]),
        ("budget", ["What a budget buys", "Net gain", "block by block", "By &lt;b&gt;x", "Luedtke"]),
        ("network", ["Training loss"]),
        ("evaluate", ["by each estimator", "log cannot tell"]),
        ("effects", ["Qini", "By &lt;b&gt;x", "Models combined", "Odds ratio", "(ATO) [2]"]),
        ("diagnose", ["Power"]),
    ],
)
def test_a_page_is_whole_self_contained_and_keeps_text_as_text(name, sections, pages):
    page = pages[name]
    assert page.index("<h1>") < page.index("This assumes:") < page.index("<h2>")
    assert all(text in page for text in [*sections, *EVERYWHERE, f"logged-bandits {COMMANDS[name][0]} ", "seed 0"])
    assert "&lt;script&gt;" in page
    assert "{{7*7}}$a$" in page
    assert not re.search(r"<script|<b>x|https?:|src=|href=|url\(|\bNone\b|\bnan\b", LINK.sub("", page))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_table_and_figure_can_be_saved_alone(name, pages):
    page = pages[name]
    files = [(file, base64.b64decode(content)) for file, content in LINK.findall(page)]
    figures = [ElementTree.fromstring(content) for file, content in files if file.endswith(".svg")]
    tables = [pd.read_csv(io.BytesIO(content)) for file, content in files if file.endswith(".csv")]
    charts = page.count('class="intervals"')
    assert len(figures) == page.count("<svg") + charts
    assert len(tables) >= page.count("<table") + charts
    assert {element.tag.partition("}")[2] for figure in figures for element in figure.iter()} <= SVG_TAGS
    assert all(len(table) for table in tables)


def test_a_saved_table_has_the_results_numbers_and_no_formula():
    table = table_t().replace({"action": {"B": "=1+1"}})
    result = lb.estimate_effects(log_of(table), reference="A", method="s", effort="quick")
    view = result._repr_html_()
    saved = pd.read_csv(io.BytesIO(base64.b64decode(dict(LINK.findall(view))["average-effects.csv"])))
    row = saved.set_index("action").loc["'=1+1"]
    assert row["Risk ratio, lower limit"] == pytest.approx(result.ratios["=1+1"].low)
    assert ("<table" in view, "<svg" in view, "<pre" in view, "<body" in view) == (True, True, False, False)
    selectors = re.findall(
        r"^ *([^@\s/][^{};\n]*)\{", view.partition("<style>")[2].partition("</style>")[0], re.MULTILINE
    )
    assert all(one.strip().startswith(".lb") for selector in selectors for one in selector.split(","))


@pytest.mark.slow
@pytest.mark.parametrize("width", [360, 1100])
@pytest.mark.parametrize("name", ["effects", "eighty"])
def test_a_page_fits_in_chromium(name, width, pages, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("Chromium is not installed")
    page = re.sub(r"<meta http-equiv[^>]*>", "", pages[name])
    # Headless windows are at least 500 pixels wide, so the body is narrowed as well.
    (tmp_path / "page.html").write_text(f"{page}<style>body {{ max-width: {width}px }}</style>{PROBE}")
    quiet = [
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        browser,
        "--headless",
        *quiet,
        *as_root,
        f"--user-data-dir={tmp_path / 'profile'}",
        f"--window-size={width},900",
        "--dump-dom",
    ]
    dom = subprocess.run(
        [*command, (tmp_path / "page.html").as_uri()], capture_output=True, text=True, timeout=120, check=True
    ).stdout
    probe = json.loads(re.search(r'data-probe="([^"]*)"', dom)[1].replace("&quot;", '"'))
    assert (probe["scripts"], probe["wide"]) == (1, 0)
    assert probe["first"].startswith("On average, compared with" if name == "effects" else "No improvement on")
