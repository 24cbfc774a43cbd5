"""What a check is given, and what it returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from logged_bandits.base.disclosure import are_reportable
from logged_bandits.base.errors import Notice, no_verdict_reason
from logged_bandits.logs.agreement import rows_per_choice
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.estimates import Nuisances
from logged_bandits.nuisance.logging_policy import LoggingPolicy

# Many features and actions are tested at once, so an alarm needs this many standard errors.
ALARM = 4.5
FEWEST_ROWS = 30  # With fewer, a mean is too noisy to check.
MOST_ACTIONS_SHOWN = 6  # Side by side, in a table of features or in histograms.


class CheckResult(NamedTuple):
    facts: Any  # For result.json's `diagnostics`.
    notices: list[Notice]

    @property
    def obstacle(self) -> str | None:
        """Why no interval on this log holds, if a check shows that."""
        return no_verdict_reason(self.notices)


@dataclass(frozen=True, eq=False)
class CheckInputs:
    log: Log
    nuisances: Nuisances
    predicted: np.ndarray | None  # (n, k) cross-fitted outcomes, where the command has them for all rows.

    @property
    def logging(self) -> LoggingPolicy:
        return self.nuisances.logging

    @cached_property
    def outcome(self) -> np.ndarray:
        """(n,) corrected for any censoring, and NaN where missing."""
        sample, correction = self.log.sample, self.nuisances.correction
        return sample.outcome + correction.shift if correction and sample.needs_correction else sample.outcome

    @cached_property
    def residual(self) -> np.ndarray:
        """(n,) the outcome less its prediction, or else its mean. Observed ones are scaled up for the missing ones."""
        expected = self.log.census.mean_outcome if self.predicted is None else self.predicted[self.log.sample.logged]
        residual = self.outcome - expected
        return residual if self.nuisances.response is None else np.nan_to_num(residual) / self.nuisances.response

    @cached_property
    def weights(self) -> np.ndarray:
        """(n,) the sampling weight over the propensity; 0 where the logged action lacks support."""
        sample = self.log.sample
        return sample.weight * self.logging.judged[sample.logged] / self.logging.propensity

    @cached_property
    def rows_per_unit(self) -> float:
        """The size of the typical row's cluster. At worst, that many rows are worth one."""
        return float(np.sum(np.bincount(self.log.sample.group) ** 2.0) / self.log.cases)

    @cached_property
    def rows_per_choice(self) -> float:
        return float(rows_per_choice(self.log.sample).mean())

    def by_action(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.log.sample.action, values, self.log.sample.n_actions)

    def has_many(self, rows: np.ndarray) -> np.ndarray:
        """(k,) bool: whether an action has enough cases in this mask for their mean to disclose no one's value."""
        sample = self.log.sample
        return are_reportable(np.where(rows, sample.action, -1), sample.group, sample.n_actions)

    @cached_property
    def effective_rows(self) -> np.ndarray:
        return self.by_action(self.weights) ** 2 / self.by_action(self.weights**2).clip(min=1e-300)

    @property
    def has_enough_rows(self) -> np.ndarray:
        return self.effective_rows >= FEWEST_ROWS
