"""Independent tasks on a pool of threads.

Each task runs its numerical libraries on one thread, so sums keep their order and an answer does
not depend on the number of threads. NumPy and LightGBM release the interpreter lock.
"""

import itertools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which can be limited only once it is loaded.
from threadpoolctl import ThreadpoolController

from logged_bandits.base.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_BLAS = ThreadpoolController()  # Made once, since finding the libraries takes longer than a small job.
# A pool's threads see the default, so work nested in a task stays on that task's thread.
_threads: ContextVar[int] = ContextVar("threads", default=1)
# Set in a pool's threads. Once its results are no longer wanted, their tasks stop at the next nested item.
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """Let `parallel_map` use `count` threads, or one per core."""
    if count is not None and count < 1:
        raise InputError(f"--threads must be at least 1, not {count}.")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    token = _threads.set(count or cores or 1)
    try:
        with _BLAS.limit(limits=1, user_api="blas"):
            yield
    finally:
        _threads.reset(token)


def parallel_map(task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[task(item) for item in items]`"""
    return list(lazy_map(task, items, ahead=sys.maxsize))


def lazy_map(task: Callable[[Item], Result], items: Iterable[Item], *, ahead: int = 2) -> Iterator[Result]:
    """`map(task, items)`, which works on at most `ahead` items per thread before their results are taken."""
    threads = _threads.get()
    rest = iter(items)
    first = list(itertools.islice(rest, min(threads, 2)))
    if len(first) < 2:  # On the caller's thread, so that work nested in a lone task can use the pool.
        for item in itertools.chain(first, rest):
            if (abandoned := _abandoned.get()) and abandoned.is_set():
                raise CancelledError
            yield task(item)
        return
    abandoned = threading.Event()
    pool = ThreadPoolExecutor(threads, initializer=_abandoned.set, initargs=(abandoned,))
    try:
        pending = deque(pool.submit(task, item) for item in first)
        first.clear()
        for item in rest:
            pending.append(pool.submit(task, item))
            if len(pending) >= ahead * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)
