"""Time and peak memory of whole commands, on 10,000 rows x 20 features x 5 actions unless they say otherwise."""

import argparse
import re
import sys
import tempfile
import time
from pathlib import Path

import logged_bandits as lb
from benchmarks.running import measure, measure_cli, print_table
from benchmarks.simulations import World
from logged_bandits.diagnostics.check import CheckInputs
from logged_bandits.diagnostics.feature_strengths import yardstick
from logged_bandits.diagnostics.registry import run_checks
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.nuisance.estimates import NuisanceFit
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.parallel.threads import using_threads


def checks_and_page(log: lb.Log, folder: str) -> float:
    """The seconds that the checks, the yardstick and the page add to a run."""
    result = lb.diagnose(log, effort="quick", quiet=True)
    nuisances, _ = NuisanceFit.of(log, NuisanceModels("quick"))
    start = time.perf_counter()
    with using_threads(None):
        run_checks(CheckInputs(log, nuisances, None)), yardstick(log), result.save(folder)
    return time.perf_counter() - start


def timed(arguments: list[object], beside: Path | None) -> list[object]:
    """Beside another version, they are medians of three runs, so that neither pays for JAX's first compilation."""
    if beside is None:
        cost = measure_cli(*arguments)
        return [f"{cost.seconds:.1f}", round(cost.megabytes)]
    other = "env", f"PYTHONPATH={beside}", sys.executable, "-m", "logged_bandits", *arguments
    runs = [(measure(*other), measure_cli(*arguments)) for _ in range(3)]
    theirs, ours = (sorted(side)[1] for side in zip(*runs, strict=True))
    return [f"{ours.seconds:.1f}", round(ours.megabytes), f"{theirs.seconds:.1f}", ours.seconds / theirs.seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="*", default=["auto", *LEARNERS])
    parser.add_argument("--only", default="", help="a pattern that a command's name must hold")
    parser.add_argument(
        "--beside", type=Path, help="the src folder of another version, to be run in turn with this one"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:

        def roles(world: World, rows: int) -> list[object]:
            world.draw(rows, seed=0)[0].to_csv(path := Path(folder) / f"{rows}.csv", index=False)
            return [path, "--action", "action", "--outcome", "outcome", "--out", folder]

        usual = roles(World("curved", actions=5, features=20), 10_000)
        commands = {
            "`--help`": ["--help"],
            **{f"`learn --method {method}`": ["learn", *usual, "--method", method] for method in options.methods},
            "`learn --effort quick`": ["learn", *usual, "--effort", "quick"],
            "`predict`": ["predict", folder, usual[0], "--out", Path(folder) / "decisions.csv"],
            "`effects`, 747 x 25 x 2 (the size of IHDP)": ["effects", *roles(World("curved", 2, 25), 747)],
            "`effects`, 100,000 x 20 x 2": ["effects", *roles(World("curved", 2, 20), 100_000)],
        }
        chosen = {name: arguments for name, arguments in commands.items() if re.search(options.only, name)}
        header = ["Command", "Seconds", "MB", *(["The other's seconds", "Ratio"] if options.beside else [])]
        print_table(header, ([name, *timed(arguments, options.beside)] for name, arguments in chosen.items()))
        added = checks_and_page(lb.read_log(usual[0], action="action", outcome="outcome"), folder)
        print(f"The checks and the page add {added:.2f} s.")


if __name__ == "__main__":
    main()
