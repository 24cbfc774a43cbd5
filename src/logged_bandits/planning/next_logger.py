"""The policy that will collect the next log, on the rows of today's."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from logged_bandits.evaluation.applied_policy import AppliedPolicy, Assignment
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.logs.log import Log
from logged_bandits.policies.recommender import NO_ACTION, ActionChances, Recommender


class Contenders(NamedTuple):
    """The policies that a plan compares, each as probabilities of the columns of `evidence`."""

    evidence: Evidence
    policy: Assignment
    baseline: Assignment | None
    logger: Assignment | None  # The policy as it explores, if it can.

    @classmethod
    def of(
        cls, given: Any, policy: AppliedPolicy, baseline: AppliedPolicy | None, evidence: Evidence, share: float | None
    ) -> Self:
        """`given` is the `prepared` form of the policy."""
        compared = [policy, baseline] if baseline else [policy]
        logger = [] if share is None else [policy.log.space.exploring(given, compared, share)]
        placed, evidence = policy.log.space.on_evidence([*compared, *logger], evidence)
        assignments = [one.assignment for one in placed]
        return cls(evidence, assignments[0], assignments[1] if baseline else None, assignments[-1] if logger else None)


def why_not_explore(given: Any, log: Log) -> str | None:
    """A clause that gives the reason, for a message."""
    if len(log.space.context_levels(log.census)) > 1:
        return "the rows that exploring a ranked list would need are not worked out"
    return given.why_not_explore if isinstance(given, Recommender) else None


def chances_of_model(
    model: Recommender, log: Log, share: float, places_of: Callable[[Sequence[str]], np.ndarray]
) -> Iterator[ActionChances]:
    """`places_of` gives the positions of some names among the log's actions."""
    names, blocks = model.exploring_chances(log.table, share)
    places = places_of(names)
    for block in blocks:
        yield block._replace(actions=np.where(block.actions == NO_ACTION, NO_ACTION, places[block.actions]))


def exploring_evenly(own: ActionChances, offered: np.ndarray, share: float) -> ActionChances:
    """A user's rule predicts no outcomes, so the other actions on offer get equal parts of the share.

    There is a last column for what the rule takes beyond these actions.
    """
    beyond = (1 - own.chances.sum(axis=1, keepdims=True)).round(9)
    usual = np.hstack([own.chances, beyond])
    others = np.hstack([offered, beyond > 0]) * (1 - usual)
    total = others.sum(axis=1, keepdims=True)
    chances = np.where(total > 0, (1 - share) * usual + share * others / total.clip(min=1e-300), usual)
    return ActionChances(own.rows, np.pad(own.actions, ((0, 0), (0, 1)), constant_values=NO_ACTION), chances)
