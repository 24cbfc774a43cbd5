"""Hashes of integers, for random choices that need no other row and no generator's state."""

import zlib

import numpy as np

from logged_bandits.base.chunks import row_chunks


def scramble(values: np.ndarray) -> np.ndarray:
    """Hash 64-bit integers, by the SplitMix64 finaliser."""
    z = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def one_way(hashes: np.ndarray) -> np.ndarray:
    """A hash that, unlike `scramble`, cannot be inverted: the input is added to the output (Davies and Meyer)."""
    return scramble(scramble(hashes)) + hashes


def some_rows(count: int, most: int) -> np.ndarray:
    """Up to `most` of the positions below `count`, in hashed order."""
    hashes = scramble(np.arange(count))
    rows = np.argpartition(hashes, most)[:most] if most < count else np.arange(count)
    return rows[np.argsort(hashes[rows])]


def draws(ids: np.ndarray, *, seed: int, purpose: str) -> np.ndarray:
    """A uniform number in [0, 1) for each ID. An ID gets the same number in a batch as in the whole log."""
    return (keyed_hashes(ids, seed, purpose) >> np.uint64(11)) / 2.0**53


def keyed_hashes(ids: np.ndarray, seed: int, purpose: str) -> np.ndarray:
    return scramble(ids.astype(np.uint64) ^ scramble(np.array([zlib.crc32(f"{purpose} {seed}".encode())])))


def row_keys(x: np.ndarray) -> np.ndarray:
    """(n,) integers that are equal where the rows of a matrix are."""
    bits = (np.nan_to_num(x, nan=-np.pi) + 0.0).view(np.uint64)
    bits ^= bits >> np.uint64(32)  # Round numbers differ only in their high bits.
    return scramble(bits @ (scramble(np.arange(x.shape[1])) | np.uint64(1))).view(np.int64)


def hash_texts(content: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Of each text `content[bounds[i] : bounds[i + 1]]`: the sum of a hash of each byte with its position."""
    hashes = np.empty(len(bounds) - 1, np.uint64)
    for rows in row_chunks(len(hashes)):
        ends = bounds[rows.start : rows.stop + 1]
        positions = np.arange(ends[0], ends[-1]) - np.repeat(ends[:-1], np.diff(ends))
        running = np.cumsum(scramble(positions * 256 + content[ends[0] : ends[-1]]))
        hashes[rows] = np.diff(np.concatenate([np.zeros(1, np.uint64), running])[ends - ends[0]])
    return hashes
