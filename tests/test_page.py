"""report.html, as text and in a real browser."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from tests.tables import ROLES, table_t

HOSTILE = "<script>document.title='x'</script>{{7*7}}$a$"
COMMANDS = {
    "learn": ["learn", "--method", "tree"],
    "budget": ["learn", "--cost", "B=1", "--budget", "0.3", "--outcome-worth", "5"],
    "network": ["learn", "--method", "dacpol"],
    "evaluate": ["evaluate", "--always", HOSTILE, "--always", "never", "--estimator", "dr", "--estimator", "dm"],
    "effects": ["effects", "--by", "<b>x"],
    "diagnose": ["diagnose"],
}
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
        ("learn", ["Who gets what", "The rule", "If something unrecorded"]),
        ("budget", ["What a budget buys", "Net gain"]),
        ("network", ["Training loss"]),
        ("evaluate", ["by each estimator", "log cannot tell"]),
        ("effects", ["Qini", "By &lt;b&gt;x", "Models combined"]),
        ("diagnose", ["Power"]),
    ],
)
def test_a_page_is_whole_self_contained_and_keeps_text_as_text(name, sections, pages):
    page = pages[name]
    assert page.index("<h1>") < page.index("This assumes:") < page.index("<h2>")
    assert all(
        text in page for text in [*sections, "Overlap", "Balance", f"logged-bandits {COMMANDS[name][0]} ", "seed 0"]
    )
    assert "&lt;script&gt;" in page
    assert "{{7*7}}$a$" in page
    assert not re.search(r"<script|<b>x|https?:|src=|href=|url\(|\bNone\b|\bnan\b", page)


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
    assert probe["first"].startswith("Effects differ" if name == "effects" else "No improvement shown")
