"""The same people again. Each row is judged as a decision of its own, so this looks for signs that it is not."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logged_bandits.base.estimate import CRITICAL_Z
from logged_bandits.base.hashing import row_keys
from logged_bandits.base.wording import quoted
from logged_bandits.logs.agreement import Agreement, group_sums
from logged_bandits.logs.feature import FEW_LEVELS, MOST_LEVELS, Feature
from logged_bandits.logs.finding import Finding, Repeats
from logged_bandits.logs.log import Log
from logged_bandits.logs.role_columns import read_groups
from logged_bandits.options.declared import option_name
from logged_bandits.screening.chance import (
    BEYOND_DOUBT,
    FEWEST,
    MOST,
    critical_z,
    defies_chance,
    is_clear,
    never_twice,
    numbered,
)
from logged_bandits.screening.groups import ActionResiduals
from logged_bandits.screening.identifiers import is_whole
from logged_bandits.screening.panel import Panel, has_one_row_at_a_time, likely_times, order_of
from logged_bandits.screening.regression import Regression, standard_features, strongest_products, with_hinges
from logged_bandits.screening.sequence_tests import SequenceTests
from logged_bandits.screening.units import repeated_ids, unit_named

_KEPT_OPTIONS = ("action", "outcome", "success", "propensity", "propensity_of", "propensity_prefix", "available_prefix")
_FIRST_ROWS = "Or keep each unit's first row alone, with the outcome over all its later ones."


class ActionScores(NamedTuple):
    taken: np.ndarray  # (n, m)
    surprise: np.ndarray  # (n, m) `taken` less its expectation, so with a mean of 0 for any kind of case.
    is_exact: bool  # Whether that mean is exactly 0, because the propensities were recorded.


def label_scores(
    log: Log, column: str | None, unit: np.ndarray, residuals_of: ActionResiduals, *, ordered: bool
) -> ActionScores:
    """The rank of an ordered label, or else indicators of the commoner ones."""
    sample = log.sample
    indicators = 1.0 * (sample.action[:, None] == np.arange(sample.n_actions))
    if log.all_propensities is not None:
        surprise = indicators - log.all_propensities
    elif log.propensity is not None:
        surprise = indicators / log.propensity[:, None] - sample.available
        surprise -= surprise.mean(axis=1, keepdims=True)
    else:
        # Without any group's shares, which hold the very actions that are tested.
        plain = replace(log, groups=()).for_propensities([column] if column else [])
        surprise = residuals_of(replace(plain, group=unit))
    commonest = np.argsort(-indicators.sum(axis=0), kind="stable")[: min(FEW_LEVELS, max(sample.n_actions - 1, 1))]
    scores = np.arange(sample.n_actions)[:, None] if ordered else np.eye(sample.n_actions)[:, commonest]
    return ActionScores(indicators @ scores, surprise @ scores, log.propensity is not None)


def examine_repeats(
    log: Log, residuals_of: ActionResiduals, whole_units: Callable[[str], Log | None]
) -> tuple[Repeats | None, list[Finding]]:
    """The first kind of unit that repeats, and the findings of the first kind that has any.

    `log` has its groups adjusted for. If it is a sample, `whole_units(column)` gives a sample that keeps units whole.
    """
    repeats = None
    for column, unit in _units(log).items():
        units = _Units(log, column, unit, residuals_of)
        if column and (whole := whole_units(column)) is not None:
            units = _Units(whole, column, numbered(read_groups(whole.table, column)), residuals_of)
        if units.log.cases - units.unit.max() > FEWEST:
            repeats = repeats or units.repeats
            if findings := units.findings():
                return repeats, findings
    return repeats, []


def _units(log: Log) -> dict[str | None, np.ndarray]:
    """The clusters, the adjusted groups and the IDs, and perhaps what behaves like one."""
    found = {log.unit_column: log.sample.group} if log.clustered else {}
    found |= {one.column: numbered(one.ids_of(log.table)) for one in log.groups if one.column != log.roles.time}
    found |= {key.column: unit for key, unit in repeated_ids(log) if key.column not in found}
    for name, time in likely_times(log):
        if not any(has_one_row_at_a_time(unit, time) for unit in found.values()):
            found |= _unnamed_people(log, name, time)
    return found


def _unnamed_people(log: Log, time_name: str, time: np.ndarray) -> dict[str | None, np.ndarray]:
    """A stand-in for an ID, with many values and one row at a time for each: a feature, or else all the features."""
    others = np.delete(log.sample.x, log.encoder.columns_of([time_name]), axis=1)
    names = [one.name for one in log.encoder.features if one.name != time_name and _may_name_people(one, log)]
    for column in (*names, None):
        ids = row_keys(others) if column is None else read_groups(log.table, column)
        if len(np.unique(ids)) > MOST_LEVELS and has_one_row_at_a_time(ids, time):
            return {column: numbered(ids)}
    return {}


def _may_name_people(feature: Feature, log: Log) -> bool:
    if feature.kind == "number" and feature.width == 1:
        return is_whole(log.sample.x[:, log.encoder.columns_of([feature.name])])
    return feature.kind == "category" and not log.table.is_nested(feature.name)


@dataclass(frozen=True, eq=False)
class _Units:
    log: Log
    column: str | None
    unit: np.ndarray  # (n,) numbered from 0.
    residuals_of: ActionResiduals

    @property
    def repeats(self) -> Repeats:
        return Repeats(self.column, self.log.clustered, self._order and self._order[0])

    def findings(self) -> list[Finding]:
        if self._outcome_is_the_units:
            message = (
                f"All rows of {self._subject} have the same outcome, though their actions differ, so comparing rows "
                f"cannot show what an action does. {self._as_sequences}Or give one row for each, with one action that "
                "sums up its rows."
            )
            reason = f"the outcome is one number for {self._subject}, repeated on rows that got different actions"
            return [Finding("outcome_of_unit", message, no_verdict_reason=reason)]
        if self._order is not None:
            return self._in_order(*self._order)
        if self._got_one_action:
            return self._spells()
        return [] if self._sways_actions else self._without_order()

    @property
    def _subject(self) -> str:
        return unit_named(self.column)

    @property
    def _as_sequences(self) -> str:
        """The command that judges whole sequences of actions, in a sentence."""
        roles = self.log.roles
        if not roles.space.compares_labels or roles.space.reads_amounts:
            return "Group the actions into a few labels, and give --unit and --step. "
        options = {name: roles.options[name] for name in _KEPT_OPTIONS if name in roles.options}
        options |= {"unit": self.column or "ID", "step": self._order[0] if self._order else "COL"}
        words = [word for name, value in options.items() for word in (option_name(name), str(value))]
        words += ["--minimize"] * roles.minimize
        return f"To judge whole sequences of actions, run: logged-bandits effects LOG {shlex.join(words)} (or learn). "

    @cached_property
    def _order(self) -> tuple[str, np.ndarray] | None:
        order = order_of(self.log, self.unit)
        has_later_rows = order and len(Panel.of(self.unit, order[1]).step) - self.unit.max() > FEWEST
        return order if has_later_rows else None

    @cached_property
    def _scores(self) -> ActionScores:
        return self.log.space.action_scores(self.log, self.column, self.unit, self.residuals_of)

    @property
    def _is_adjusted(self) -> bool:
        return any(one.column == self.column for one in self.log.groups)

    @cached_property
    def _got_one_action(self) -> bool:
        """Whether nearly every unit kept to one action. Any carry-over is then part of that action's effect."""
        return bool(np.mean(self._varies(self.log.logged)[np.bincount(self.unit) > 1]) < (1 - MOST) / 2)

    @property
    def _sways_actions(self) -> bool:
        if self._is_adjusted or self._scores.is_exact or self._got_one_action:
            return self._is_adjusted
        return Agreement.of(self._scores.surprise, self.unit).z > CRITICAL_Z

    @property
    def _sways_number_of_rows(self) -> bool:
        sizes = np.bincount(self.unit)[self.unit, None] * 1.0
        regression = Regression(standard_features(self.log.sample)[1])
        return bool(is_clear(regression.z(self._scores.surprise, sizes, self.unit)).any())

    def _varies(self, values: np.ndarray) -> np.ndarray:
        """(units,) bool: whether the unit's values differ, missing ones aside."""
        low, high = np.full((2, self.unit.max() + 1), np.nan)
        np.fmin.at(low, self.unit, values)
        np.fmax.at(high, self.unit, values)
        return low < high

    @property
    def _outcome_is_the_units(self) -> bool:
        sample = self.log.sample
        mixing = self._varies(np.where(sample.observed, self.log.logged, np.nan))
        commonest = np.unique(sample.recorded[sample.observed], return_counts=True)[1].max() / sample.observed.sum()
        sizes = np.bincount(self.unit, sample.observed)[mixing]
        # By chance, a unit's rows differ at least where some have the commonest outcome and some do not.
        share = max(commonest, 0.5)
        by_chance = np.sum(1 - share**sizes - (1 - share) ** sizes)
        return defies_chance(np.sum(self._varies(sample.recorded)[mixing]), by_chance)

    def _in_order(self, name: str, time: np.ndarray) -> list[Finding]:
        log = self.log
        panel = Panel.of(self.unit, time)
        columns, x = standard_features(log.sample)
        taken, surprise, _ = self._scores
        rows = panel.rows
        tests = SequenceTests(
            panel, x[rows], taken[rows], surprise[rows], log.sample.outcome[rows], self._sways_actions
        )
        within = f"Within {self._subject}, in order of {name!r},"
        if not self._got_one_action:
            if len(moved := tests.mediators()):
                names = dict.fromkeys(log.encoder.owners[column] for column in columns[moved])
                return [self._carry_over(f"{within} an action changes later {quoted(names)}, which drives the outcome")]

            def feedback(one: SequenceTests) -> np.ndarray:
                # Recorded propensities allow for whatever the logger had seen.
                return np.zeros(1) if log.roles.records_propensities else one.feedback(by_any_route=self._is_adjusted)

            if is_clear(tests.carry_over()).any() or is_clear(feedback(tests)).any():
                if tests.across_units().carry_over().max() > feedback(tests.across_units()).max():
                    return [self._carry_over(f"{within} earlier actions predict later outcomes")]
                message = (
                    f"{within} earlier outcomes predict later actions. That is time-varying confounding, which biases "
                    f"a comparison of single rows. {self._as_sequences}Or give recorded propensities, or keep each "
                    "unit's first row alone."
                )
                reason = f"earlier outcomes influenced later actions within {self._subject} (feedback)"
                return [Finding("outcomes_sway_actions", message, no_verdict_reason=reason)]
            if tests.carries_over_for_some():
                return [self._carry_over(f"{within} the previous action predicts the outcome, for some kinds of row")]
        if is_clear(tests.leaving()).any():
            return [self._leaving(f"{within} the action predicts whether there is a later row")]
        return []

    def _spells(self) -> list[Finding]:
        """Rows that end with the unit's one event are periods of one history, and shorter periods look safer."""
        sample = self.log.sample
        if not sample.binary or sample.history:
            return []
        outcome = sample.outcome[sample.observed]
        events = outcome == (outcome.mean() < 0.5)
        if not (never_twice(events, self.unit[sample.observed]) and self._sways_number_of_rows):
            return []
        message = (
            f"The rows of {self._subject} never hold more than one event, so they are periods of one follow-up, and "
            "not separate cases. Give one row for each unit, with its whole follow-up as the outcome, and --event."
        )
        reason = f"the rows of {self._subject} are periods of one follow-up, which an event ends"
        return [Finding("actions_sway_leaving", message, no_verdict_reason=reason)]

    def _without_order(self) -> list[Finding]:
        """Actions that were drawn independently should go with nothing about the unit's other rows."""
        sample = self.log.sample
        taken, surprise, is_exact = self._scores
        sizes = np.bincount(self.unit)[self.unit][:, None]
        others = (group_sums(surprise, self.unit)[self.unit] - surprise) / np.sqrt((sizes - 1).clip(min=1))
        x = with_hinges(standard_features(sample)[1])
        seen = sample.observed
        # Where a unit's rows share a draw, the others' actions would stand in for an effect that varies with x.
        tailored = strongest_products(taken[seen], x[seen], sample.outcome[seen])
        regression = Regression(np.hstack([x[seen], taken[seen], surprise[seen], tailored]))
        if is_clear(regression.z(others[seen], sample.outcome[seen, None], self.unit[seen])).any():
            cause = f"Within {self._subject}, a row's outcome is associated with the other rows' actions"
            return [
                self._carry_over(
                    cause,
                    "If the rows have an order, give it as --time, to tell a carry-over effect from outcomes that "
                    "influence later actions. ",
                )
            ]
        if (is_exact or self.log.roles.randomised) and self._sways_number_of_rows:
            return [self._leaving(f"The action is associated with how many rows {self._subject} has")]
        return []

    def _carry_over(self, cause: str, advice: str = "") -> Finding:
        message = f"{cause}. A gain per row would miss that carry-over effect. {advice}"
        message += self._as_sequences + _FIRST_ROWS
        if self._scores.is_exact and Agreement.of(self._scores.surprise, self.unit).z > critical_z(BEYOND_DOUBT):
            message += " But first check the recorded propensities: these rows share their actions more than those say."
        reason = f"an action also changes other rows of {self._subject} (carry-over), which a row's gain leaves out"
        return Finding("action_carries_over", message, no_verdict_reason=reason)

    def _leaving(self, cause: str) -> Finding:
        message = f"{cause}. A gain per row would miss the rows that the action loses or adds. "
        message += self._as_sequences + _FIRST_ROWS
        reason = (
            f"the action changes whether {self._subject} stays in the log (attrition), which no row's outcome shows"
        )
        return Finding("actions_sway_leaving", message, no_verdict_reason=reason)
