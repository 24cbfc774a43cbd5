"""model.zip: one JSON file that describes the model, beside its arrays and long texts. No pickle."""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Mapping
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import logged_bandits.policies.effect_model
import logged_bandits.predictors.boosted_trees
import logged_bandits.predictors.combined
import logged_bandits.predictors.decision_tree
import logged_bandits.predictors.linear
import logged_bandits.predictors.network  # noqa: F401  Each stored type must be known before a file names it.
from logged_bandits.base.errors import InputError
from logged_bandits.base.stored import STORED_TYPES, ensure, restored
from logged_bandits.io.places import file_named_by, followed
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.rule import Rule
from logged_bandits.storage.formats import MODEL_FORMAT, refusing_unreadable

MOST_UNPACKED_BYTES = 2_000_000_000
_MANIFEST = "model.json"
_LONGEST_INLINE_TEXT = 1000


def foreign_part(item: Any) -> Any:
    """A part of a model, such as a user's own estimator, that the file cannot hold. None if there is none."""
    if item is None or isinstance(item, np.ndarray | str | int | float | np.generic):
        return None
    if not isinstance(item, tuple | list) and type(item) not in STORED_TYPES.values():
        return item
    parts = item if isinstance(item, tuple | list) else [getattr(item, one.name) for one in fields(item)]
    return next((found for part in parts if (found := foreign_part(part)) is not None), None)


def write_model(model: Policy, file: BinaryIO) -> None:
    names: dict[bytes, str] = {}  # By content, so that a part that the model uses twice is stored once.
    kinds = {cls: kind for kind, cls in STORED_TYPES.items()}

    def pack(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            buffer = io.BytesIO()
            np.save(buffer, item, allow_pickle=False)
            return {"array": names.setdefault(buffer.getvalue(), f"arrays/{len(names)}.npy")}
        if isinstance(item, str) and len(item) > _LONGEST_INLINE_TEXT:
            return {"text": names.setdefault(item.encode(), f"texts/{len(names)}.txt")}
        if isinstance(item, tuple | list):
            return [pack(part) for part in item]
        if item is None or isinstance(item, str | int | float | np.generic):
            return item.item() if isinstance(item, np.generic) else item
        return with_fields(type(item), item)

    def with_fields(kind: type, *items: Any) -> dict[str, Any]:
        values = {one.name: getattr(item, one.name) for item in items for one in fields(item)}
        return {"kind": kinds[kind], "fields": {name: pack(value) for name, value in values.items()}}

    # In the file, a policy whose rule is no plain `Rule` goes by that rule's kind, and has its fields too.
    tree = pack(model) if isinstance(model.rule, Rule) else with_fields(type(model.rule), model, model.rule)
    members = {name: content for content, name in names.items()}
    manifest = {
        "format_version": MODEL_FORMAT.version,
        "written_by": version("logged-bandits"),
        "sha256": _checksum(tree, members),
        "model": tree,
    }
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in {_MANIFEST: json.dumps(manifest, indent=1, allow_nan=False).encode(), **members}.items():
            # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def model_places(*given: object) -> tuple[Path, ...]:
    """The files of those that may name a saved model."""
    paths = (file_named_by(one, "model.zip") for one in given if isinstance(one, str | os.PathLike))
    return tuple(map(followed, filter(os.path.isfile, paths)))


def read_model(path: str | os.PathLike[str]) -> Policy:
    """The stored types that it holds must have been imported."""
    path = file_named_by(path, "model.zip")
    if not os.path.exists(path):  # noqa: PTH110  It raises nothing.
        raise InputError(f"There is no file {path}. Name the model.zip that `learn --out` wrote.")
    with refusing_unreadable(path, "model.zip"), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
            raise InputError(f"{path} unpacks to over {MOST_UNPACKED_BYTES:,} bytes, which no model of ours does.")
        return _read_model(archive)


def _read_model(archive: zipfile.ZipFile) -> Policy:
    manifest = json.loads(archive.read(_MANIFEST))
    MODEL_FORMAT.check(manifest)  # First, since a newer format may name its members in another way.
    members = {name: archive.read(name) for name in archive.namelist() if name != _MANIFEST}
    content = MODEL_FORMAT.upgraded(manifest | {"model": _with_members(manifest["model"], members, {})})
    model = restored(_with_rule_apart(content["model"]))
    ensure(isinstance(model, Policy), "the model")
    # Last, so that a newer model is called newer. Those of the first release have no checksum.
    if "sha256" in manifest and manifest["sha256"] != _checksum(manifest["model"], members):
        raise ValueError("it was changed after it was saved")
    return model


def _with_rule_apart(model: Any) -> Any:
    kind: Any = STORED_TYPES.get(model["kind"], Policy)
    if issubclass(kind, Policy):
        return model
    own = {one.name for one in fields(kind)}
    rule = model | {"fields": {name: value for name, value in model["fields"].items() if name in own}}
    shared = {name: value for name, value in model["fields"].items() if name not in own}
    return {"kind": "policy", "fields": shared | {"rule": rule}}


def _checksum(tree: Any, members: Mapping[str, bytes]) -> str:
    of_members = {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}
    return hashlib.sha256(json.dumps([tree, of_members], sort_keys=True).encode()).hexdigest()


def _with_members(item: Any, members: Mapping[str, bytes], opened: dict[str, Any]) -> Any:
    """The manifest's tree, with each array and long text in place of its member's name. Each is opened once."""
    if isinstance(item, list):
        return [_with_members(part, members, opened) for part in item]
    if not isinstance(item, dict):
        return item
    if name := item.get("array") or item.get("text"):
        if name not in opened:
            content = members[name]
            opened[name] = np.load(io.BytesIO(content), allow_pickle=False) if "array" in item else content.decode()
        return opened[name]
    if "fields" not in item:
        return item  # It may be inside a newer part, which `restored` will name.
    return item | {"fields": {name: _with_members(value, members, opened) for name, value in item["fields"].items()}}
