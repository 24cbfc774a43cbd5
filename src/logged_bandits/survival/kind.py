"""A time to an event, as a kind of outcome."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self, cast, get_args

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.estimate import UNKNOWN, Estimate
from logged_bandits.base.hashing import draws
from logged_bandits.diagnostics.check import CheckInputs, CheckResult
from logged_bandits.diagnostics.overlap import regions_in_words
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.notices import level_of_unsupported
from logged_bandits.logs.census import Census, UsableRows
from logged_bandits.logs.finding import Finding
from logged_bandits.logs.log import Log
from logged_bandits.logs.outcome_kind import OutcomeKind
from logged_bandits.logs.role_columns import Outcome
from logged_bandits.logs.roles import Roles
from logged_bandits.nuisance.cross_fitting import Fold
from logged_bandits.nuisance.support import describe
from logged_bandits.screening.suspicion import Suspicion
from logged_bandits.survival.censoring import CensoredOutcomes
from logged_bandits.survival.counts import Blanks, FollowUpCounts
from logged_bandits.survival.curves import CohortFacts, follow_up_facts
from logged_bandits.survival.endings import CENSORED, COMPETING, COMPETING_EVENTS, EVENT, RISK, EndingOptions
from logged_bandits.survival.estimates import FollowUpFit
from logged_bandits.survival.follow_up import FollowUp, Measure, follow_up_of, read_entries, read_follow_up
from logged_bandits.survival.immortal_time import check_spells, immortal_time
from logged_bandits.survival.late_entry import with_entry_weights
from logged_bandits.survival.late_start import Waits, read_starts, with_modelled_starts
from logged_bandits.survival.unread import date_of_last_contact, rises_with_follow_up, time_of_last_contact
from logged_bandits.tables.labels import position_of, written
from logged_bandits.tables.table import Table


@dataclass(frozen=True)
class TimeToEvent(OutcomeKind):
    """`read_log` describes each field."""

    derived_names = (COMPETING_EVENTS, RISK)
    or_unobservable = ", or does not follow them to the horizon under it"

    event: str
    censored: tuple[str, ...] | None
    horizon: float
    measure: Measure
    entry: str | None = None
    unit: str | None = None
    treated_at: str | None = None
    grace: float | None = None
    # Found in the table: the label of the treatment that may come late, and the number of spells that made the cases.
    treated: str | None = field(default=None, repr=False)
    spells: int | None = field(default=None, repr=False)
    changing: tuple[str, ...] = field(default=(), repr=False)  # The columns that differ between a case's spells.

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """From the keywords of `read_log` that were given."""
        horizon, measure = float(options["horizon"]), options.get("measure", "survival")
        if measure not in get_args(Measure):
            raise InputError(f"--measure {measure!r} is not known. Choose 'survival' or 'time'.")
        if not 0 < horizon < np.inf:
            raise InputError(f"--horizon {horizon:g} is not a time. Give a number above 0, in the units of --outcome.")
        if (grace := options.get("grace")) is not None and not 0 <= grace <= horizon:
            raise InputError(f"--grace {grace:g} cannot be used. Give a time from 0 to the horizon, in the same units.")
        cohort: dict[str, Any] = {name: options.get(name) for name in ("entry", "treated_at", "grace")}
        cohort["unit"] = cohort["entry"] and options.get("unit")
        return cls(options["event"], _censored_labels(options.get("censored")), horizon, measure, **cohort)

    @property
    def options(self) -> dict[str, Any]:
        return {one.name: value for one in fields(self) if one.repr and (value := getattr(self, one.name)) is not None}

    @property
    def columns(self) -> dict[str, str]:
        return {name: column for name in ("event", "entry", "treated_at") if (column := getattr(self, name))}

    @property
    def outcome_columns(self) -> list[str]:
        return [self.event]

    @property
    def is_cohort(self) -> bool:
        return self.entry is not None or self.treated_at is not None

    def with_cohort_models(self, log: Log, seed: int) -> Log:
        """For a whole log, once its features are settled."""
        if changing := [one.column for one in log.other_outcomes if one.column in self.changing]:
            raise InputError(
                f"{changing[0]!r} differs between one case's spells, so that case's outcome is unclear. Write each "
                "case's own figure, such as its total or whether it ever happened, on all of its spells."
            )
        if self.treated is not None and self.grace is not None:
            return with_modelled_starts(log, self.treated, self.grace, seed)
        return with_entry_weights(log, seed)

    @property
    def range(self) -> tuple[float, float]:
        return 0.0, 1.0 if self.may_be_binary else self.horizon

    @property
    def may_be_binary(self) -> bool:
        return self.measure == "survival"

    def read(self, table: Table, roles: Roles) -> Outcome:
        time, ending = read_follow_up(table, roles.outcome, self.event, EndingOptions(roles.success, self.censored))
        entry = np.nan_to_num(read_entries(table, self.entry, roles.outcome, time)).clip(min=0) if self.entry else None
        follow_up = CensoredOutcomes(
            time,
            ending,
            self.horizon,
            self.measure,
            entry=entry if entry is not None and entry.any() else None,
            entry_draw=draws(np.arange(len(time)), seed=0, purpose="entry") if self.entry else None,
            treated_at=read_starts(table, self.treated_at, roles.outcome, time) if self.treated_at else None,
        )
        return Outcome(follow_up.outcome, {}, follow_up, Blanks.of(table, follow_up, roles.outcome, self.event))

    def count(self, rows: UsableRows) -> FollowUpCounts:
        follow_up = cast(FollowUp, rows.outcome.history)
        return FollowUpCounts.of(follow_up, rows.actions, rows.table.labels(self.event), rows.outcome.own)

    def check_census(self, census: Census, head: Table) -> None:
        counts: FollowUpCounts = census.of_outcomes
        roles = census.roles
        counts.check_blanks(roles.outcome, self.event)
        endings = [counts.names(ending) for ending in (CENSORED, EVENT, COMPETING)]
        EndingOptions(roles.success, self.censored).check(self.event, endings, head.label_codes.get(self.event, {}))
        counts.check(time=roles.outcome, horizon=self.horizon)

    def screened_columns(self, head: Table) -> list[str]:
        """Any number may be a day within the follow-up."""
        return [name for name in head.names if not head.is_nested(name) and head.kind(name) != "category"]

    def treatments(self, log: Log) -> dict[str, np.ndarray]:
        if (start := follow_up_of(log.sample).treated_at) is None:
            return {}
        return {f"whether {self.treated_at!r} is empty": np.isnan(start), "who started in time": start <= self.grace}

    def suspect(self, log: Log, name: str, dates: np.ndarray) -> Suspicion | None:
        return date_of_last_contact(name) if rises_with_follow_up(dates, log.sample) else None

    def findings(self, log: Log) -> list[Finding]:
        check_spells(log)
        return [*time_of_last_contact(log), *immortal_time(log)]

    def fit_corrector(self, log: Log, folds: Sequence[Fold], seed: int) -> FollowUpFit:
        return FollowUpFit.of(log, folds, seed)

    def check_observable(self, inputs: CheckInputs) -> CheckResult:
        log = inputs.log
        correction = inputs.nuisances.correction
        sample = log.with_time
        lacking = sample.available & (~correction.observable if correction else False)
        shares = sample.weight @ lacking / sample.weight.sum()
        facts = dict(zip(log.actions, shares, strict=True))
        if not lacking.any():
            return CheckResult(facts, self._small_groups(log))
        worst = int(shares.argmax())
        share = f"{shares[worst]:.0%}" if shares[worst] >= 0.01 else "Under 1%"
        under = f" under {log.actions[worst]!r}" if shares.min() < shares[worst] / 2 else ""
        where = regions_in_words(describe(sample.x, lacking[:, worst]), log)
        where = where and f", mostly where {where}"
        message = (
            f"{share} of cases could practically not be followed to the horizon{under}{where}. So the intervals allow "
            "those cases any outcome. Give an earlier --horizon, or keep to the cases that could be followed."
        )
        if follow_up_of(sample).entry is not None:
            message += " If the cause is that hardly any had entered at first, count time from a later start."
        notice = Notice("not_followed", message, level=level_of_unsupported(shares[worst]))
        return CheckResult(facts, [notice, *self._small_groups(log)])

    @staticmethod
    def _small_groups(log: Log) -> list[Notice]:
        """Groups are adjusted for through their shares of the actions, which say too little of who lasts a wait."""
        follow_up = follow_up_of(log.sample)
        is_dealt = follow_up.strategies is not None and np.any(follow_up.strategies.given_follow_up % 1 > 0)
        if not log.groups or (follow_up.entry is None and not is_dealt):
            return []
        column = log.groups[0].column
        message = (
            f"{column!r} influences the action, and its groups are too small to adjust for with late entry or late "
            "treatment. Merge them into a few groups with hundreds of cases each, and name that column in --features."
        )
        reason = (
            f"the groups of {column!r} influence the action, and cannot be adjusted for with late entry or late "
            "treatment"
        )
        return [Notice("groups_in_cohort", message, no_verdict_reason=reason)]

    def side_effects(self, subject: str, changes: Mapping[str, Estimate], gain: Estimate | None) -> list[Notice]:
        """A case with a competing event counts as free of the event of interest.

        So a lethal action looks good, and one that prevents competing events looks bad. That voids the verdict on a
        policy's `gain`, but not the interval of an action's effect, for which `gain` is None.
        """
        change = changes.get(COMPETING_EVENTS, UNKNOWN)
        raises = (change.low or 0) > 0
        lowers = (change.high or 0) < 0 and (gain is None or (gain.high or 0) < 0)
        if not (raises or lowers):
            return []
        message = (
            f"{subject} changes the risk of a competing event by {change.value:+.2g}, and such cases count as free of "
            "the event. If both are bad, write them as one event. If the competing one is good, as a discharge is, "
            "write those cases as followed to the horizon without an event. If it means that they were lost, write it "
            "as 0."
        )
        effect = "raises" if raises else "lowers"
        reason = f"the policy {effect} the competing events, which count as free of the event"
        return [Notice("competing_events_changed", message, no_verdict_reason=reason if gain else None)]

    def facts(self, modelled: ModelledLog, *, has_limits: bool) -> dict[str, Any]:
        census = modelled.log.census
        follow_up = follow_up_facts(modelled, self.event, self._cohort_facts(modelled.log), has_limits=has_limits)
        return {"censored": census.of_outcomes.rows(CENSORED, census.actions), "follow_up": follow_up}

    def _cohort_facts(self, log: Log) -> CohortFacts | None:
        if not self.is_cohort:
            return None
        follow_up, starts = follow_up_of(log.sample), None
        if follow_up.treated_at is not None and self.grace is not None:
            start = follow_up.treated_at
            in_time, undecided = start <= self.grace, np.isnan(start) & (follow_up.time < self.grace)
            tied = in_time & ~Waits.of(start, follow_up.time, follow_up.ended, self.grace).histories.happened
            counts = {"in_time": in_time, "later": start > self.grace, "undecided": undecided, "tied": tied}
            starts = {name: int(rows.sum()) for name, rows in counts.items()}
        return CohortFacts(
            entry=self.entry,
            late_entries=0 if follow_up.entry is None else int(np.count_nonzero(follow_up.entry)),
            spells=self.spells,
            treated_at=self.treated_at,
            grace=self.grace,
            treated=self.treated and log.actions[position_of(self.treated, log.actions) or 0],
            starts=starts,
        )


def _censored_labels(given: object) -> tuple[str, ...] | None:
    """From one label, several parted by commas, or a list of them."""
    if given is None:
        return None
    if isinstance(given, str):
        return tuple(filter(None, map(str.strip, given.split(","))))
    return tuple(map(written, given)) if isinstance(given, Iterable) else (written(given),)
