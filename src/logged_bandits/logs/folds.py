"""Reproducible splits. A row's side depends on the seed and its group, never on its features or outcome."""

import numpy as np

from logged_bandits.base.hashing import draws, keyed_hashes
from logged_bandits.logs.sample import Sample


def is_sampled(position: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A mask of the rows of a streamed log that are held in memory."""
    return draws(position, seed=seed, purpose="sample") < share


def _turns(sample: Sample, seed: int, purpose: str) -> np.ndarray:
    """Number the groups action by action, in hashed order, so that assigning them in rotation stratifies."""
    groups, first_row, group_of_row = np.unique(sample.group, return_index=True, return_inverse=True)
    # Actions go by first appearance, so that renaming them moves no row.
    _, first_seen, action_of_row = np.unique(sample.action, return_index=True, return_inverse=True)
    order = np.lexsort((keyed_hashes(groups, seed, purpose), first_seen[action_of_row[first_row]]))
    return np.argsort(order)[group_of_row]


def assign_folds(sample: Sample, count: int, *, seed: int, purpose: str) -> np.ndarray:
    """Each row's fold in 0..count-1, stratified by action, groups whole. With few groups, some folds are empty.

    Splits made for different purposes are independent of each other.
    """
    return _turns(sample, seed, purpose) % count


def set_aside(sample: Sample, share: float, *, seed: int, purpose: str) -> np.ndarray:
    """A mask of `share` of the groups, stratified by action."""
    turns = _turns(sample, seed, purpose)
    return np.floor((turns + 1) * share) > np.floor(turns * share)
