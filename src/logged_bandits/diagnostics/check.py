"""What a check is given, and what it returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.logging_policy import LoggingPolicy

# Many features and actions are tested at once, so an alarm needs this many standard errors.
ALARM = 4.5


class CheckResult(NamedTuple):
    facts: Any  # For result.json's `diagnostics`.
    notices: list[Notice]


@dataclass(frozen=True, eq=False)
class CheckInputs:
    log: Log
    logging: LoggingPolicy
    predicted: np.ndarray | None  # (n, k) cross-fitted outcomes, where the command has them for all rows.

    @cached_property
    def weights(self) -> np.ndarray:
        """(n,) what each row stands for under its own action; 0 where that lacks support."""
        sample = self.log.sample
        return sample.weight * self.logging.supported[sample.logged] / self.logging.propensity

    @cached_property
    def rows_per_unit(self) -> float:
        """At worst, a cluster's rows are worth one."""
        return len(self.log) / (self.log.sample.group.max() + 1)

    def by_action(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.log.sample.action, values, len(self.log.actions))

    @cached_property
    def effective_rows(self) -> np.ndarray:
        return self.by_action(self.weights) ** 2 / self.by_action(self.weights**2).clip(min=1e-300)
