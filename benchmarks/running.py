"""What the benchmarks share: worker processes, timing a command, and printing a table."""

import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def in_processes(task: Callable[..., Any], arguments: Iterable[Sequence[Any]], workers: int | None) -> list[Any]:
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(task, *zip(*arguments, strict=True)))


def measure(*command: object) -> Cost:
    """Wall time and peak memory of a whole command, start-up included."""
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output)


def measure_cli(*arguments: object) -> Cost:
    return measure(sys.executable, "-m", "logged_bandits", *arguments)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(f'{cell:.3f}' if isinstance(cell, float) else str(cell) for cell in row)} |", flush=True)
    print()
