"""What the benchmarks share: worker processes, timing a command, and printing a table."""

import multiprocessing
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

# A process inherits its parent's peak memory, so a small one starts the command.
_LAUNCHER = """
import resource, subprocess, sys, time
cap, start = int(sys.argv[1]), time.perf_counter()
child = subprocess.Popen(sys.argv[2:])
while cap and child.poll() is None:  # Resident memory, as a container counts it. This needs Linux.
    if int(open(f"/proc/{child.pid}/statm").read().split()[1]) * resource.getpagesize() > cap:
        child.kill()
    time.sleep(0.02)
status = child.wait()
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(status)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def in_processes(task: Callable[..., Any], arguments: Iterable[Sequence[Any]], workers: int | None) -> list[Any]:
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(task, *zip(*arguments, strict=True)))


def measure(*command: object, may_refuse: bool = False, memory_cap: int = 0) -> Cost:
    """Wall time and peak memory of a whole command, start-up included. `memory_cap` is in bytes."""
    launcher = [sys.executable, "-S", "-c", _LAUNCHER, str(memory_cap)]
    done = subprocess.run([*launcher, *map(str, command)], capture_output=True, text=True)
    if done.returncode and not (may_refuse and done.returncode == 2):
        raise RuntimeError(f"{command} failed: {done.stderr}")
    seconds, peak = map(float, done.stderr.splitlines()[-1].split())
    return Cost(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), done.stdout)


def measure_cli(*arguments: object, **options: Any) -> Cost:
    return measure(sys.executable, "-m", "logged_bandits", *arguments, **options)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(f'{cell:.3f}' if isinstance(cell, float) else str(cell) for cell in row)} |", flush=True)
    print()
