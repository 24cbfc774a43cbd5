"""Adding up the summaries of batches."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

Summary = TypeVar("Summary")


def merged(first: Any, second: Any) -> Any:
    """`first + second`, through tuples and dicts. None stands for nothing."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, dict):
        return {key: merged(first.get(key), second.get(key)) for key in {**first, **second}}
    if isinstance(first, tuple):
        return getattr(first, "_make", tuple)(merged(*pair) for pair in zip(first, second, strict=True))
    return first + second


def total(summaries: Iterable[Summary]) -> Summary:
    """Merge in order, in a balanced tree, so that a summary that grows is copied only log(n) times. None if empty."""
    stack: list[Any] = []
    for count, summary in enumerate(summaries, 1):
        stack.append(summary)
        for _ in range((count & -count).bit_length() - 1):
            stack[-2:] = [merged(*stack[-2:])]
    result: Any = None
    while stack:
        result = merged(stack.pop(), result)
    return result


def sorted_union(*ids: np.ndarray) -> np.ndarray:
    """The distinct values, in order. A stable sort merges sorted runs in linear time, where `np.union1d` hashes."""
    joined = np.sort(np.concatenate(ids), kind="stable" if len(ids) > 1 else None)
    return joined[np.r_[True, joined[1:] != joined[:-1]][: len(joined)]]
