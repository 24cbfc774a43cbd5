"""The regime that users name by its actions."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import counted
from logged_bandits.tables.labels import written


@dataclass(frozen=True)
class Sequence:
    """The regime that takes these actions, one at each step. Give a list, or text with commas."""

    actions: Any

    @property
    def labels(self) -> list[str]:
        if isinstance(self.actions, str):
            return [label.strip() for label in self.actions.split(",")]
        return list(map(written, self.actions if isinstance(self.actions, Iterable) else [self.actions]))

    def of_length(self, steps: int) -> list[str]:
        if len(self.labels) != steps:
            raise InputError(
                f"--sequence has {counted(len(self.labels), 'action')}, and the log has {counted(steps, 'step')}. Give "
                "one for each step, or shorten the question with --max-steps."
            )
        return self.labels
