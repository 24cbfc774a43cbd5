"""An instrument's labels as the actions. What was received is then another outcome of the offer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.base.hashing import draws
from logged_bandits.base.wording import quoted
from logged_bandits.effects.task import control_among
from logged_bandits.instruments.costs import COST, UptakeProcedure, charges_uptake
from logged_bandits.instruments.received import Received
from logged_bandits.labels.space import LabelSpace
from logged_bandits.learners.options import LearningOptions
from logged_bandits.learners.procedure import LearningProcedure
from logged_bandits.logs.census import Census
from logged_bandits.logs.log import Log
from logged_bandits.logs.roles import Roles
from logged_bandits.sources.source import LogSource
from logged_bandits.tables.labels import commonest_spellings, natural_order, position_of
from logged_bandits.tables.table import Table

_REFUSAL = re.compile(r"non|not?(?![a-z])|un|never|did ?n|declin|refus|absent|missed", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class InstrumentFacts:
    column: str
    received: str
    treated: str
    untreated: str
    treated_rows: dict[str, int]  # By offer.


@dataclass(frozen=True, eq=False, kw_only=True)
class OfferSpace(LabelSpace):
    instrument: str
    received_column: str
    received: Received | None = None  # Once its labels are known,
    treated_rows: tuple[int, ...] = ()  # as are these, by offer,
    known_rows: tuple[int, ...] = ()  # and those that say what was received.

    @property
    def options(self) -> dict[str, Any]:
        return {"action": self.received_column, "instrument": self.instrument}

    @property
    def columns(self) -> dict[str, str]:
        return {"received_column": self.received_column}

    @property
    def after_action(self) -> Sequence[str]:
        return [self.received_column]

    def treatments(self, log: Log) -> dict[str, np.ndarray]:
        return {repr(self.received_column): log.table.labels(self.received_column).codes}

    def mediators(self, log: Log, other_outcome: str | None) -> list[np.ndarray]:
        """Those who refuse a treatment often drop out more, and who fared badly may be why it is not recorded."""
        if self.received is None:
            return []
        if not log.census.keeps_missing_outcomes:
            return [log.sample.outcome]
        if other_outcome in (self.received.name, COST):
            return []
        # A blank is drawn, lest it stand for the outcome that is missing with it.
        share = np.divide(self.treated_rows, np.maximum(self.known_rows, 1))[log.logged]
        treated = self.received.values(log)
        return [np.where(np.isnan(treated), draws(log.position, seed=0, purpose="received") < share, treated)]

    def check_census(self, census: Census) -> None:
        if len(census.names) < 2:
            raise InputError(
                f"The instrument {self.instrument!r} is {census.names[0]!r} in every row, so it cannot affect the "
                "treatment. Give a log that also has cases without the offer, or check --instrument."
            )

    def facts(self, log: Log) -> dict[str, Any]:
        untreated, treated = received_in(log).labels
        return {
            "instrument": InstrumentFacts(
                column=self.instrument,
                received=self.received_column,
                treated=treated,
                untreated=untreated,
                treated_rows=dict(zip(log.actions, self.treated_rows, strict=True)),
            )
        }

    def procedure(self, log: Log, options: LearningOptions) -> LearningProcedure:
        if charges_uptake(received_in(log), options.cost):
            return UptakeProcedure.of(log, options)
        return super().procedure(log, options)


def with_instrument(roles: Roles, instrument: str, head: Table) -> Roles:
    instrument, received = head.require(instrument, "--instrument"), head.require(roles.action, "--action")
    for option, column in (("--action", received), ("--outcome", head.find(roles.outcome))):
        if column == instrument:
            raise InputError(
                f"Column {column!r} is both --instrument and {option}. --instrument is what was offered or assigned, "
                "and --action is what was received."
            )
    if received == head.find(roles.outcome):
        raise InputError(f"Column {received!r} is both --action and --outcome. Name one column for each.")
    return replace(roles, action=instrument, space=OfferSpace(instrument=instrument, received_column=received))


def with_uptake(source: LogSource, reference: object = None) -> LogSource:
    """With what was received as another outcome. `reference` may name the label that counts as untreated."""
    space = source.log.space
    assert isinstance(space, OfferSpace)
    column = space.received_column
    uses = source.summed(lambda log: log.table.labels(column).uses, [])
    labels = sorted(set(commonest_spellings(uses).values()), key=natural_order)
    if len(labels) != 2:
        cure = (
            "Write it as treated or not."
            if labels[2:]
            else "Give a log in which some took the treatment, and some not."
        )
        raise InputError(
            f"With --instrument, --action is whether the treatment was received, and {column!r} holds "
            f"{quoted(labels) or 'nothing'}. {cure}"
        )
    untreated = None if reference is None else position_of(reference, labels)
    untreated = _untreated_among(labels) if untreated is None else untreated
    received = Received(column, (labels[untreated], labels[1 - untreated]))

    def counts(log: Log) -> np.ndarray:
        values = received.values(log)
        return np.array(
            [np.bincount(log.logged[rows], minlength=len(log.actions)) for rows in (values == 1, values >= 0)]
        )

    treated, known = map(tuple, source.summed(counts, []).tolist())
    space = replace(space, received=received, treated_rows=treated, known_rows=known)
    source = replace(source, log=source.log.with_space(space))
    return source.with_derived_outcomes({received.name: received})


def _untreated_among(labels: Sequence[str]) -> int:
    refusals = [at for at, label in enumerate(labels) if _REFUSAL.match(label)]
    return refusals[0] if len(refusals) == 1 else control_among(labels)


def received_in(log: Log) -> Received:
    assert isinstance(log.space, OfferSpace)
    assert log.space.received is not None
    return log.space.received
