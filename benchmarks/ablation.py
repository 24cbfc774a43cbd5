"""What each member of the outcome model earns: the change, with its standard error, when the stack goes without it."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks import tasks
from benchmarks.peers import read
from benchmarks.running import in_processes, print_table
from benchmarks.table_logs import table_tasks
from logged_bandits.parallel.threads import using_threads
from logged_bandits.regression import outcome
from logged_bandits.regression.links import link_for
from logged_bandits.regression.stacking import stack

FIRST = ("Trees", "Graph kernel", "Lines", "Curves", "Narrow kernel")
LAST = ("Smooth kernel", "Kernel of contrasts")


def changes(draw: Callable[[], tasks.Draw]) -> dict[str, float]:
    """In the share of the attainable gain. The later members keep the residuals that the whole stack left them."""
    log = read(drawn := draw())
    sample, (x, _) = log.for_models(log.deciding), log.policy_encoder.transform(log.encoder.table_of(drawn.test))
    with using_threads(1), patch.object(outcome, "stack", wraps=stack) as stacking:
        outcome.fit_outcome(sample)
        rows, members, propensity = stacking.call_args.args
        names = [*FIRST, *["Lines under a link"] * bool(link_for(rows))]
        names += ["Trees on what the curves leave"] * (len(members) - len(names) - len(LAST)) + list(LAST)

        def score(kept: list[Any]) -> float:
            chosen = stack(rows, kept, propensity).blend.predict(x).argmax(axis=1)
            return drawn.share_of_gain(np.array(log.actions)[chosen])

        whole = score(members)
        return {name: score(members[:at] + members[at + 1 :]) - whole for at, name in enumerate(names)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, required=True)
    parser.add_argument("--wide", type=Path, required=True)
    parser.add_argument("--tables", type=Path, required=True, help="as in benchmarks.peers")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    groups = {
        "The suite": tasks.suite_tasks(options.suite),
        "Small logs": tasks.small_tasks(options.suite),
        "The wide suite": tasks.wide_tasks(options.wide),
        "New tables": table_tasks(options.tables, range(100, 102)),
    }
    columns = {}
    for name, group in groups.items():
        draws = [(draw,) for task in group.values() for draw in task.draws]
        found = pd.DataFrame(in_processes(changes, draws, options.workers)).fillna(0)
        columns[name] = {member: f"{one.mean():+.3f} ± {one.sem():.3f}" for member, one in found.items()}
    print_table(["Without", *groups], pd.DataFrame(columns).fillna("").itertuples())


if __name__ == "__main__":
    main()
