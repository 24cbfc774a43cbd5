"""The versions of model.zip and result.json, and the one place for their upgrades.

An upgrade is a function from one version's content to the next one's. Adding it to a format raises the version
that is written. A model's content is that of its model.json, with the arrays and long texts in place.
"""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from zipfile import BadZipFile

from logged_bandits.base.errors import InputError
from logged_bandits.base.stored import Content, NewerFileError


@dataclass(frozen=True)
class StoredFormat:
    upgrades: tuple[Callable[[Content], Content], ...]  # The first takes version 1 to version 2.

    @property
    def version(self) -> int:
        return len(self.upgrades) + 1

    def check(self, content: Content) -> None:
        written = content["format_version"]
        if written > self.version:
            raise NewerFileError(f"format version {written}")
        if written not in range(1, self.version + 1):
            raise ValueError(f"{written!r} is not a format version")

    def upgraded(self, content: Content) -> Content:
        """Content of this or any earlier version, in the shape that this release writes."""
        self.check(content)
        for upgrade in self.upgrades[int(content["format_version"]) - 1 :]:
            content = upgrade(content)
        return {**content, "format_version": self.version}


MODEL_FORMAT = StoredFormat(upgrades=())
RESULT_FORMAT = StoredFormat(upgrades=())


_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, MemoryError, OSError, RuntimeError)
_DAMAGE_OF_ARCHIVE = (BadZipFile, zlib.error, EOFError, SyntaxError, TokenError)  # The last two are from NumPy.


@contextmanager
def refusing_unreadable(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except NewerFileError as error:
        raise InputError(
            f"{path} is from a newer release: it has {error!s:.100}, which this one cannot read. "
            "Upgrade logged-bandits."
        ) from error
    except (*_DAMAGE, *_DAMAGE_OF_ARCHIVE) as error:
        raise InputError(
            f"{path} is damaged, or is not a {kind} ({str(error)[:100]!r}). Copy it again, or make it again."
        ) from error
