"""Files that earlier releases wrote still open. The fixtures in tests/formats are never regenerated."""

import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import logged_bandits as lb
from logged_bandits.base.stored import STORED_TYPES
from logged_bandits.policies.model_file import MODEL_FORMAT
from logged_bandits.report.page import page
from logged_bandits.report.text import summary
from logged_bandits.results.records import RESULT_FORMAT
from tests.tables import log_of, table_t

FORMATS = Path(__file__).parent / "formats"
MODELS, RESULTS = sorted(FORMATS.glob("*/*.zip")), sorted(FORMATS.glob("*/*.json"))


def name_of(path):
    return f"{path.parent.name}/{path.stem}"


@pytest.mark.parametrize("model", MODELS, ids=name_of)
def test_a_saved_model_makes_the_decisions_that_it_made(model, cli, tmp_path):
    assert cli("predict", model, model.parent / "cases.csv", "--out", tmp_path / "now.csv").status == 0
    then = pd.read_csv(model.with_suffix(".csv"))
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "now.csv")[then.columns], then, atol=1e-6)


@pytest.mark.parametrize("path", RESULTS, ids=name_of)
def test_a_saved_result_still_prints_and_its_keys_are_still_written(path):
    then, log = json.loads(path.read_text()), log_of(table_t())
    assert "Assumes" in summary(then)
    assert "<h1>" in page(then, "")
    ask = {"learn": lb.learn_policy, "effects": lb.estimate_effects, "diagnose": lb.diagnose}.get(then["command"])
    now = ask(log, effort="quick") if ask else lb.evaluate(log, {"A": lb.Always("A")}, effort="quick")
    assert then.keys() <= now.to_dict().keys()


def test_the_current_formats_and_every_stored_type_have_a_fixture():
    manifests = [zipfile.ZipFile(model).read("model.json").decode() for model in MODELS]
    assert MODEL_FORMAT in {json.loads(manifest)["format_version"] for manifest in manifests}
    assert RESULT_FORMAT in {json.loads(path.read_text())["format_version"] for path in RESULTS}
    assert [kind for kind in STORED_TYPES if not any(f'"kind": "{kind}"' in one for one in manifests)] == []
