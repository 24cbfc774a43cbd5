"""A quick version of the honesty benchmark: confounded logs, estimated propensities."""

import pandas as pd
import pytest

from benchmarks.coverage import rate_and_width, trial

pytestmark = pytest.mark.usefixtures("shared_fits")


@pytest.mark.parametrize(("question", "low", "high"), [("evaluate", 0.85, 1), ("learn", 0.82, 1), ("null", 0, 0.125)])
def test_intervals_cover_without_being_too_wide_and_false_gains_are_rare(question, low, high):
    # Over 40 runs, a true 95% falls under 82%, and a true 2.5% passes 12.5%, with probability under 0.001 each.
    # Unadjusted averages cover about a third of the time on these logs, and claim a gain nearly always.
    rate, width = rate_and_width(pd.DataFrame(trial(question, seed, rows=600, effort="quick") for seed in range(40)))
    assert low <= rate <= high
    # 40 / width^2 is chi-squared, so right intervals pass 1.5 with probability 0.001. Twice too wide ones give 2.
    assert width < 1.5
