"""A catalogue as an action space.

It has a single label, which stands for any item, so that no (n, k) array grows with the catalogue. Expected outcomes
and support are worked out for the items that a policy asks about.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import quoted
from logged_bandits.catalogues.catalogue import NO_ID, Catalogue, candidate_lists, distinct_ids
from logged_bandits.catalogues.checks import (
    check_catalogue,
)
from logged_bandits.catalogues.estimates import estimates_of
from logged_bandits.catalogues.evidence import ItemChoices, ItemColumns, ItemEvidence
from logged_bandits.catalogues.nuisances import fit_item_nuisances
from logged_bandits.catalogues.offers import NO_ITEM, LoggedItems
from logged_bandits.catalogues.procedure import ItemProcedure, learn_items
from logged_bandits.catalogues.targets import AppliedItems, choices_of, exploring_rule, on_few_items
from logged_bandits.catalogues.task import ItemTask
from logged_bandits.diagnostics.check import CheckInputs, CheckResult
from logged_bandits.evaluation.applied_policy import AppliedPolicy, Refuse
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.row_scores import scores_by_label
from logged_bandits.learners.base import Learner
from logged_bandits.learners.options import LearningOptions
from logged_bandits.learners.procedure import LearningProcedure
from logged_bandits.logs.action_space import ActionSpace, ReadActions
from logged_bandits.logs.census import Census, UsableRows
from logged_bandits.logs.feature import FEW_LEVELS
from logged_bandits.logs.log import Log
from logged_bandits.logs.propensities import with_propensities
from logged_bandits.logs.role_columns import refuse_rows
from logged_bandits.logs.roles import Roles
from logged_bandits.nuisance.estimates import FittedNuisances, Nuisances
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.planning.next_logger import chances_of_model
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.recommender import Recommender
from logged_bandits.predictors.scaler import Scaler
from logged_bandits.screening.dependence import Order
from logged_bandits.screening.groups import ActionResiduals
from logged_bandits.screening.repeats import ActionScores
from logged_bandits.screening.suspicion import Suspicion
from logged_bandits.tables.labels import MOST_ACTIONS, Labels, commonest_spellings, natural_order
from logged_bandits.tables.table import Table

_ROWS_FOR_WIDTH = 200
_MOST_UNKNOWN_NAMED = 100
_MOST_SLOTS = 50
_ANY_ITEM = "all items"  # The single label.


class ItemCounts(NamedTuple):
    """Arrays are (m,). The counts of several batches can be merged."""

    rows: np.ndarray
    observed_rows: np.ndarray  # The rows that have an outcome.
    weight: np.ndarray
    slots: dict[str, int]  # The rows of each spelling.


@dataclass(frozen=True, kw_only=True)
class CatalogueFacts:
    items: int
    logged_items: int
    features: list[str]
    candidates: str | None
    slot: str | None
    slots: list[str]


@dataclass(frozen=True, eq=False)
class CatalogueSpace(ActionSpace):
    compares_labels = False

    catalogue: Catalogue
    candidates: str | None
    slot: str | None
    table: Table | None = None  # The source of the catalogue, kept since an earlier model may encode it differently.
    notices: tuple[Notice, ...] = ()

    @property
    def options(self) -> dict[str, Any]:
        return self.columns | {"items": ... if self.catalogue.declared else True}

    @property
    def columns(self) -> dict[str, str]:
        return {role: name for role, name in (("candidates", self.candidates), ("slot", self.slot)) if name is not None}

    @property
    def context(self) -> str | None:
        return self.slot

    def read(self, table: Table, roles: Roles) -> ReadActions:
        logged = self.catalogue.places_in(table, roles.action)
        complaint = "is not in --items. Give that a row for every item of the log."
        refuse_rows(table, roles.action, logged == NO_ITEM, complaint)
        codes = pa.array(np.zeros(len(logged), np.int8), mask=logged == NO_ID)
        return ReadActions(Labels.of(pa.chunked_array([pa.array([_ANY_ITEM]).take(codes)])), logged)

    def count(self, rows: UsableRows) -> ItemCounts:
        logged, size = rows.read_actions.own, len(self.catalogue)
        return ItemCounts(
            rows=np.bincount(logged, minlength=size),
            observed_rows=np.bincount(logged[~np.isnan(rows.outcome.values)], minlength=size),
            weight=np.bincount(logged, rows.weight, size),
            slots=_read_slots(rows.table, self.slot).uses if self.slot else {},
        )

    def context_levels(self, census: Census) -> tuple[str, ...]:
        """The slots, in the order in which they are filled."""
        return tuple(sorted(set(commonest_spellings(census.of_actions.slots).values()), key=natural_order))

    def names(self, census: Census) -> tuple[str, ...]:
        return self.catalogue.ids

    def by_name(self, census: Census, amounts: np.ndarray) -> dict[str, float]:
        """Name every item of a small catalogue, or else those with the largest positive amounts."""
        largest = np.argsort(-amounts, kind="stable")[:MOST_ACTIONS]
        named = largest if len(amounts) <= MOST_ACTIONS else largest[amounts[largest] > 0]
        return {self.catalogue.ids[item]: amounts[item].item() for item in np.sort(named)}

    def logged_totals(self, census: Census) -> tuple[np.ndarray, np.ndarray]:
        return census.of_actions.observed_rows, census.of_actions.weight

    def check_census(self, census: Census) -> None:
        _check_slots(len(self.context_levels(census)), str(self.slot))

    def cautions(self, census: Census) -> list[Notice]:
        slots = self.context_levels(census)
        message = (
            f"The slots are filled in the order {quoted(slots)}, so the first gets the best item. If that is not their "
            "rank, number them."
        )
        are_numbered = all(any(map(str.isdigit, slot)) for slot in slots)
        return [Notice("slot_order", message)] if len(slots) > 1 and not are_numbered else []

    def width(self, census: Census, head: Table) -> int:
        if self.candidates is None:
            return 1
        head = head.take(slice(_ROWS_FOR_WIDTH))
        return int(candidate_lists(head, self.candidates).sizes.sum() / max(len(head), 1)) + 1

    def completed(self, log: Log, read: ReadActions) -> Log:
        log = with_propensities(log)
        offers = self.catalogue.offers(log.table, self.candidates)
        complaint = f"was shown, though it is not among the row's {self.candidates!r}. Correct one of them."
        refuse_rows(log.table, log.roles.action, ~offers.include(read.own[:, None])[:, 0], complaint)
        return replace(log, own_actions=LoggedItems(read.own, offers))

    def logged(self, log: Log) -> np.ndarray:
        return log.own_actions.logged

    def suspect(self, log: Log, rows: np.ndarray, values: np.ndarray) -> Suspicion | None:
        """Flag a column with one value per item. Without propensities or candidates, it may have set the offers."""
        if not Order.of(log.logged[rows]).fixes(values[rows]):
            return None
        if log.propensity is None and self.candidates is None:
            cure = (
                "It is kept, since it may have decided what was on offer. If it describes the item, move it to --items."
            )
            return Suspicion("determines_action", "has one value for each item, so items lack overlap", cure=cure)
        cure = "A feature of the log must describe the case. Give those of the items in --items."
        return Suspicion("action_leak", "describes the item shown, since each has one value of it", True, cure)

    def action_scores(
        self, log: Log, column: str | None, unit: np.ndarray, residuals_of: ActionResiduals
    ) -> ActionScores:
        """The items' first features, or else indicators of the commoner items."""
        x, logged, offers = self.catalogue.x[:, :FEW_LEVELS].astype(float), log.logged, log.own_actions.offers
        commonest = np.argsort(-np.bincount(logged, minlength=len(x)), kind="stable")[:FEW_LEVELS]
        scores = Scaler.fit(x).transform(x) if x.shape[1] else 1.0 * (np.arange(len(x))[:, None] == commonest)
        surprise = scores[logged] - np.column_stack([offers.count(one) / offers.sizes for one in scores.T])
        if log.propensity is None:
            return ActionScores(scores[logged], surprise, False)
        return ActionScores(scores[logged], surprise / (log.propensity * offers.sizes)[:, None], True)

    def fit_nuisances(self, log: Log, models: NuisanceModels, **wanted: bool) -> tuple[Nuisances, FittedNuisances]:
        return fit_item_nuisances(log, models, **wanted)

    def check(self, inputs: CheckInputs) -> CheckResult:
        return check_catalogue(inputs)

    def evidence(self, nuisances: Nuisances, own_predictions: np.ndarray | None, **fields: Any) -> Evidence:
        """The evidence has one column at first, for each row's logged item."""
        items = replace(estimates_of(nuisances), own_predictions=own_predictions)
        logged = items.items.logged[:, None]
        predicted = nuisances.outcomes if own_predictions is None else items.expected(logged)
        return ItemEvidence(predicted=predicted, items=items, columns=logged, **fields)

    def from_mixture(self, log: Log, names: Sequence[str], chances: np.ndarray) -> AppliedPolicy:
        items = self.catalogue.places_of(names)
        unknown = tuple(compress(names, (items < 0) & chances.any(axis=0)))
        return AppliedItems(log, 0, unknown, choices=ItemChoices.of_matrix(items, chances))

    def from_column(self, log: Log, table: Table, column: str, refuse: Refuse) -> AppliedPolicy:
        cells = table.plain_column(column)
        items = self.catalogue.places(cells)
        if np.any(items == NO_ID):
            refuse(int(np.argmax(items == NO_ID)))
        unknown = distinct_ids(cells.filter(items < 0))[0][:_MOST_UNKNOWN_NAMED]
        return AppliedItems(log, 0, tuple(unknown), choices=ItemChoices.certain(items.clip(min=NO_ITEM)))

    def on_evidence(
        self, policies: Sequence[AppliedPolicy], evidence: Evidence
    ) -> tuple[list[AppliedPolicy], Evidence]:
        columns = ItemColumns.of(policies[0].log.logged, list(map(choices_of, policies)))
        placed = [replace(one, actions=matrix) for one, matrix in zip(policies, columns.probabilities, strict=True)]
        return placed, cast(ItemEvidence, evidence).with_columns(columns.items)

    def exploring(self, given: Any, compared: Sequence[AppliedPolicy], share: float) -> AppliedPolicy:
        log = compared[0].log
        if isinstance(given, Recommender):
            blocks = chances_of_model(given, log, share, self.catalogue.places_of)
        else:
            blocks = exploring_rule(compared[0], share)
        needed = np.hstack([log.logged[:, None], *(choices_of(one).items for one in compared)])
        return AppliedItems(log, 0, choices=on_few_items(blocks, needed))

    def score_columns(self, log: Log, evidence: Evidence, scored: np.ndarray) -> dict[str, Any]:
        """The scores of the logged item alone."""
        found = scores_by_label(log, evidence, scored)
        return {name: found[name][:, 0] for name in ("propensity", "expected", "supported") if found[name] is not None}

    def facts(self, log: Log) -> dict[str, Any]:
        catalogue = CatalogueFacts(
            items=len(self.catalogue),
            logged_items=int(np.count_nonzero(log.census.of_actions.rows)),
            features=self.catalogue.encoder.names,
            candidates=self.candidates,
            slot=self.slot,
            slots=list(self.context_levels(log.census)),
        )
        return {"catalogue": catalogue}

    def procedure(self, log: Log, options: LearningOptions) -> LearningProcedure:
        return ItemProcedure(options.learner)

    def fit_policy(self, log: Log, learner: Learner) -> Policy:
        task = ItemTask.of(log, fit_item_nuisances(log, learner.models)[0], learner.models)
        rule = learn_items(learner, task.complete_cases()).rule
        return task.space.policy(log, rule, np.arange(log.cases), method=learner.name)


def _read_slots(table: Table, column: str) -> Labels:
    slots = table.labels(column)
    refuse_rows(
        table, column, slots.codes < 0, "does not name a slot. Give every row the one that its item was shown in."
    )
    _check_slots(len(slots.names), column)
    return slots


def _check_slots(count: int, column: str) -> None:
    if count > _MOST_SLOTS:
        raise InputError(f"--slot {column!r} has over {_MOST_SLOTS} values, the limit. Keep the rows of the top slots.")
