"""Open Bandit Pipeline's `bandit_feedback`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.tables.columns import as_array
from logged_bandits.tables.labels import MOST_ACTIONS
from logged_bandits.tables.table import Table


def is_bandit_feedback(source: Any) -> bool:
    return isinstance(source, Mapping) and {"n_actions", "action", "reward"} <= source.keys()


def feedback_table(feedback: Mapping[str, Any]) -> tuple[Table, dict[str, Any]]:
    """The table, and its columns' roles. Rows are counted from the arrays, since `n_rounds` can be wrong."""
    action, n_actions = np.asarray(feedback["action"]), int(feedback["n_actions"])
    if action.ndim != 1 or n_actions > MOST_ACTIONS or not np.isin(action, np.arange(n_actions)).all():
        raise InputError(
            f"bandit_feedback needs one action a round, from 0 to n_actions - 1, and {MOST_ACTIONS:,} at most."
        )
    context = np.empty((len(action), 0)) if feedback.get("context") is None else as_array(feedback["context"])
    columns = {f"x{index}": values for index, values in enumerate(context.T)}
    columns |= {
        key: feedback[key] for key in ("position", "action", "reward", "pscore") if feedback.get(key) is not None
    }
    roles = {"action": "action", "outcome": "reward", "known_actions": tuple(map(str, range(n_actions)))}
    return Table.of(columns), roles | ({"propensity": "pscore"} if "pscore" in columns else {})
