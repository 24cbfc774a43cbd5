"""The versions of model.zip and result.json, and the one place for their upgrades.

An upgrade is a function from one version's content to the next one's. Adding it to a format raises the version
that is written. A model's content is that of its model.json, with the arrays and long texts in place.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

Content = Mapping[str, Any]


class NewerFileError(ValueError):
    """A file holds something that only a later release writes. The message names that thing."""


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
            raise ValueError(f"{written!r} is no format version")

    def upgraded(self, content: Content) -> Content:
        """Content of this or any earlier version, in the shape that this release writes."""
        self.check(content)
        for upgrade in self.upgrades[int(content["format_version"]) - 1 :]:
            content = upgrade(content)
        return {**content, "format_version": self.version}


MODEL_FORMAT = StoredFormat(upgrades=())
RESULT_FORMAT = StoredFormat(upgrades=())
