"""The shape of the code that import-linter cannot hold."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import logged_bandits as lb
from logged_bandits.effects.registry import EFFECT_LEARNERS
from logged_bandits.learners.registry import LEARNERS
from tests.tables import ROLES, noisy_t

SOURCE = Path(lb.__file__).parent

_GUIDE = "".join(
    (Path(__file__).parents[1] / page).read_text() for page in ("docs/explanation/architecture.md", "CONTRIBUTING.md")
)
(_NEW_LEARNER,) = re.findall(r"```python\n(.*?)```", _GUIDE, re.DOTALL)
_NEW_EFFECT_LEARNER = """
from logged_bandits.effects.meta import SLearner


class AnotherS(SLearner):
    name = "another-s"
"""


def test_no_package_holds_over_a_seventh_of_the_source():
    lines = {
        package.parent.name: sum(len(path.read_text().splitlines()) for path in package.parent.rglob("*.py"))
        for package in SOURCE.glob("*/__init__.py")
    }
    assert max(lines.values()) <= sum(lines.values()) / 7, lines


def test_the_core_names_the_kinds_on_few_lines_and_not_even_in_its_types():
    """import-linter passes over the imports that are only for the type checker."""
    outside = {"catalogues", "doses", "sequences", "survival", "workflows", "cli", "datasets"}
    files = [path for path in SOURCE.glob("*/**/*") if path.suffix in (".py", ".html")]
    core = [path for path in files if path.relative_to(SOURCE).parts[0] not in outside]
    lines = [line for path in core for line in path.read_text().splitlines()]
    assert [line for line in lines if re.search(r"logged_bandits\.(catalogues|doses|sequences|survival)", line)] == []
    assert sum(bool(re.search("dose|catalogue|follow.?up", line, re.IGNORECASE)) for line in lines) <= 100


def test_the_files_that_the_architecture_page_names_exist():
    named = set(re.findall(r"`([\w/]+\.py)`", _GUIDE)) - {"ridge.py"}
    known = [str(path) for folder in (SOURCE, Path(__file__).parent) for path in folder.rglob("*.py")]
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in known)] == []


def test_no_question_asks_whether_its_log_streams():
    # `read_log` is what decides that.
    questions = "".join(path.read_text() for path in SOURCE.glob("workflows/*.py") if path.name != "reading.py")
    assert [sign for sign in ("LargeLog", ".large", ".scope", "sampled_share") if sign in questions] == []


@pytest.mark.parametrize("registry", [LEARNERS, EFFECT_LEARNERS])
def test_a_method_is_registered_under_its_own_name(registry):
    assert [kind.name for kind in registry.values()] == list(registry)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "package", "name", "home", "code"),
    [
        ("learn", "learners", "ridge", "added.RidgePolicy", _NEW_LEARNER),
        ("effects", "effects", "another-s", "added.AnotherS", _NEW_EFFECT_LEARNER),
    ],
    ids=["learn", "effects"],
)
def test_one_file_and_one_line_add_a_method(command, package, name, home, code, saved, tmp_path):
    copy = shutil.copytree(SOURCE, tmp_path / "logged_bandits")
    (copy / package / "added.py").write_text(code)
    registry = copy / package / "registry.py"
    registry.write_text(registry.read_text().replace("    },\n", f'        "{name}": "{home}",\n    }},\n'))

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "COLUMNS": "999"}
        return subprocess.check_output([sys.executable, "-m", "logged_bandits", command, *arguments], env=environment)

    log = saved(noisy_t()), *ROLES, "--json"
    assert name in run("--help-all").decode()
    assert json.loads(run(*log, "--method", name, "--effort", "quick"))["method"] == name
    by_auto = json.loads(run(*log, "--no-refit", "--effort", "normal" if command == "learn" else "quick"))
    candidates = by_auto["candidates"] if command == "learn" else by_auto["settings"]["candidates"]
    assert name in [candidate["method"] for candidate in candidates if not candidate.get("note")]
