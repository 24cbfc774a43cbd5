"""A quick version of the honesty benchmark: confounded logs, estimated propensities."""

import numpy as np
import pytest

from benchmarks.honesty import trial


@pytest.mark.parametrize(("question", "low", "high"), [("evaluate", 0.87, 1), ("learn", 0.85, 1), ("null", 0, 0.1)])
def test_intervals_cover_and_false_gains_are_rare(question, low, high):
    # Over 60 runs, a true 95% falls under 85%, and a true 2.5% passes 10%, with probability 0.001 each.
    # Unadjusted averages cover about a third of the time on these logs, and claim a gain nearly always.
    rates = [rate for seed in range(60) for rate in trial(question, seed, rows=1000, effort="quick").values()]
    assert low <= np.mean(rates) <= high
