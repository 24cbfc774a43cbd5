"""The networks on a GPU beside the CPU: their times, and how far their answers differ. It needs JAX with CUDA."""

import argparse
import os
import time

import numpy as np

import logged_bandits as lb
from benchmarks import catalogue_honesty
from benchmarks.running import in_processes, print_table
from benchmarks.simulations import World
from logged_bandits.effects.registry import EFFECT_LEARNERS
from logged_bandits.learners.registry import LEARNERS

METHODS = ("network", "poem", "deep-treat", "dacpol", "cfr", "dacpol, catalogue")
_WORLD = World("curved", actions=5, features=20)


def answers(name: str, rows: int, seed: int) -> np.ndarray:
    """For new cases: a policy's decisions, or the effects."""
    method, _, of_catalogue = name.partition(", ")
    if of_catalogue:
        design = catalogue_honesty.Design(rows)
        log = catalogue_honesty.read(design, catalogue_honesty.draw(design, 1, 1)[0])
        return LEARNERS[method](seed=seed).fit(log).predict(catalogue_honesty.draw(design, 0, 1)[0]).astype(str)
    log, cases = lb.read_log(_WORLD.draw(rows, 1)[0], action="action", outcome="outcome"), _WORLD.draw(5000, 0)[0]
    if method in LEARNERS:
        return LEARNERS[method](seed=seed).fit(log).predict(cases).astype(str)
    return EFFECT_LEARNERS[method](seed=seed).fit(log).model_.effect(cases)


def timed(platform: str, name: str, rows: int, seeds: list[int]) -> list[tuple[float, np.ndarray]]:
    """In a process of its own, since JAX picks its device once. The first fit pays for compiling."""
    os.environ["JAX_PLATFORMS"] = platform
    found = []
    for seed in seeds:
        start, answer = time.perf_counter(), answers(name, rows, seed)
        found.append((time.perf_counter() - start, answer))
    return found


def difference(first: np.ndarray, second: np.ndarray) -> str:
    """The share of the decisions that differ, or the spread of the effects' differences over their own."""
    return f"{np.std(first - second) / np.std(first) if first.dtype.kind == 'f' else np.mean(first != second):.4f}"


def row(name: str, rows: int) -> list[object]:
    runs = ("cpu", [1, 0]), ("cuda", [0, 0]), ("cuda", [0])
    (reseeded, cpu), (_, gpu), (again,) = (in_processes(timed, [(one, name, rows, seeds)], 1)[0] for one, seeds in runs)
    pairs = (cpu, gpu), (cpu, reseeded), (gpu, again)
    return [name, rows, f"{cpu[0]:.1f}", f"{gpu[0]:.1f}", *(difference(one[1], other[1]) for one, other in pairs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--rows", type=int, default=10_000)
    options = parser.parse_args()
    header = ["Method", "Rows", "CPU seconds", "GPU seconds", "CPU against GPU", "Two seeds", "Two runs on the GPU"]
    print_table(header, (row(name, options.rows) for name in options.methods))


if __name__ == "__main__":
    main()
