"""Writing several files atomically, with permissions no wider than those of the files that they replace."""

import os
import shutil
import stat
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from logged_bandits.base.errors import InputError
from logged_bandits.io.places import followed

Writer = Callable[[BinaryIO], object]
Outputs = Mapping[Path, Writer | None]  # None removes a file that the others make outdated.

_ACCESS_LIST = "system.posix_acl_access"


class ContentError(Exception):
    """Wraps an error in producing a file's content, so that it is not reported as a failure to write."""


class _Change(NamedTuple):
    """One rename, and the means to take it back."""

    target: Path
    draft: Path | None  # None if the target is only removed.
    earlier: Path  # Holds what was there until every change is made.

    @classmethod
    def of(cls, path: Path, *, removes: bool) -> "_Change":
        target = path if removes else followed(path)
        hidden = target.with_name(f".{uuid.uuid4().hex}")
        return cls(target, None if removes else hidden.with_suffix(".part"), hidden.with_suffix(".old"))

    def keep_earlier(self) -> None:
        """As a copy, so that a reader never finds the file missing."""
        if self.draft and self.target.exists():
            with self.target.open("rb") as old, _draft(self.earlier, self.target) as copy:
                shutil.copyfileobj(old, copy)

    def make(self) -> None:
        if self.draft:
            self.draft.replace(self.target)
        elif os.path.lexists(self.target):
            self.target.replace(self.earlier)

    @property
    def is_made(self) -> bool:
        """The disk is asked, since an interrupt can come between a rename and any note of it."""
        return not os.path.lexists(self.draft or self.target)

    def take_back(self) -> None:
        if os.path.lexists(self.earlier):
            self.earlier.replace(self.target)
        else:
            self.target.unlink(missing_ok=True)


def write_files(outputs: Outputs) -> None:
    """Write every file under a temporary name, and then rename them. After a failure, all is as it was.

    The largest should come last: the last rename is never taken back, so its earlier file needs no copy.
    """
    changes = {path: _Change.of(path, removes=write is None) for path, write in outputs.items()}
    with ExitStack() as undo:
        for path, change in changes.items():
            if change.draft and (write := outputs[path]):
                with _writing_to(path):
                    _make_folders(path.parent, undo)
                    _make_folders(change.target.parent, undo)
                    undo.callback(_discard, change.draft)
                    with _draft(change.draft, change.target) as file:
                        write(file)
        _make_all(list(changes.values()))
        undo.pop_all()


def _make_folders(folder: Path, undo: ExitStack) -> None:
    for place in (*reversed(folder.parents), folder):
        if not place.is_dir():
            place.mkdir(exist_ok=True)
            undo.callback(_discard, place)


def _make_all(changes: list[_Change]) -> None:
    if gone := [change.target for change in changes if change.draft and change.is_made]:
        raise InputError(f"The draft of {gone[0]} was deleted while the outputs were written. Run the command again.")
    try:
        for change in changes[:-1]:
            with _writing_to(change.target):
                change.keep_earlier()
        for change in changes:
            with _writing_to(change.target):
                change.make()
    finally:
        _settle(changes)


def _settle(changes: list[_Change]) -> None:
    """Take back the changes that were made, unless all were."""
    is_complete = all(change.is_made for change in changes)
    stranded = []
    for change in changes:
        try:
            if change.is_made and not is_complete:
                change.take_back()
        except OSError:
            stranded.append(change)
        else:
            _discard(change.earlier)
    if stranded:
        cures = (
            f"rename {one.earlier} to {one.target}" if os.path.lexists(one.earlier) else f"remove {one.target}"
            for one in stranded
        )
        raise InputError(f"Only some outputs could be replaced, and those could not be put back: {'; '.join(cures)}.")


def _discard(path: Path) -> None:
    """A file or an empty folder. A failure here must not hide the one that led here."""
    with suppress(OSError):
        (path.rmdir if path.is_dir() and not path.is_symlink() else path.unlink)()


@contextmanager
def _writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except ContentError as error:
        raise error.args[0] from error.args[0].__cause__
    except OSError as error:
        raise InputError(
            f"Cannot write to {path}: {error.strerror or error}. No file was replaced. Make room, close any program "
            "that has the file open, or name another place."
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
        file.flush()
        os.fsync(file.fileno())
