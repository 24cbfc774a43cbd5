"""Does a budget or a capacity, learned on half of Hillstrom's e-mail test, hold on the other half?"""

import argparse
from pathlib import Path

import numpy as np

import logged_bandits as lb
from benchmarks.running import print_table

MENS, WOMENS = "Mens E-Mail", "Womens E-Mail"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds hillstrom/")
    table = lb.read_table(parser.parse_args().data / "hillstrom" / "hillstrom.csv.gz")
    roles = {"action": "segment", "outcome": "visit", "ignore": "conversion,spend", "propensity": "1/3"}
    log, new = lb.read_log(table[::2], **roles, randomised=True), table[1::2]
    limits = [
        ("Either e-mail for 0.3 (a budget)", {"cost": {MENS: 1, WOMENS: 1}, "budget": 0.3}, [MENS, WOMENS]),
        ("The men's e-mail for 0.2 (a capacity)", {"capacity": {MENS: 0.2}}, [MENS]),
    ]
    rows = (
        [name, np.isin(lb.learn_policy(log, quiet=True, **given).policy.predict(new), used).mean()]
        for name, given, used in limits
    )
    print_table(["Limit", "Share on new rows"], rows)


if __name__ == "__main__":
    main()
