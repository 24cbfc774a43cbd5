"""Per-case intervals, where a small subgroup's effect is unlike the others'."""

import numpy as np
import pytest

from benchmarks.effects import harmed_subgroup


@pytest.mark.slow
def test_a_harmed_subgroup_is_covered_as_the_rest_are():
    harmed, rest, width = np.mean([harmed_subgroup("Above two thresholds", 3000, seed) for seed in range(3)], axis=0)
    assert harmed > 0.85
    assert rest > 0.95
    assert width < 1.2  # The two effects are 1.5 apart.
