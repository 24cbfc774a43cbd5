"""Files that earlier releases wrote still open. The fixtures in tests/formats are never regenerated."""

import hashlib
import json
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import logged_bandits as lb
from logged_bandits.base.stored import STORED_TYPES, NewerFileError
from logged_bandits.policies.sketch import Sketch, hash_rows
from logged_bandits.predictors.scaler import Scaler
from logged_bandits.storage import model_file, results
from logged_bandits.storage.formats import MODEL_FORMAT, RESULT_FORMAT, StoredFormat

FORMATS = Path(__file__).parent / "formats"
MODELS = sorted(FORMATS.glob("*/*.zip"))
RESULTS = sorted(FORMATS.glob("*/*.json"))


def name_of(path):
    return f"{path.parent.name}/{path.stem}"


def edited(model, change, folder):
    """A copy of the model, after `change(manifest)`."""
    with zipfile.ZipFile(model) as old, zipfile.ZipFile(folder / "edited.zip", "w") as new:
        manifest = json.loads(old.read("model.json"))
        change(manifest)
        for name in old.namelist():
            new.writestr(name, json.dumps(manifest) if name == "model.json" else old.read(name))
    return folder / "edited.zip"


def rule_of(manifest):
    return manifest["model"]["fields"]["rule"]["fields"]


def test_no_fixture_was_edited_or_removed():
    recorded = {line.split()[1]: line.split()[0] for line in (FORMATS / "SHA256SUMS").read_text().splitlines()}
    found = {
        path.relative_to(FORMATS).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in FORMATS.glob("*/*")
    }
    assert found == recorded


@pytest.mark.parametrize("model", MODELS, ids=name_of)
def test_a_saved_model_makes_the_decisions_that_it_made(model, cli, tmp_path):
    assert cli("predict", model, model.parent / "cases.csv", "--out", tmp_path / "now.csv").status == 0
    then = pd.read_csv(model.with_suffix(".csv"))
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "now.csv")[then.columns], then, atol=1e-6)


@pytest.mark.parametrize("name", ["budget", "closed", "tree"])
def test_a_saved_model_explores_and_explains_as_it_did(name, cli, tmp_path):
    folder, options = FORMATS / "1-reasons", ("--explore", "0.2", "--unit", "user", "--explain", "2")
    cli("predict", folder / f"{name}.zip", folder / "cases.csv", *options, "--out", tmp_path / "now.csv")
    then = pd.read_csv(folder / f"{name}-explored.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "now.csv")[then.columns], then, atol=1e-6)


@pytest.mark.parametrize("path", RESULTS, ids=name_of)
def test_a_saved_result_opens_whole_and_prints(path, tmp_path):
    then = json.loads(path.read_text())
    result = lb.load_result(path)
    assert result.to_dict() == then
    assert (result.rows, result.current_practice) == (then["rows"], lb.Estimate(**then["current_practice"]))
    assert "Assumes" in str(result)
    result.save(tmp_path)
    assert "<h1>" in (tmp_path / "report.html").read_text()
    assert lb.load_result(tmp_path) == pickle.loads(pickle.dumps(result))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[1]", "is damaged, or is not a result.json"),
        ("{", "is damaged, or is not a result.json"),
        ('{"format_version": 1, "command": "learn"}', "is damaged, or is not a result.json"),
        ('{"format_version": 99}', "from a newer release"),
    ],
)
def test_a_file_that_is_no_result_is_refused(content, message, saved):
    with pytest.raises(lb.InputError, match=message):
        lb.load_result(saved(content, "result.json"))


@pytest.mark.parametrize("key", ["rows", "seed", "action", "leaves"])
def test_a_result_that_lacks_a_key_of_its_summary_or_its_page_is_refused_at_once(key, saved):
    then = json.loads((FORMATS / "1/tree.json").read_text())
    del then[key]
    with pytest.raises(lb.InputError, match="is damaged"):
        lb.load_result(saved(json.dumps(then), "result.json"))


def test_a_loaded_result_is_not_saved_beside_a_model_that_it_would_seem_to_describe(tmp_path):
    shutil.copy(FORMATS / "1/linear.zip", tmp_path / "model.zip")
    result = lb.load_result(FORMATS / "1/tree.json")
    with pytest.raises(lb.InputError, match="may be of another run"):
        result.save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["model.zip"]
    with pytest.raises(AttributeError, match="with `load`"):
        _ = result.policy
    lb.load_result(FORMATS / "1/diagnose.json").save(tmp_path)


def test_a_loaded_result_never_replaces_its_own_file(tmp_path):
    shutil.copy(FORMATS / "1/tree.json", tmp_path / "result.json")
    with pytest.raises(lb.InputError, match="replace"):
        lb.load_result(tmp_path).save(tmp_path)


