"""What each step earns, and how each unit's rows end."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.logs.role_columns import check_success, read_outcome
from logged_bandits.logs.roles import Roles
from logged_bandits.sequences.design import MOST_STEPS, EventTimes, SequenceDesign
from logged_bandits.sequences.measures import MEASURES, differing, of_unit, refuse_nearly_constant, refuse_running_total
from logged_bandits.sequences.order import OrderedRows
from logged_bandits.tables.labels import NO, YES, key_of

BEYOND_HORIZON = "a start at or beyond the horizon"
BEYOND_MAX_STEPS = "a step beyond --max-steps"


class Payoffs(NamedTuple):
    """(n,) each. A unit's return is the sum of its rewards, and of `final` on the row where it finishes."""

    reward: np.ndarray  # NaN where the unit was lost before this was seen.
    final: np.ndarray
    ends: np.ndarray  # Whether the unit finishes with this row.
    lost: np.ndarray  # Whether the row is complete, but what came next is unknown: its next row, or `final`.
    measured: np.ndarray  # The row's own outcome, as far as later decisions may know it. Otherwise NaN.
    duration: np.ndarray  # With an event: how long the row was followed before the horizon,
    ahead: np.ndarray  # and the time from its start to the horizon.

    def take(self, rows: np.ndarray) -> Self:
        return type(self)._make(values[rows] for values in self)

    def returns(self, rows: OrderedRows, discount: float) -> np.ndarray:
        """(n,) the return of each row's unit, or NaN."""
        earned = np.where(self.lost, np.nan, self.reward + self.final)
        return np.bincount(rows.number, discount**rows.position * earned)[rows.number]


class KeptRows(NamedTuple):
    rows: OrderedRows
    payoffs: Payoffs
    dropped: dict[str, int]  # By reason.


