"""Carrying the contrasts between actions from the groups that show them to the groups that cannot.

A row that got b, in a group that never got a, would have had y + tau_ab(x) under a. The outcome model gives tau_ab from
the features alone. The rows whose groups got both actions correct it, by their residuals r:

    rho_ab(x) [1(A = a) / e_a - 1(A = b) / e_b] r,    rho_ab(x) = P(got b, group lacks a | x) / P(group has both | x)

So a value is a mean over all rows, it is right if either tau or rho is, and its interval holds the error of tau. It
assumes that, given the features, all groups have the same contrasts. We model rho_ab(x) as scale_ab odds_b(x), which is
exact for two actions.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, logit

from logged_bandits.logs.census import FEWEST_ROWS_OF_ACTION
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.logging_policy import LoggingPolicy
from logged_bandits.nuisance.support import LARGEST_WEIGHT
from logged_bandits.predictors.linear import Constant
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.regression.propensity import fit_propensity


@dataclass(frozen=True, eq=False)
class TypicalGroup:
    """The columns of `Log.adjusting` that describe a row's group, and their means in the groups that mix actions."""

    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, log: Log) -> Self | None:
        """None if no contrast has to be carried."""
        if log.comparable is None or np.array_equal(log.comparable, log.sample.available):
            return None
        x = log.adjusting.x
        columns = np.r_[_own_columns(log), log.with_time.x.shape[1] : x.shape[1]].astype(int)
        mixing = np.ma.masked_invalid(x[np.ix_(log.comparable.any(axis=1), columns)])
        return cls(columns, np.ma.filled(mixing.mean(axis=0), 0.0) if len(mixing) else np.zeros(len(columns)))

    def placing(self, x: np.ndarray) -> np.ndarray:
        """The features of these cases, as if each were in a typical group that mixes actions."""
        x = x.copy()
        x[:, self.columns] = self.values
        return x


