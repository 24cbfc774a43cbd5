"""What `--against` names."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import quoted
from logged_bandits.doses.shift import Shift
from logged_bandits.evaluation.baseline import Baseline
from logged_bandits.evaluation.policy_kinds import Always, PolicyColumn, PolicyPrefix, PolicyProbability
from logged_bandits.evaluation.targets import unwrapped
from logged_bandits.policies.policy import Policy
from logged_bandits.sources.streaming import AnyLog, some_rows_of
from logged_bandits.tables.labels import key_of, position_of
from logged_bandits.workflows.opening import load


def baseline_of(given: Any, log: AnyLog) -> Baseline:
    policy = unwrapped(given)
    if isinstance(policy, Always):
        return Baseline(str(policy.label), "action", policy)
    if isinstance(policy, PolicyColumn):
        return Baseline(policy.column, "column", policy)
    if isinstance(policy, PolicyProbability):
        raise InputError("A black-box policy cannot be a baseline. Evaluate both policies against current practice.")
    if isinstance(policy, Shift):
        raise InputError("A shift cannot be a baseline. Evaluate both policies against current practice.")
    if isinstance(policy, PolicyPrefix):
        return Baseline(f"{policy.prefix}*", "column", policy)
    if isinstance(policy, Policy):
        return Baseline("the given model", "model", policy)
    if isinstance(policy, os.PathLike):
        return Baseline(os.fspath(policy), "model", load(policy))
    if callable(policy) or np.ndim(policy):
        return Baseline("the given policy", "other", policy)
    return _named(str(policy), log)


def _named(name: str, log: AnyLog) -> Baseline:
    table = some_rows_of(log)
    column = table.find(name)
    is_model = name.lower().endswith(".zip") or os.path.exists(Path(os.path.expanduser(name), "model.zip"))  # noqa: PTH110, PTH111
    if log.roles.space.reads_amounts and (column is not None or not is_model):
        return (
            Baseline(name, "action", Always(name))
            if column is None
            else Baseline(column, "column", PolicyColumn(column))
        )
    action = position_of(name, log.actions)
    known = set(map(key_of, log.actions))
    recommends = column is not None and not known.isdisjoint(map(key_of, table.labels(column).names))
    if action is not None and recommends and column != log.roles.action:
        raise InputError(
            f"--against {name!r} could mean the action or the column of that name. Rename the column or, in "
            "Python, give Always(label) or PolicyColumn(column)."
        )
    if action is not None:
        return Baseline(log.actions[action], "action", Always(log.actions[action]))
    if column is not None and not recommends and table.labels(column).names:
        raise InputError(
            f"--against {column!r} holds {quoted(table.labels(column).names, 3)}, and none of the actions "
            f"{quoted(log.actions)}. Name a column with an action for each row."
        )
    if column is not None:
        return Baseline(column, "column", PolicyColumn(column))
    if is_model:
        return Baseline(name, "model", load(name))
    raise InputError(
        f"--against {name!r} is no action, column or model.zip. The actions are {quoted(log.actions)}, and the "
        f"columns {quoted(table.names, 20)}."
    )
