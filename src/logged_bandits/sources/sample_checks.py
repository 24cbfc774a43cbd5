"""What a sample is too small to show, though its log would."""

from dataclasses import replace

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import quoted
from logged_bandits.logs.census import FEWEST_ROWS_OF_ACTION
from logged_bandits.logs.feature import MOST_LEVELS
from logged_bandits.logs.log import Log

_FEWEST_ROWS_OF_LEVEL = 20
_MOST_THIN_SHARE = 0.05


def checked_sample(sample: Log) -> Log:
    """Refuse a sample that would leave a confounder unadjusted, and name the actions that it has too few of."""
    for feature in sample.encoder.features if sample.propensity is None else ():
        if feature.kind == "category":
            counts = np.sort(sample.table.labels(feature.name).counts)[-MOST_LEVELS:]
            if counts[counts < _FEWEST_ROWS_OF_LEVEL].sum() > _MOST_THIN_SHARE * sample.cases:
                raise InputError(
                    f"A sample of {sample.cases:,} holds too few rows of each {feature.name!r} to adjust for it. "
                    "Raise --sample-rows."
                )
    lost = np.flatnonzero(sample.rare_actions & (sample.census.action_rows >= FEWEST_ROWS_OF_ACTION))
    if not lost.size:
        return sample
    message = (
        f"The sample has under {FEWEST_ROWS_OF_ACTION} rows of {quoted(sample.actions[action] for action in lost)}, "
        "so the models know little of it, and a learned policy avoids it. Raise --sample-rows."
    )
    return replace(sample, notices=(*sample.notices, Notice("rare_action", message)))
