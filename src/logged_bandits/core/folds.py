"""Reproducible splits. A row's side depends on the seed and its group, never on its features or outcome."""

import zlib

import numpy as np

from logged_bandits.core.sample import Sample


def scramble(values: np.ndarray) -> np.ndarray:
    """Hash 64-bit integers, by the SplitMix64 finaliser."""
    z = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def some_rows(count: int, most: int) -> np.ndarray:
    """Up to `most` of the positions below `count`, in hashed order."""
    hashes = scramble(np.arange(count))
    rows = np.argpartition(hashes, most)[:most] if most < count else np.arange(count)
    return rows[np.argsort(hashes[rows])]


def draws(ids: np.ndarray, *, seed: int, purpose: str) -> np.ndarray:
    """A uniform number in [0, 1) for each ID. It needs no other row, so a batch gets the same as the whole log."""
    return (_hashed(ids, seed, purpose) >> np.uint64(11)) / 2.0**53


def is_sampled(position: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A mask of the rows of a streamed log that are held in memory."""
    return draws(position, seed=seed, purpose="sample") < share


def _hashed(ids: np.ndarray, seed: int, purpose: str) -> np.ndarray:
    return scramble(ids.astype(np.uint64) ^ scramble(np.array([zlib.crc32(f"{purpose} {seed}".encode())])))


def _turns(sample: Sample, seed: int, purpose: str) -> np.ndarray:
    """Number the groups action by action, in hashed order, so that dealing them out in turn stratifies."""
    groups, first_row, group_of_row = np.unique(sample.group, return_index=True, return_inverse=True)
    # Actions go by first appearance, so that renaming them moves no row.
    _, first_seen, action_of_row = np.unique(sample.action, return_index=True, return_inverse=True)
    order = np.lexsort((_hashed(groups, seed, purpose), first_seen[action_of_row[first_row]]))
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