@dataclass(frozen=True, eq=False)
class SharedContrasts:
    """Expected outcomes whose level is the row's own group's, and whose contrasts are a typical group's.

    No row shows what an action does in a group that never got it, so a model's contrast for that group is arbitrary.
    """

    outcomes: Predictor
    typical: TypicalGroup

    def predict(self, x: np.ndarray) -> np.ndarray:
        shared = self.outcomes.predict(self.typical.placing(x))
        return shared + np.mean(self.outcomes.predict(x) - shared, axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Carrying:
    """For some rows. The k actions are the log's labels."""

    action: np.ndarray  # (n,)
    propensity: np.ndarray  # (n,) of that action, within the row's group.
    given: np.ndarray  # (n, k) bool: did the row's group get this action?
    lacking: np.ndarray  # (n, k) bool: the group never got it, though such a case could have.
    odds: np.ndarray  # (n, k)
    scales: np.ndarray  # (k, k) by a and b. NaN where too few rows compare the two.
    columns: np.ndarray  # The label of each column of a policy.

    def take(self, rows: np.ndarray) -> Self:
        names = ("action", "propensity", "given", "lacking", "odds")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def calibrated(self, weight: np.ndarray) -> Self:
        """With scales that give the rows which compare two actions the total weight of the rows that they stand for."""
        taken = 1.0 * self._taken
        stood_for = (self.lacking.T * weight) @ taken
        comparing = (self.given.T * weight) @ (self.given * self.odds)
        rows = self.given.T @ taken
        is_shown = (np.minimum(rows, rows.T) >= FEWEST_ROWS_OF_ACTION) & (comparing > 0)
        return replace(self, scales=stood_for / np.where(is_shown, comparing, np.nan))

    @property
    def reached(self) -> np.ndarray:
        """By a policy's columns, bool: False where the row needs a contrast that practically no like row shows."""
        return (~self.lacking | (self._ratios_from_own <= LARGEST_WEIGHT))[:, self.columns]

    @cached_property
    def raised(self) -> np.ndarray:
        """(n,) the factor on the importance weight of the row's own action."""
        return 1 + self.onto_own.sum(axis=1)

    @cached_property
    def coefficients(self) -> np.ndarray:
        """By a policy's columns: what the probability of another action than its own adds to the row's weight."""
        return (self.lacking - self.from_own / self.propensity[:, None])[:, self.columns]

    @cached_property
    def onto_own(self) -> np.ndarray:
        """(n, k) rho from each other action of the row's group to its own."""
        return self._compared(self.scales[self.action] * self.odds)

    @cached_property
    def from_own(self) -> np.ndarray:
        """(n, k) rho from the row's own action to each other one of its group."""
        return self._compared(self._ratios_from_own)

    def by_odds(self, outcome: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """By a policy's columns: what a carried risk would gain, if groups shared odds ratios and not differences."""
        lacks = self.lacking.any(axis=1)
        mixes = self.given.sum(axis=1) > 1

        def logits(weights: np.ndarray) -> np.ndarray:
            events, rows = (np.bincount(self.action, weights * one, len(self.scales)) for one in (outcome, 1))
            return logit((events.clip(0, rows) + 0.5) / (rows + 1))

        own, shown = logits(weight * lacks)[:, None], logits(weight * mixes / self.propensity)
        by_ratio = expit(own + shown - shown[:, None]) - expit(own)
        by_difference = expit(shown) - expit(shown)[:, None]
        return (self.lacking * (by_ratio - by_difference)[self.action])[:, self.columns]

    def as_compared(self, target: np.ndarray) -> np.ndarray:
        """The signed policy that the rows which compare actions are scored for: their own, and what they carry."""
        scales = np.nan_to_num(self.scales) * ~np.eye(len(self.scales), dtype=bool)
        in_action = 1.0 * (self.columns[:, None] == np.arange(len(scales)))
        target = target * self.given[:, self.columns]
        odds = self.given * self.odds
        left = odds * (target @ in_action @ scales) / in_action.sum(axis=0)
        return target * (1 + odds @ scales.T)[:, self.columns] - left[:, self.columns]

    @property
    def _taken(self) -> np.ndarray:
        return self.action[:, None] == np.arange(self.given.shape[1])

    @property
    def _ratios_from_own(self) -> np.ndarray:
        return self.scales.T[self.action] * self.odds[np.arange(len(self.action)), self.action][:, None]

    def _compared(self, ratios: np.ndarray) -> np.ndarray:
        return np.where(self.given & ~self._taken & (ratios <= LARGEST_WEIGHT), ratios, 0.0)


@dataclass(frozen=True, eq=False)
class CarryingFit:
    """The fitted model of rho. It reads no outcome, and holds no rows."""

    logits: Predictor  # Class 0: the row's group mixes actions. Class 1 + a: it got a, and its group lacks an action.
    scales: np.ndarray

    @classmethod
    def of(cls, log: Log, logging: LoggingPolicy, seed: int) -> Self:
        k = log.sample.n_actions
        fit = cls(Constant(np.zeros(k + 1)), np.zeros((k, k)))
        rows = fit.of_rows(log, logging)
        mixing = np.flatnonzero(rows.given.sum(axis=1) > 1)
        lacking = np.flatnonzero(rows.lacking.any(axis=1))
        if len(mixing) and len(lacking):
            stacked = replace(log.sample, x=_features(log), group=log.groups[0].ids_of(log.table))
            stacked = replace(
                stacked.take(np.r_[mixing, lacking]),
                action=np.r_[0 * mixing, 1 + rows.action[lacking]],
                available=np.ones((len(mixing) + len(lacking), k + 1), bool),
            )
            fit = replace(fit, logits=fit_propensity(stacked, effort="quick", seed=seed))
        return replace(fit, scales=fit.of_rows(log, logging).calibrated(log.sample.weight).scales)

    def of_rows(self, log: Log, logging: LoggingPolicy) -> Carrying:
        logits = self.logits.predict(_features(log))
        return Carrying(
            action=log.sample.action,
            propensity=logging.propensity,
            given=log.given_in_group,
            lacking=logging.supported & ~log.given_in_group,
            odds=np.exp((logits[:, 1:] - logits[:, :1]).clip(-30, 30)),
            scales=self.scales,
            columns=log.space.label_of_column(log),
        )


def _own_columns(log: Log) -> list[int]:
    """Of the features, those that only name a group."""
    return log.encoder.columns_of([group.column for group in log.groups])


def _features(log: Log) -> np.ndarray:
    return np.delete(log.with_time.x, _own_columns(log), axis=1)
