"""Learning where the features take a limited number of states, and the past adds nothing to them.

Every visit to a state then informs its value, at whatever step, and an action is judged by the states that it leads
to. That removes the noise of all the later steps, which no regression on returns can.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from logged_bandits.base.disclosure import shared_by_many
from logged_bandits.base.hashing import some_rows
from logged_bandits.screening.chance import BEYOND_DOUBT, MOST_ROWS, critical_z
from logged_bandits.screening.regression import Regression
from logged_bandits.sequences.history import History
from logged_bandits.sequences.repeating import FEWEST_VISITS, RepeatingStates
from logged_bandits.sequences.scorers import StateTable, ranked_last
from logged_bandits.sequences.steps import Steps
from logged_bandits.sequences.terms import VALUE, Expected, Recursion, Regime
from logged_bandits.sequences.weights import Weights


class LearnedTable(NamedTuple):
    scorer: StateTable
    under_practice: StateTable  # Expected returns, as is the next.
    under_regime: StateTable


def learn_by_state(steps: Steps, weights: Weights, history: History, sign: int) -> LearnedTable | None:
    """By dynamic programming on the counts of moves. None where states do not describe the log."""
    if not history.is_long or not history.varying or steps.adjusting.shape[1] or steps.payoffs.ahead.any():
        return None
    found = RepeatingStates.of(steps.x[:, : history.step_column], steps.unit)
    if found is None or _past_matters(steps, weights, history, found.state):
        return None
    keys, state = found
    moves = _Moves(steps, weights, state, len(keys) + 1)
    shares = moves.visits / moves.visits.sum(axis=1, keepdims=True).clip(min=1e-9)
    is_known = moves.is_known.copy()
    is_known[-1] = False  # The rare states are unlike each other.
    # Where no action is known well enough, the commonest will do.
    is_known[~is_known.any(axis=1)] = ((shares == shares.max(axis=1, keepdims=True)) & (shares > 0))[
        ~is_known.any(axis=1)
    ]

    def best(returns: np.ndarray) -> np.ndarray:
        return np.eye(steps.n_actions)[ranked_last(sign * returns, ~is_known).argmax(axis=1)]

    of_practice, of_regime = (moves.returns(history.steps, choose) for choose in (lambda _: shares, best))
    tables = (ranked_last(sign * of_regime, ~is_known), of_practice, of_regime)
    return LearnedTable(*(StateTable(history.step_column, keys, one) for one in tables))


class _Moves:
    """What each state and action earned, and the states that it led to."""

    def __init__(self, steps: Steps, weights: Weights, state: np.ndarray, states: int) -> None:
        payoffs, shape = steps.payoffs, (states, steps.n_actions)
        cell, size = state * steps.n_actions + steps.action, states * steps.n_actions
        weight = weights.seen * weights.stays
        self.visits = np.bincount(cell, weight, size).reshape(shape)
        is_shared = shared_by_many(np.where(weight > 0, cell, -1), steps.unit, size).reshape(shape)
        self.is_known = (self.visits >= FEWEST_VISITS) & is_shared
        self.earned = np.bincount(cell, weight * np.nan_to_num(payoffs.reward + payoffs.final), size).reshape(shape)
        going = np.flatnonzero((weight > 0) & ~payoffs.ends)
        self.leads_to = scipy.sparse.csr_array(
            (steps.discount * weight[going], (cell[going], state[going + 1])), shape=(size, states)
        )

    def returns(self, steps: int, choose: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """(states, k). An action that is not known well enough gets its state's mean, so no cell holds a few cases."""
        values = np.zeros(len(self.visits))
        for _ in range(steps):
            sums = self.earned + (self.leads_to @ values).reshape(self.visits.shape)
            means = sums.sum(axis=1, keepdims=True) / self.visits.sum(axis=1, keepdims=True).clip(min=1e-9)
            returns = np.where(self.is_known, sums / self.visits.clip(min=1e-9), means)
            values = np.sum(choose(returns) * returns, axis=1)
        return returns


def _past_matters(steps: Steps, weights: Weights, history: History, state: np.ndarray) -> bool:
    """Whether the step or the earlier rows go with what a unit goes on to earn, within its present state."""
    recursion = Recursion(steps, weights, Regime.practice(steps), Expected.nothing(steps)).completed()
    rows = some_rows(len(steps), MOST_ROWS)
    past = np.nan_to_num(steps.x[rows, history.step_column :])
    z = Regression(np.zeros((len(rows), 0)), [state[rows]]).z(
        past, recursion.from_row[VALUE, rows, None], steps.unit[rows]
    )
    return bool(z.max() > critical_z(BEYOND_DOUBT))
