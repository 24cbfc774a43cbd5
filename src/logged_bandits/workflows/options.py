"""Checks of the options that several questions share."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar, get_args

import numpy as np

from logged_bandits.base.effort import Effort
from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import quoted
from logged_bandits.evaluation.sensitivity import USUAL_GAMMAS
from logged_bandits.methods.method import Method
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.options.values import check_seed
from logged_bandits.parallel.cluster import using_scheduler
from logged_bandits.parallel.progress import showing_progress
from logged_bandits.parallel.threads import using_threads
from logged_bandits.sequences.log import SequenceLog
from logged_bandits.sources.streaming import AnyLog, some_rows_of

M = TypeVar("M", bound=Method)
Names = Sequence[str] | str | None
Gammas = float | Sequence[float] | None

_LARGEST_GAMMA = 1e15  # Beyond it, the level of the bounds' quantile, gamma / (1 + gamma), rounds to 1.


def check_choice(option: str, given: object, known: Collection[str]) -> None:
    if not isinstance(given, str) or given not in known:
        raise InputError(f"{option} {given!r} is not known. Choose from {quoted(known, 20)}.")


def configured(method: str | M, known: Mapping[str, type[M]], **options: Any) -> M:
    """A copy of the method, with the options that were given."""
    if not isinstance(method, tuple(known.values())):
        check_choice("--method", method, known)
    learner = known[method]() if isinstance(method, str) else method
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() - learner.get_params().keys():
        takers = ", ".join(other for other, kind in known.items() if name in kind().get_params())
        raise InputError(f"--{name.replace('_', '-')} applies only to --method {takers}. Choose one, or leave it out.")
    learner = replace(learner, **given)
    learner.check()
    return learner


def checked_models(models: NuisanceModels) -> NuisanceModels:
    check_choice("--effort", models.effort, get_args(Effort))
    check_seed(models.seed)
    return models


@contextmanager
def running(threads: int | None, scheduler: Any, quiet: bool) -> Iterator[None]:
    with using_threads(threads), using_scheduler(scheduler), showing_progress(not quiet):
        yield


def other_outcome_names(
    log: AnyLog, also: Names, at_most: Mapping[str, Any] | None = None, at_least: Mapping[str, Any] | None = None
) -> dict[str, str]:
    """The names of the other outcomes, each with the option that named it."""
    names = dict.fromkeys(some_rows_of(log).split_names(also or ()), "--also")
    names |= dict.fromkeys(at_most or (), "--at-most") | dict.fromkeys(at_least or (), "--at-least")
    if taken := names.keys() & log.roles.outcome_kind.derived_names:
        raise InputError(
            f"With --event, the result has an outcome of its own named {quoted(taken)}. Rename the column."
        )
    return names


def check_holdout(share: float) -> None:
    if not 0 < share < 1:
        raise InputError(f"--holdout {share:g} is not a share. Give a number between 0 and 1, such as 0.3.")


def gammas_for(log: AnyLog | SequenceLog, given: Gammas) -> list[float]:
    """The strengths to give bounds at; none for a trial."""
    extra = [] if given is None else np.atleast_1d(given).astype(float).tolist()
    if not all(1 <= gamma <= _LARGEST_GAMMA for gamma in extra):
        raise InputError(f"--gamma {given} cannot be used. Give an odds ratio from 1 to {_LARGEST_GAMMA:g}.")
    return [] if log.roles.randomised else [*USUAL_GAMMAS, *extra]
