"""Adding up the summaries of batches."""

from collections.abc import Iterable
from typing import Any, TypeVar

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
