"""Kinds of case, such as children, whose doses stop short of the others'. A smooth density blurs such an edge."""

import numpy as np

from logged_bandits.logs.agreement import rows_per_choice
from logged_bandits.logs.census import FEWEST_ROWS_OF_ACTION
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.support import SURPRISE, regions_by
from logged_bandits.policies.dose_policy import DoseLimit
from logged_bandits.policies.regions import covered


def find_dose_limits(sample: Sample) -> tuple[DoseLimit, ...]:
    """Regions that lack the highest or the lowest doses, beyond chance, with the range that they got."""
    doses = sample.doses
    assert doses is not None
    given = doses.given
    choices = 1 / rows_per_choice(sample)
    limits = {}
    # A tree on the bands would spend its depth on what shifts the doses. One on each cut looks for where they stop.
    for cut in np.unique(np.quantile(given, [0.1, 0.3, 0.5, 0.7, 0.9])):
        for conditions in regions_by(sample.x, given > cut, 2 * FEWEST_ROWS_OF_ACTION):
            inside = covered(conditions, sample.x)
            low, high = given[inside].min(), given[inside].max()
            needed = SURPRISE * len({one.column for one in conditions}) / choices[inside].sum()
            stops_below, stops_above = (-np.log(np.mean(within)) > needed for within in (given >= low, given <= high))
            if stops_below or stops_above:
                # As amounts of the grid, which are all that a policy gives, and are no case's own.
                amounts = doses.grid.amounts
                top = max(np.searchsorted(amounts, high, "right") - 1, 0) if stops_above else len(amounts) - 1
                bottom = min(np.searchsorted(amounts, low), top) if stops_below else 0
                limits[conditions] = DoseLimit(conditions, float(amounts[bottom]), float(amounts[top]))
    return tuple(limits.values())
