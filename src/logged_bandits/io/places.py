"""Where outputs may go: not onto an input or each other, and only where they can be written."""

import itertools
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from logged_bandits.base.errors import InputError
from logged_bandits.io.databases import database_file
from logged_bandits.io.files import matches_of


def expanded(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111  Unlike Path's, it raises nothing for an unknown user.


def file_named_by(given: str | os.PathLike[str], name: str) -> Path:
    """The path itself or, if it is a folder, the file of that name in it."""
    path = expanded(given)
    return path / name if os.path.isdir(path) else path  # noqa: PTH112  It raises nothing.


def followed(path: Path) -> Path:
    """Where a path leads, through links, and through `..` after folders that do not exist yet."""
    return Path(os.path.realpath(path))


def places_read(*sources: object) -> tuple[Path, ...]:
    """The files and folders that these tables stand for. A table in memory has none."""
    local = (database_file(os.fspath(one)) for one in sources if isinstance(one, str | os.PathLike))
    paths = [path for one in local if one for path in matches_of(str(one))]
    # A folder's files may be links to other places.
    inside = [file for path in paths if path.is_dir() for file in path.rglob("*")]
    return tuple(map(followed, [*paths, *inside]))


def check_outputs(outputs: Mapping[Path, str], inputs: Iterable[Path] = ()) -> None:
    """Refuse places that cannot take these files. Each comes with the option that named it."""
    read = {identity: path for path in inputs if (identity := _identity(path))}
    for output, option in outputs.items():
        if re.fullmatch(r"[a-z][a-z0-9+]+:", output.parts[0] if output.parts else ""):
            raise InputError(f"{option} names an address, and outputs go only to this machine. Name a local path.")
        target = followed(output)
        if _identity(target) in read:
            raise InputError(f"{option} would replace {output}, which is an input. Name another place for {option}.")
        _check_writable(output, option)
        if folder := next((read[one] for one in map(_identity, target.parents) if one in read), None):
            raise InputError(f"{option} would become a part of the table {folder}. Name a place outside it.")
    # Files that do not exist yet cannot show whether the system tells letter cases apart.
    folded = {output: Path(str(followed(output)).casefold()) for output in outputs}
    for first, second in itertools.permutations(outputs, 2):
        if folded[second].is_relative_to(folded[first]):
            raise InputError(f"{first} and {second} need the same place. Name another place for {outputs[first]}.")


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of a file or a folder. None if there is none."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _check_writable(output: Path, option: str) -> None:
    target = followed(output)
    try:
        if target.exists() and not target.is_file():
            kind = "a folder" if target.is_dir() else "no ordinary file"
            raise InputError(f"{output} is {kind}. Move it, or name another place for {option}.")
        if not (existing := _nearest_existing(output.absolute().parent)).is_dir():
            raise InputError(f"{existing} is a file, so results cannot go under it. Name a folder for {option}.")
        # Only a trial shows a read-only disk, or a name that is too long.
        existing = _nearest_existing(target.parent)
        with tempfile.TemporaryDirectory(prefix=".", dir=existing) as trial:
            (trial / target.relative_to(existing)).mkdir(parents=True)
    except OSError as error:
        raise InputError(
            f"Cannot write to {output}: {error.strerror or error}. Name another place for {option}."
        ) from error


def _nearest_existing(folder: Path) -> Path:
    return next(filter(os.path.lexists, (folder, *folder.parents)), folder)
