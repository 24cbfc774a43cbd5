"""What policies over items, and black boxes, do with the rows of a log."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from logged_bandits.evaluation.dose_targets import with_shift_placed
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.item_columns import ItemChoices, ItemColumns
from logged_bandits.evaluation.policy_kinds import AppliedPolicy
from logged_bandits.logs.log import Log
from logged_bandits.logs.offers import NO_ITEM
from logged_bandits.nuisance.item_estimates import UNLISTED
from logged_bandits.policies.item_policy import ItemPolicy, Ranker
from logged_bandits.policies.recommendations import Recommendations

_NOTHING = "(no candidate left)"


def ranker_for(policy: ItemPolicy, log: Log) -> Ranker:
    """With the log's items and candidates, where it has them. A policy that knows no slots fills them by rank."""
    roles = log.roles
    knows_slots = policy.slot is not None and log.table.find(policy.slot) is not None
    return Ranker.of(
        policy,
        items=roles.items.table if roles.items else None,
        top=len(log.census.slots) if roles.slot and not knows_slots else None,
        candidates=roles.candidates,
        id_column=log.catalogue.column if log.catalogue else None,
    )


def own_choices(found: Recommendations, log: Log) -> pa.ChunkedArray:
    """The label of each row's item, in its own slot."""
    places = found.ranked[:, 0]
    if log.roles.slot and found.ranked.shape[1] > 1:
        slot = log.table.labels(log.roles.slot).recode(log.census.slots, unknown=0, missing=0)
        places = found.ranked[np.arange(len(slot)), slot]
    return pa.chunked_array([found.labels.take(pa.array(places, mask=places == NO_ITEM)).fill_null(_NOTHING)])


def black_box_choices(of_logged: np.ndarray, log: Log) -> ItemChoices | None:
    if not log.items:
        return None
    items = np.column_stack([log.logged, np.full(log.cases, UNLISTED)])
    return ItemChoices(items, np.column_stack([of_logged, 1 - of_logged]))


def on_evidence(
    policies: Sequence[AppliedPolicy], evidence: Evidence
) -> tuple[list[AppliedPolicy], Evidence, ItemColumns | None]:
    """The policies as probabilities of the evidence's columns, which a catalogue's only now gets."""
    if evidence.sample.doses:
        return [with_shift_placed(one, evidence) for one in policies], evidence, None
    if evidence.items is None:
        return [one if one.of_logged is None else _spread(one, evidence) for one in policies], evidence, None
    columns = ItemColumns.of(evidence.items.items.logged, [one.choices for one in policies if one.choices])
    placed = [replace(one, actions=matrix) for one, matrix in zip(policies, columns.probabilities, strict=True)]
    return placed, columns.evidence(evidence), columns


def _spread(black_box: AppliedPolicy, evidence: Evidence) -> AppliedPolicy:
    """Weighting needs only the logged action's probability. The rest goes to other supported actions, if any."""
    assert black_box.of_logged is not None
    logged = evidence.sample.logged
    others = np.where(evidence.supported, 1.0, 1e-12)
    others[logged] = 0
    probabilities = others / others.sum(axis=1, keepdims=True) * (1 - black_box.of_logged)[:, None]
    probabilities[probabilities < 1e-9 * (1 - black_box.of_logged)[:, None]] = 0
    probabilities[logged] = black_box.of_logged
    return replace(black_box, actions=probabilities)
