"""The same tasks on the workers of a Dask cluster."""

import pickle
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from logged_bandits.base.errors import InputError
from logged_bandits.parallel.progress import stage
from logged_bandits.parallel.threads import Item, Result, lazy_map, using_threads

CONNECT_SECONDS = 4
WORKERLESS_SECONDS = 30
_TASKS_AHEAD_PER_THREAD = 3

_client: ContextVar[Any] = ContextVar("client", default=None)


@contextmanager
def using_scheduler(scheduler: Any) -> Iterator[None]:
    """Let `distributed_map` use a scheduler's address or a Dask client, if one is given."""
    if scheduler is None:
        yield
        return
    with _connected(scheduler) as client:
        token = _client.set(client)
        try:
            _check_workers(client)
            yield
        finally:
            _client.reset(token)


def distributed_map(
    task: Callable[[Item], Result], items: Iterable[Item], *, label: str | None = None
) -> Iterator[Result]:
    """`map(task, items)` on the cluster, or else on threads. Only a few results wait in memory at a time."""
    client = _client.get()
    with stage(label, len(items) if isinstance(items, list | tuple | range) else None) as advance:
        for result in lazy_map(task, items) if client is None else _on_cluster(client, task, items):
            advance()
            yield result


@contextmanager
def _connected(scheduler: Any) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install it with: pip install 'logged-bandits[dask]'") from error
    if isinstance(scheduler, Client):
        yield scheduler
        return
    if not isinstance(scheduler, str) or not scheduler.strip():
        raise InputError(f"--scheduler {scheduler!r} is not an address. Give one such as tcp://host:8786, or a Client.")
    connection: Future[Any] = Future()

    def connect() -> None:
        try:
            connection.set_result(Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False))
        except Exception as error:
            connection.set_exception(error)

    # Dask's own timeout does not cover a port that accepts the connection and then says nothing.
    threading.Thread(target=connect, daemon=True).start()
    try:
        client = connection.result(timeout=CONNECT_SECONDS + 1)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler!r}. Start one with `dask scheduler` and give the address that "
            "it prints, or leave out --scheduler."
        ) from error
    with client:
        yield client


def _check_workers(client: Any) -> None:
    def installed() -> str | None:  # Nested, so that it travels by value to a worker that lacks this package.
        try:
            return version("logged-bandits")
        except PackageNotFoundError:
            return None

    _result(client, client.submit(installed, pure=False))  # Waits for a first worker.
    if set(client.run(installed, on_error="ignore").values()) - {installed()}:
        raise InputError(f"Some Dask workers lack logged-bandits {installed()}. Install that version on each.")


def _on_cluster(client: Any, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    import cloudpickle

    def submit(function: Callable[..., Any], *arguments: Any) -> Any:
        with _talking_to_dask(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return client.submit(function, *arguments, pure=False)

    # As a task rather than as scattered data, so that the scheduler can make it again if its workers die.
    shared = submit(bytes, cloudpickle.dumps(task))
    pending: deque[Any] = deque()
    try:
        _result(client, submit(len, shared))
        with suppress(OSError):  # Copies only help the scheduler to use every worker.
            client.replicate(shared)
        for item in items:
            pending.append(submit(_run, shared, cloudpickle.dumps(item)))
            while len(pending) > _TASKS_AHEAD_PER_THREAD * max(_worker_threads(client), 1):
                yield pickle.loads(_result(client, pending.popleft()))
        while pending:
            yield pickle.loads(_result(client, pending.popleft()))
    finally:
        for future in (shared, *pending):
            future.release()


def _run(task: bytes, item: bytes) -> bytes:
    """Bytes in and out, or Dask would search the arguments for its own keys."""
    import cloudpickle

    with using_threads(1):
        return cloudpickle.dumps(pickle.loads(task)(pickle.loads(item)))


def _result(client: Any, future: Any) -> Any:
    """A task's error is fetched as a value, since its type may be one that Dask's own calls raise too."""
    from distributed import KilledWorker

    last_seen = time.monotonic()
    while True:
        failure = None
        with _talking_to_dask(), suppress(TimeoutError):
            if (failure := future.exception(timeout=1)) is None:
                return future.result(timeout=WORKERLESS_SECONDS)
            failure = failure.with_traceback(future.traceback())
        if isinstance(failure, KilledWorker):
            raise InputError(
                "Dask workers died repeatedly on one task. Give them more memory, or lower --sample-rows."
            ) from failure
        if failure is not None:
            raise failure
        last_seen = time.monotonic() if _worker_threads(client) else last_seen
        if time.monotonic() - last_seen > WORKERLESS_SECONDS:
            raise InputError(
                f"The Dask scheduler has had no worker for {WORKERLESS_SECONDS} s. "
                "Start one with `dask worker ADDRESS`."
            )


def _worker_threads(client: Any) -> int:
    with _talking_to_dask():
        return sum(client.nthreads().values())


@contextmanager
def _talking_to_dask() -> Iterator[None]:
    """Only around Dask's own calls, so that no other failure is taken for a lost connection."""
    try:
        yield
    except (CancelledError, OSError) as error:
        raise InputError(
            f"The connection to the Dask scheduler was lost ({type(error).__name__}). Restart it, and rerun."
        ) from error