def test_an_old_result_says_that_it_describes_only_the_compared_rows(saved):
    then = json.loads((FORMATS / "1-adjusted/tree.json").read_text()) | {"compared_share": 0.6}
    said = " ".join(str(lb.load_result(saved(json.dumps(then), "result.json"))).split())
    assert "This describes only the 60% of rows that could be compared." in said
    assert "applied to the other rows" not in said


def test_the_current_formats_and_every_stored_type_have_a_fixture():
    manifests = [zipfile.ZipFile(model).read("model.json").decode() for model in MODELS]
    assert MODEL_FORMAT.version in {json.loads(manifest)["format_version"] for manifest in manifests}
    assert RESULT_FORMAT.version in {json.loads(path.read_text())["format_version"] for path in RESULTS}
    assert [kind for kind in STORED_TYPES if not any(f'"kind": "{kind}"' in one for one in manifests)] == []


def test_what_a_model_rests_on_but_does_not_store_is_as_released():
    x = np.array([[0.0, 1.5], [-0.0, 1.5], [np.nan, -2e50], [0.1, 3]])
    hashes = [4870729935350094338, 4870729935350094338, 10799384895245044911, 16722121054658029343]
    assert hash_rows(x, np.array([0, 0, 1, 2])).tolist() == hashes
    sketch = Sketch.of(hash_rows(np.arange(50.0)[:, None]), np.arange(50))
    assert sketch.runs.tolist() == [1084187057668996024, 2513686697015360667, 3417323972897135482]
    assert sketch.whole[0] == 12492550582904180762
    scaler = Scaler(centre=np.array([1.0]), scale=np.array([2.0]), gappy=np.array([0]))
    assert scaler.transform(np.array([[-99], [3], [99], [np.nan]])).tolist() == [[-5, 0], [1, 0], [5, 0], [0, 1]]


def test_upgrades_run_in_order_from_the_version_that_was_written():
    third = StoredFormat(upgrades=(lambda old: {**old, "n": old["n"] + 1}, lambda old: {**old, "n": old["n"] * 10}))
    found = [third.upgraded({"format_version": version, "n": 1}) for version in (1, 2, 3)]
    assert found == [{"format_version": 3, "n": n} for n in (20, 10, 1)]
    with pytest.raises(NewerFileError, match="format version 4"):
        third.upgraded({"format_version": 4})


def test_a_model_is_upgraded_with_its_arrays_in_place(monkeypatch):
    def avoid_the_first_action(content):
        rule_of(content)["avoided"] = rule_of(content)["avoided"] | [True, False]
        return content

    cases = lb.read_table(FORMATS / "1/cases.csv")
    assert set(lb.load(FORMATS / "1/linear.zip").predict(cases)) == {"A", "B"}
    monkeypatch.setattr(model_file, "MODEL_FORMAT", StoredFormat((*MODEL_FORMAT.upgrades, avoid_the_first_action)))
    assert set(lb.load(FORMATS / "1/linear.zip").predict(cases)) == {"B"}


def test_a_result_is_upgraded_as_it_is_opened(monkeypatch):
    later = StoredFormat((*RESULT_FORMAT.upgrades, lambda old: {**old, "features": ["renamed"]}))
    monkeypatch.setattr(results, "RESULT_FORMAT", later)
    assert "renamed" in str(lb.load_result(FORMATS / "1/tree.json"))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda manifest: manifest.update(format_version=99, model="in a shape to come"), "format version 99"),
        (lambda manifest: rule_of(manifest).update(guard={"kind": "oracle", "fields": {"a": {"b": 1}}}), "'oracle'"),
        (lambda manifest: rule_of(manifest).update(exploration={"share": 0.1}), "'exploration'"),
        (lambda manifest: rule_of(manifest).update(scores="survival"), "'survival'"),
    ],
)
def test_a_model_from_a_newer_release_is_called_newer(change, named, tmp_path):
    with pytest.raises(lb.InputError, match=f"newer release.*{named}.*Upgrade") as refusal:
        lb.load(edited(FORMATS / "1/linear.zip", change, tmp_path))
    assert "is damaged" not in str(refusal.value)


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest: manifest.update(format_version=0),
        lambda manifest: manifest.update(format_version="1"),
        lambda manifest: rule_of(manifest).pop("scorer"),
        lambda manifest: rule_of(manifest).update(avoided={"array": "arrays/absent.npy"}),
    ],
)
def test_a_model_that_no_release_writes_is_called_damaged(change, tmp_path):
    with pytest.raises(lb.InputError, match="is damaged"):
        lb.load(edited(FORMATS / "1/linear.zip", change, tmp_path))
