"""Each row's action as a few numbers, for tests that it goes with something in the unit's other rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logged_bandits.logs.feature import FEW_LEVELS
from logged_bandits.logs.log import Log
from logged_bandits.screening.groups import ActionResiduals


class ActionScores(NamedTuple):
    taken: np.ndarray  # (n, m)
    surprise: np.ndarray  # (n, m) whose mean is 0 for any kind of case:
    is_exact: bool  # exactly, if that follows from recorded propensities.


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
