"""Time and peak memory of whole commands on 10,000 rows x 20 features x 5 actions."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.running import measure_cli, print_table
from benchmarks.simulations import World
from logged_bandits.cli.parser import METHODS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=METHODS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log.csv"
        World("curved", actions=5, features=20).draw(10_000, seed=0)[0].to_csv(log, index=False)
        roles = [log, "--action", "action", "--outcome", "outcome", "--out", folder]
        commands = {
            "--help": ["--help"],
            "evaluate": ["evaluate", *roles, "--always", "0"],
            "learn --effort quick": ["learn", *roles, "--effort", "quick"],
            **{f"learn --method {method}": ["learn", *roles, "--method", method] for method in options.methods},
            "predict": ["predict", folder, log, "--out", Path(folder) / "decisions.csv"],
        }
        costs = ((name, measure_cli(*arguments)) for name, arguments in commands.items())
        print_table(
            ["Command", "Seconds", "MB"], ([f"`{name}`", f"{c.seconds:.2f}", round(c.megabytes)] for name, c in costs)
        )


if __name__ == "__main__":
    main()
