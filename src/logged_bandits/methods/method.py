"""The settings that policy learners and effect learners share, in the style of scikit-learn, and how they can fail."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from logged_bandits.base.effort import Effort
from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import quoted
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.screens import with_groups_adjusted
from logged_bandits.options.refusals import check_combination
from logged_bandits.options.values import check_numbers, check_seed
from logged_bandits.sources.source import LogSource, in_memory
from logged_bandits.sources.streaming import ReadLog, checked_log

Strengths = float | Sequence[float] | None


@dataclass(kw_only=True)
class Method:
    name: ClassVar[str]
    command: ClassVar[str]  # The one that takes it as its --method.

    effort: Effort = "normal"
    seed: int = 0
    outcome_model: Any = None
    propensity_model: Any = None
    threads: int | None = None

    @property
    def models(self) -> NuisanceModels:
        return NuisanceModels(self.effort, self.seed, self.outcome_model, self.propensity_model)

    @property
    def options(self) -> dict[str, Any]:
        """The settings that the table of refusals may name, by the keywords of `learn_policy`."""
        given = {"outcome_model": self.outcome_model, "propensity_model": self.propensity_model}
        given |= {"method": None if self.name == "auto" else self.name, "reference": getattr(self, "reference", None)}
        return {name: value for name, value in given.items() if value is not None}

    def check(self) -> None:
        """Refuse settings that cannot be used, or would have no effect, before any fitting."""
        check_numbers(self.get_params())
        check_seed(self.seed)

    def _prepared(self, log: ReadLog) -> Log:
        """For `fit`: in memory, and with its groups adjusted for."""
        self.check()
        log = checked_log(log)
        check_combination(f"fit {self.command}", log.roles.options | self.options)
        held = in_memory(log, self.seed)
        return with_groups_adjusted(LogSource(held, held), self.seed).log

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self) if item.init}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise InputError(f"{type(self).__name__} has no {quoted(unknown)}. It has {quoted(self.get_params(), 20)}.")
        vars(self).update(params)
        return self


class DivergedError(InputError):
    """No run of a method stayed finite."""


def strength_grid(given: Strengths, default: Sequence[float]) -> np.ndarray:
    grid = np.atleast_1d(np.asarray(default if given is None else given, float))
    if not grid.size or not np.all((grid >= 0) & np.isfinite(grid)):
        raise InputError(f"--strength {given} cannot be used. Give a number that is 0 or more.")
    return grid


def divergence_notices(diverged: np.ndarray, method: str) -> list[Notice]:
    if diverged.all():
        raise DivergedError(f"Every run of {method} diverged. Try a lower --strength, or another --method.")
    message = f"{diverged.sum()} of {diverged.size} runs of {method} diverged, and were left out."
    return [Notice("run_diverged", message)] if diverged.any() else []
