"""Results as the user holds them: findings that print, convert and save themselves."""

import json
import os
import warnings
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.base.estimate import Estimate
from logged_bandits.base.stored import Content
from logged_bandits.base.wording import quoted
from logged_bandits.catalogues.words import CatalogueWords, ItemWords
from logged_bandits.doses.words import DoseWords
from logged_bandits.evaluation.row_scores import RowScores
from logged_bandits.instruments.words import InstrumentWords
from logged_bandits.io.atomic import Outputs, Writer, write_files
from logged_bandits.io.places import check_outputs, expanded, followed
from logged_bandits.parallel.threads import using_threads
from logged_bandits.policies.policy import Policy
from logged_bandits.report.kind_words import OutcomeWords, SpaceWords
from logged_bandits.report.page import notebook_view, page
from logged_bandits.report.questions import described
from logged_bandits.report.text import summary, warning_lines
from logged_bandits.sequences.words import ReturnWords, SequenceWords
from logged_bandits.storage.formats import RESULT_FORMAT, refusing_unreadable
from logged_bandits.storage.model_file import foreign_part, model_places, write_model
from logged_bandits.storage.plain import as_json
from logged_bandits.storage.results import completed, read_result
from logged_bandits.survival.words import FollowUpWords

REPORT_FILES = ("result.json", "report.html")
MODEL_FILES = ("model.zip", "rules.sql")


def in_words(content: Content) -> Content:
    """The content of a result.json, as the report takes it."""
    result = completed(content)
    words = {"doses": DoseWords, "catalogue": CatalogueWords, "item_choices": ItemWords, "sequence": SequenceWords}
    words["instrument"] = InstrumentWords
    space = next((kind for key, kind in words.items() if result[key]), SpaceWords)
    outcomes = {"follow_up": FollowUpWords, "sequence": ReturnWords}
    return described(result, space, next((kind for key, kind in outcomes.items() if result[key]), OutcomeWords))


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """What a question returns. It prints as its summary and warnings, and has the keys of result.json as attributes.

    In a notebook it shows the report's tables and charts. A type checker cannot know the kind of a log, so it
    accepts the keys of every kind.
    """

    recipe: str = field(default="", compare=False)  # The call or command that made it, for the page.
    inputs: tuple[Path, ...] = field(default=(), compare=False)  # The files and folders that it was made from.
    row_scores: RowScores | None = field(default=None, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """The content of result.json."""
        return {"format_version": RESULT_FORMAT.version, **as_json(self)}

    def scores(self) -> Any:
        """A pandas frame with each row's propensities, expected outcomes, weight, doubly robust scores and support."""
        if getattr(self, "sequence", None):
            raise InputError("A result of sequences has no scores for single rows.")
        if self.row_scores is None:
            raise InputError("A pickled or loaded result holds no rows of its log. Call scores() on the original.")
        with using_threads(None):
            return pa.concat_tables(self.row_scores.tables()).to_pandas()

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Write the result's files, all or none. A file that the result was made from is never replaced."""
        outputs = result_files(self, expanded(directory))
        check_outputs(dict.fromkeys(outputs, "save"), self.inputs)
        write_files(outputs)

    def __str__(self) -> str:
        content = self.to_dict()
        return "\n".join([summary(in_words(content)), *warning_lines(content)])

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return notebook_view(in_words(self.to_dict()))

    def _files(self) -> dict[str, Writer | None]:
        content = json.dumps(self.to_dict(), indent=2, ensure_ascii=False, allow_nan=False) + "\n"
        report = page(in_words(json.loads(content)), self.recipe)
        return {
            "result.json": lambda file: file.write(content.encode()),
            "report.html": lambda file: file.write(report.encode()),
        }


class Record(dict[str, Any]):
    """An object of result.json, whose keys are also its attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"The saved result has no {name!r} here. It has {quoted(self, 20)}.")
        return self[name]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SavedResult(Result):
    """What `load_result` opened. The keys of result.json are its attributes."""

    content: str  # As JSON, so that it cannot be changed.

    def to_dict(self) -> dict[str, Any]:
        return dict(json.loads(self.content))

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Write result.json and report.html. They are not put beside a model, which they would seem to describe."""
        if "training_rows" in self.to_dict() and (models := model_places(expanded(directory) / "model.zip")):
            raise InputError(f"{models[0]} may be of another run than this loaded result. Save it in another folder.")
        super().save(directory)

    def __getattr__(self, name: str) -> Any:
        if name == "content":  # Pickling asks for attributes before there is any.
            raise AttributeError(name)
        if name in ("policy", "model") and name not in self.to_dict():
            raise AttributeError(f"result.json holds no {name}. Open the model.zip beside it with `load`.")
        return getattr(json.loads(self.content, object_hook=_as_record), name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SavedResult) and self.content == other.content


def _as_record(item: dict[str, Any]) -> Estimate | Record:
    return Estimate(**item) if item.keys() == {one.name for one in fields(Estimate)} else Record(item)


def model_files(model: Policy) -> dict[str, Writer | None]:
    """A model that cannot be saved has no writer."""
    if (part := foreign_part(model)) is None:
        return {"model.zip": lambda file: write_model(model, file)}
    warnings.warn(
        f"The report is saved without model.zip: the model rests on {part!r}, and that file holds no pickle. Use the "
        "model in this process, or learn with our own outcome model or with method='linear'.",
        stacklevel=5,
    )
    return {"model.zip": None}


def load_result(path: str | os.PathLike[str]) -> SavedResult:
    """Open a `result.json` of any release, or the one in a results folder.

    The loaded result has the same keys as a new one, and prints in the same way. It has no `scores()`, `policy` or
    `model`. So its `save` writes only `result.json` and `report.html`, and refuses to put them beside a model. Its
    objects are dicts whose keys are also attributes, so write `catalogue["items"]` where a dict has a method of
    that name.
    """
    file, content = read_result(path)
    with refusing_unreadable(file, "result.json"):
        result = SavedResult(content=json.dumps(content, allow_nan=False), recipe="", inputs=(followed(file),))
        str(result), result._files()  # So that a file that lacks a key fails now.
    return result


def result_files(result: Result, folder: Path) -> Outputs:
    files = {folder / name: write for name, write in result._files().items()}
    if files.get(folder / "model.zip", True) is None:
        if models := model_places(folder / "model.zip"):
            raise InputError(f"This report would seem to describe {models[0]}, of another run. Save it elsewhere.")
        del files[folder / "model.zip"]
    # rules.sql copies a model, so a new model outdates it. In a folder of no results it is the user's.
    has_results = any(os.path.exists(followed(folder / name)) for name in ("model.zip", "result.json"))  # noqa: PTH110
    return {folder / "rules.sql": None, **files} if folder / "model.zip" in files and has_results else files
