"""Checks of the search's settings. They need no numba, so they can come before any fitting."""

from logged_bandits.base.errors import InputError

USUAL_TIME_LIMIT = 30


def check_shape(depth: int, min_leaf: int | None, time_limit: float) -> None:
    if depth not in (0, 1, 2, 3):
        raise InputError(f"--depth {depth} cannot be searched. Give 0, 1, 2 or 3.")
    if not ((min_leaf is None or 1 <= min_leaf < float("inf")) and time_limit > 0):
        raise InputError("--min-leaf must be at least 1, and --time-limit above 0.")
    if depth < 3 and time_limit != USUAL_TIME_LIMIT:
        raise InputError("--time-limit would have no effect: only --depth 3 is searched against time. Leave it out.")
