"""Finding the amounts that each kind of case was given, to which a policy keeps."""

import numpy as np

from logged_bandits.doses.logged import LoggedDoses, logged_doses
from logged_bandits.doses.nuisances import floors
from logged_bandits.doses.rule import DoseLimit, UsualAmounts
from logged_bandits.doses.windows import Windows
from logged_bandits.logs.agreement import rows_per_choice
from logged_bandits.logs.census import FEWEST_ROWS_OF_ACTION
from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.nuisance.support import SURPRISE, find_gaps, regions_by
from logged_bandits.policies.regions import covered

_POLICY_MARGIN = 2.0  # Times the floor, so that the evidence, whose models are others, supports what a policy gives.


def usual_amounts(log: Log, models: NuisanceModels) -> UsualAmounts:
    """For a policy, from what it may read."""
    sample = log.deciding
    doses = logged_doses(log)
    on_grid = log.for_models(sample)
    logits = models.fit_propensity(on_grid if doses.bandwidth else on_grid.without_rare_actions())
    windows = Windows(doses.grid, doses.bandwidth).of_amounts
    return UsualAmounts(
        logits=logits,
        floors=_POLICY_MARGIN * floors(log),
        windows=windows,
        band=doses.grid.band,
        gaps=tuple(find_gaps(sample, None)),
        limits=find_dose_limits(sample, doses),
        amounts=doses.grid.amounts,
    )


def find_dose_limits(sample: Sample, doses: LoggedDoses) -> tuple[DoseLimit, ...]:
    """Regions that lack the highest or the lowest doses, beyond chance, with the range that they got.

    Children's doses may stop short of adults', and a smooth density would blur such an edge.
    """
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
