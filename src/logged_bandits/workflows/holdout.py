"""Setting rows aside for the final test."""

import numpy as np

from logged_bandits.core.errors import InputError, Notice
from logged_bandits.core.folds import set_aside
from logged_bandits.core.log import Log

_FEWEST_TRAINING_UNITS, _FEWEST_TEST_UNITS = 8, 3


def hold_out(log: Log, share: float, seed: int) -> tuple[np.ndarray, list[Notice]]:
    """A mask of the test rows: drawn by cluster, or the latest if the log has a time."""
    if not 0 < share < 1:
        raise InputError(f"--holdout {share:g} is not a share. Give a number between 0 and 1, such as 0.3.")
    group, notices = log.sample.group, []
    if log.time is None:
        held_out = set_aside(log.sample, share, seed=seed, purpose="holdout")
    else:
        # A cluster stays whole, and goes by its first row, so that no test row is older than the cut.
        start = np.full(group.max() + 1, np.inf)
        np.minimum.at(start, group, log.time)
        moments, counts = np.unique(start, return_counts=True)
        if len(moments) < 2:
            raise InputError(
                f"All rows or clusters start at one {log.roles.time!r}, so none is latest. Leave out --time."
            )
        later = 1 - np.cumsum(counts)[:-1] / counts.sum()
        held_out = start[group] > moments[np.abs(later - share).argmin()]
        if overrun := int(np.sum(log.time[~held_out] >= log.time[held_out].min())):
            message = f"To keep clusters whole, {overrun:,} training rows are no older than the first held-out row."
            notices.append(Notice("clusters_span_cut", message))
    training, test = (len(np.unique(group[rows])) for rows in (~held_out, held_out))
    if training < _FEWEST_TRAINING_UNITS or test < _FEWEST_TEST_UNITS:
        raise InputError(
            f"Too few {'clusters' if log.roles.cluster else 'rows'}: {training} to learn from and {test} to test on, "
            f"where at least {_FEWEST_TRAINING_UNITS} and {_FEWEST_TEST_UNITS} are needed. Give a larger log, or "
            "change --holdout."
        )
    return held_out, notices
