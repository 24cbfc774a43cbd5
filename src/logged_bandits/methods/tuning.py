"""What the methods that train by gradient share about their settings and their failures."""

from collections.abc import Sequence

import numpy as np

from logged_bandits.base.errors import InputError, Notice

Strengths = float | Sequence[float] | None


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
