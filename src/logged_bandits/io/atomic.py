"""Writing files so that a failure leaves the earlier ones whole, and no more open to others than they were."""

import os
import stat
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from logged_bandits.base.errors import InputError

Writer = Callable[[BinaryIO], object]

_ACCESS_LIST = "system.posix_acl_access"


def check_folder(folder: Path, flag: str = "--out") -> None:
    """Refuse a place that cannot take results, before the work that makes them."""
    with _writing_to(folder, flag):
        existing = next(place for place in (folder, *folder.absolute().parents) if os.path.lexists(place))
        if not existing.is_dir():
            raise InputError(f"{existing} is a file, so results cannot go under it. Name a folder for {flag}.")
        # Only a trial shows a read-only disk, or a name that is too long.
        with tempfile.TemporaryDirectory(prefix=".", dir=existing) as trial:
            for name in folder.absolute().relative_to(existing.absolute()).parts:
                Path(trial, name).mkdir(exist_ok=True)


def check_not_inputs(outputs: Iterable[Path], inputs: Sequence[Path], flag: str = "--out") -> None:
    """An input may be a folder that is read whole."""
    folders = [given for given in inputs if given.is_dir()]
    for output in outputs:
        if os.path.exists(output) and any(map(output.samefile, inputs)):  # noqa: PTH110  It raises nothing.
            raise InputError(f"{flag} would replace {output}, which is an input. Name another place for {flag}.")
        if inside := [folder for folder in folders if _followed(output).is_relative_to(_followed(folder))]:
            raise InputError(f"{flag} would become a part of the table {inside[0]}. Name a place outside it.")


def _followed(path: Path) -> Path:
    return Path(os.path.realpath(path))


def write_files(folder: Path, writers: Mapping[str, Writer], *, outdated: Iterable[str] = ()) -> None:
    """Write every file under a temporary name. Once all are complete, remove the `outdated` ones, and rename them."""
    check_folder(folder)
    drafts: dict[Path, Path] = {}
    try:
        with _writing_to(folder):
            folder.mkdir(parents=True, exist_ok=True)
            for name, write in writers.items():
                if (target := _followed(folder / name)).is_dir():
                    raise InputError(f"{target} is a folder. Move it, or name another place for --out.")
                drafts[target] = target.parent / f".{uuid.uuid4().hex}.part"
                with _draft(drafts[target], target) as file:
                    write(file)
                    file.flush()
                    os.fsync(file.fileno())
            for name in outdated:
                (folder / name).unlink(missing_ok=True)
            for target, draft in drafts.items():
                draft.replace(target)
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


@contextmanager
def _writing_to(folder: Path, flag: str = "--out") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror or error}. Name another place for {flag}."
        ) from error


@contextmanager
def _draft(path: Path, target: Path) -> Iterator[BinaryIO]:
    """A new file with the group and permissions of the one that it will replace, from before its first byte."""
    earlier = target.stat() if target.exists() else None
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if earlier else 0o666)) as file:
        if earlier and os.name == "posix":
            mode = stat.S_IMODE(earlier.st_mode)
            try:
                os.fchown(file.fileno(), earlier.st_uid if os.geteuid() == 0 else -1, earlier.st_gid)
            except OSError:
                mode &= ~stat.S_IRWXG  # They were meant for another group.
            with suppress(OSError):  # Some file systems have no permissions.
                os.fchmod(file.fileno(), mode)
            if sys.platform == "linux":
                with suppress(OSError):  # The folder may have given it a list of its own.
                    os.removexattr(file.fileno(), _ACCESS_LIST)
                with suppress(OSError):  # Most files have none.
                    os.setxattr(file.fileno(), _ACCESS_LIST, os.getxattr(target, _ACCESS_LIST))
        yield file
