"""Checks of the options that several questions share."""

from collections.abc import Collection
from typing import Any, get_args

from logged_bandits.core.errors import InputError, quoted
from logged_bandits.core.log import Log
from logged_bandits.core.sample import Effort
from logged_bandits.models.cross_fitting import Models


def check_choice(option: str, given: object, known: Collection[str]) -> None:
    if given not in known:
        raise InputError(f"{option} {given!r} is not known. Choose from {quoted(known, 20)}.")


def checked_models(log: Log, effort: Effort, seed: int, outcome_model: Any, propensity_model: Any) -> Models:
    if not isinstance(log, Log):
        raise InputError(f"Expected a Log, not a {type(log).__name__}. Make one with read_log or Log.from_arrays.")
    check_choice("--effort", effort, get_args(Effort))
    if not 0 <= seed < 2**31:
        raise InputError(f"--seed {seed} is out of range. Give a whole number from 0 to {2**31 - 1}.")
    if propensity_model is not None and log.propensity is not None:
        raise InputError("The log has recorded propensities, so propensity_model would not be used. Leave one out.")
    return Models(effort, seed, outcome_model, propensity_model)
