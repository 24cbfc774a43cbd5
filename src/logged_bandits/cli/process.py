"""Settings of the whole process. Only the command makes them: the library leaves its host's as they are."""

import ctypes
import logging
import os
import platform
import signal
from contextlib import suppress
from pathlib import Path

_M_TRIM_THRESHOLD = -1  # From malloc.h.
_M_MMAP_THRESHOLD = -3


def set_up_process() -> None:
    _stop_as_at_ctrl_c()
    logging.disable(logging.ERROR)  # Dask logs a traceback for a failure that we report in one line.
    _reuse_freed_memory()
    _keep_compiled_programs()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or JAX takes 75% of a GPU's memory at its start.


def _stop_as_at_ctrl_c() -> None:
    """So that `kill`, or a terminal that closes, also removes unfinished files."""
    signals = [one for one in signal.Signals if one.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]

    def stop(*_: object) -> None:
        # A closing terminal sends several, and the second would cut the cleaning up short.
        for one in signals:
            signal.signal(one, signal.SIG_IGN)
        raise KeyboardInterrupt

    for one in signals:
        if signal.getsignal(one) is not signal.SIG_IGN:  # As under `nohup`.
            signal.signal(one, stop)


def _reuse_freed_memory() -> None:
    """Or glibc maps and faults in each temporary array afresh, until it has adapted to these same values itself."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**26)


def _keep_compiled_programs() -> None:
    """Through the environment, which JAX reads if a method imports it."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    with suppress(RuntimeError, OSError):  # A user without a home to write in gets no cache.
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "logged-bandits" / "jax"
        cache.mkdir(parents=True, exist_ok=True)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(cache)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
