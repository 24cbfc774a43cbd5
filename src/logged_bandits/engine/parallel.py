"""Independent tasks on a pool of threads.

Each task runs its numerical libraries on one thread, so sums keep their order and an answer does
not depend on the number of threads. NumPy and LightGBM release the interpreter lock.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which can be limited only once it is loaded.
from threadpoolctl import ThreadpoolController

from logged_bandits.core.errors import InputError
from logged_bandits.engine.progress import stage

Item = TypeVar("Item")
Result = TypeVar("Result")

_BLAS = ThreadpoolController()  # Made once, since finding the libraries takes longer than a small job.
# A pool's threads see the default, so work nested in a task stays on that task's thread.
_threads: ContextVar[int] = ContextVar("threads", default=1)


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


def parallel_map(task: Callable[[Item], Result], items: Iterable[Item], *, label: str | None = None) -> list[Result]:
    """`[task(item) for item in items]`, with a progress bar if it has a label."""
    pending = list(items)
    threads = min(_threads.get(), len(pending))
    with stage(label, len(pending)) as advance:

        def run(item: Item) -> Result:
            result = task(item)
            advance()
            return result

        if threads <= 1:
            return [run(item) for item in pending]
        pool = ThreadPoolExecutor(threads)
        try:
            return list(pool.map(run, pending))
        finally:
            pool.shutdown(cancel_futures=True)
