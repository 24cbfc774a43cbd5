"""What an evaluated policy did on a log, and what about that deserves a warning."""

from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.errors import Notice, by_kind
from logged_bandits.base.moments import Moments
from logged_bandits.base.wording import quoted
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.targets import AppliedPolicy
from logged_bandits.logs.log import Log
from logged_bandits.policies.sketch import Matches
from logged_bandits.tables.labels import count_each


class PolicyCounts(NamedTuple):
    """Those of several batches merge."""

    weight: np.ndarray  # (k,) the sampling weight that goes to each action.
    never_logged: dict[str, None]
    matches: dict[str, Matches]
    notices: dict[object, Notice]

    @classmethod
    def of(cls, target: AppliedPolicy, log: Log) -> Self:
        chosen = target.actions
        weight = log.sample.weight
        k = len(log.actions)
        if isinstance(chosen, int):
            totals = (weight.sum() if log.roles.weight else log.cases) * (np.arange(k) == chosen)
        elif chosen.ndim == 1:
            totals = np.bincount(chosen, weight, k) if log.roles.weight else count_each(chosen, k)
        else:
            totals = np.ascontiguousarray(weight) @ chosen
        return cls(totals, dict.fromkeys(target.never_logged), target.matches, by_kind(target.notices))

    def shares(self, log: Log) -> dict[str, float]:
        """Of the whole log, once these are its counts."""
        return dict(zip(log.actions, (self.weight / log.census.cases).tolist(), strict=True))


def saw_these_rows(target: AppliedPolicy, counts: PolicyCounts) -> bool:
    return target.training_rows is not None and target.training_rows.recognises(counts.matches)


def policy_notices(subject: str, target: AppliedPolicy, counts: PolicyCounts, modelled: ModelledLog) -> list[Notice]:
    """`subject` names the policy at the start of a sentence."""
    notices = list(counts.notices.values())
    log = modelled.log
    if counts.never_logged:
        message = f"{subject} takes {quoted(counts.never_logged)}, but the log has only {quoted(log.actions)}."
        notices.append(Notice("action_never_logged", message))
    if log.scope != "part" and set(target.held_in) - set(log.features) and _predicts_action(target, modelled):
        message = (
            f"{subject} predicts the logged action beyond the features. It may rest on something that also "
            "shaped the outcome, which would bias its value. If it was known before the action, add its columns to "
            "--features."
        )
        notices.append(Notice("policy_predicts_action", message))
    return notices


def _predicts_action(target: AppliedPolicy, modelled: ModelledLog) -> bool:
    """A score test: do the policy's choices go with the part of the logged actions that the features leave open?"""
    log = modelled.log
    logging = modelled.nuisances.logging
    centred = target.probabilities - target.probabilities.mean(axis=0)
    logged = centred[log.sample.logged]
    expected = log.all_propensities if logging.estimated is None else logging.estimated
    terms = (
        logged / logging.propensity - centred.sum(axis=1)
        if expected is None
        else logged - (centred * expected).sum(axis=1)
    )
    moments = Moments.of({"agreement": terms}, log.sample.group)
    return abs(moments.means[0]) > 4 * moments.std_error(moments.mean("agreement")) + 1e-9