@dataclass(frozen=True, kw_only=True)
class OutcomeReader:
    design: SequenceDesign
    roles: Roles
    steps: int  # The rows of a unit that is followed to the end.
    measure: str
    at_each_step: bool  # Whether a row's outcome is its own, and so is known at later steps.

    @classmethod
    def of(cls, rows: OrderedRows, design: SequenceDesign, roles: Roles, longest: int) -> Self:
        steps = min(longest, design.max_steps or longest)
        if steps > MOST_STEPS:
            raise InputError(f"A unit has {steps:,} steps, and the limit is {MOST_STEPS:,}. Give --max-steps.")
        if design.events:
            measure = design.events.options["measure"]
            design = replace(design, events=design.events.settled(rows.table, rows.is_last))
            return cls(design=design, roles=roles, steps=steps, measure=measure, at_each_step=True)
        outcome = read_outcome(rows.table, roles.outcome, roles.success, None)
        check_success(roles.outcome, roles.success, outcome.labels)
        differs = differing(rows, outcome.values).any()
        if design.measure is None and differs:
            refuse_running_total(rows, outcome.values, roles.outcome)
        if differs and design.measure != "total":
            refuse_nearly_constant(rows, outcome.values, roles.outcome, is_final=design.measure == "final")
        is_on_last_rows = np.isnan(outcome.values[~rows.is_last]).all()
        is_total = design.measure == "total" if design.measure else differs
        if is_total and not differs and not is_on_last_rows and np.nanstd(outcome.values) > 0:
            rows.refuse(
                ~rows.is_last & ~np.isnan(outcome.values),
                f"has the same {roles.outcome!r} on all its rows, as every unit has, so it is not the outcome of a "
                "step. Give --measure final, or write it on each unit's last row alone.",
            )
        measure = "total" if is_total and not (is_on_last_rows and longest > 1) else "final"
        if measure == "final" and design.discount < 1:
            raise InputError(
                "--discount needs an outcome at each step, and this log is judged by a final one. Leave it out, or "
                "write 0 on the rows that earn nothing and give --measure total."
            )
        return cls(design=design, roles=roles, steps=steps, measure=measure, at_each_step=bool(differs))

    def read(self, rows: OrderedRows) -> KeptRows:
        no_action = rows.since(rows.table.labels(self.roles.action).codes < 0)
        if self.design.events:
            payoffs, surplus = self._to_event(rows, self.design.events, no_action)
            reason = BEYOND_HORIZON
        else:
            payoffs, surplus = self._of_outcomes(rows, no_action), rows.position >= self.steps
            reason = BEYOND_MAX_STEPS
        # A unit that goes on without an action is lost there.
        is_left = np.append(no_action[1:], False) & ~rows.is_last & ~payoffs.ends
        payoffs = payoffs._replace(lost=payoffs.lost | is_left)
        reasons = {reason: surplus, f"no action in {self.roles.action!r}, there or earlier": no_action & ~surplus}
        kept = ~(surplus | no_action)
        dropped = {why: int(marked.sum()) for why, marked in reasons.items() if marked.any()}
        return KeptRows(rows.take(kept), payoffs.take(kept), dropped)

    def _of_outcomes(self, rows: OrderedRows, no_action: np.ndarray) -> Payoffs:
        name = self.roles.outcome
        values = read_outcome(rows.table, name, self.roles.success, None).values
        blank, used = np.isnan(values), rows.position < self.steps
        rows.refuse(
            no_action & ~blank & used,
            f"has an outcome at {{step}}, but no {self.roles.action!r} there or at an earlier step. If the row only "
            "records how things turned out, move its outcome to the row before, and remove it. Otherwise fill in the "
            "action, or remove the unit's rows from there on.",
        )
        is_last = (rows.is_last & used) | (rows.position == self.steps - 1)
        zeros = np.zeros(len(rows))
        if self.measure == "total":
            rows.refuse(
                blank & used & ~is_last & ~no_action,
                f"has no {name!r} at {{step}}, though it has later rows, so its total is unknown. If nothing happened "
                "there, write 0. If only the last outcome counts, give --measure final. Otherwise remove the unit's "
                "later rows, so that it counts as lost.",
            )
            ends = self._finished(rows, is_last & ~no_action, ~blank) & ~blank
            return Payoffs(values, zeros, ends, is_last & ~ends & ~blank, values, zeros, zeros)

        final = values
        if self.at_each_step:
            self._refuse_cut_outcomes(rows, values)
        else:
            rows.refuse(differing(rows, values), f"has outcomes in {name!r} that differ. {MEASURES}")
            final = of_unit(rows, values)
            if np.isnan(values[~rows.is_last]).all():
                self._refuse_cut_outcomes(rows, values)
        ends = self._finished(rows, is_last & ~no_action, ~np.isnan(final))
        is_known = ends & ~np.isnan(final)
        measured = values if self.at_each_step else np.full(len(rows), np.nan)
        return Payoffs(zeros, np.where(is_known, final, 0), ends, is_last & ~is_known, measured, zeros, zeros)

    def _refuse_cut_outcomes(self, rows: OrderedRows, values: np.ndarray) -> None:
        """Rows that are not a unit's last may hold only a blank or a placeholder."""
        if len(np.unique(values[~rows.is_last])) <= 1:
            rows.refuse(
                rows.position >= self.steps,
                f"has its {self.roles.outcome!r} only beyond --max-steps. Leave that out, or write the outcome on "
                "all the unit's rows: the later steps then stay as they were logged.",
            )

    def _finished(self, rows: OrderedRows, is_last: np.ndarray, has_outcome: np.ndarray) -> np.ndarray:
        is_early = is_last & (rows.position < self.steps - 1)
        if self.design.finished is None:
            rows.refuse(
                is_early & has_outcome,
                f"ends at {{step}}, while others have {self.steps} steps. Say which of the units that end early had "
                "really finished: --finished all, --finished none if they were lost, or --finished COL with a column "
                "of yes and no. Or shorten the question with --max-steps.",
            )
        if column := self.design.finished_column:
            labels = rows.table.labels(column)
            keys = [*map(key_of, labels.names), ""]
            said_yes, said_no = (np.array([key in words for key in keys])[labels.codes] for words in (YES, NO))
            rows.refuse(
                is_early & ~(said_yes | said_no),
                f"ends at {{step}}, where {column!r} does not say if it had finished. Write 1 or 0, or yes or no.",
            )
            return is_last & (said_yes | ~is_early)
        return is_last & ((self.design.finished == "all") | ~is_early)

    def _to_event(self, rows: OrderedRows, events: EventTimes, no_action: np.ndarray) -> tuple[Payoffs, np.ndarray]:
        """And a mask of the rows that begin at or after the horizon."""
        name, horizon = self.roles.outcome, events.options["horizon"]
        time, happened, is_complete = events.read(rows.table, rows.is_last)
        start = rows.before(time)
        rows.refuse(np.isnan(time), f"has no time or no ending at {{step}}. Fill in {name!r} and the event's column.")
        cure = (
            f"With --step, {name!r} is the time from the unit's start to the end of each row, and the event's column "
            "says how that row ended."
        )
        rows.refuse(happened & ~rows.is_last, f"has the event at {{step}}, and later rows too. {cure}")
        rows.refuse(time < start, f"goes back in time at {{step}}. {cure}")
        is_later = (rows.position > 0) & ~no_action
        if np.sum(stands_still := is_later & (time == start)) > is_later.sum() / 2:
            rows.refuse(stands_still, f"has the time of its row before at {{step}}. {cure}")
        happened = happened & (time <= horizon)
        ends = happened | (time >= horizon)
        duration = np.minimum(time, horizon) - start
        # Rounded, so that rows of one length tie. A complete row has outlasted a censoring at its end.
        tick = horizon * 1e-9
        lasted = tick * ((duration / tick).round() + 0.5 * (is_complete & ~ends))
        reward = 1.0 * (ends & ~happened) if self.measure == "survival" else duration
        reward = np.where(is_complete | ends, reward, np.nan)
        lost = rows.is_last & is_complete & ~ends
        zeros = np.zeros(len(rows))
        return Payoffs(
            reward, zeros, ends, lost, time, lasted, tick * ((horizon - start) / tick).round()
        ), start >= horizon
