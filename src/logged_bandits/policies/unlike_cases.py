"""Whether new cases lie where the log had few or none, as after a change of unit, or at a later date."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import bdtrc

from logged_bandits.base.errors import Notice
from logged_bandits.logs.encoder import Encoder

_LARGE_SHARE = 0.2  # Outside a range that held 98% of the log.
_FAR_SHARE = 0.05  # Far outside it, which a long tail alone does not reach.
_FALSE_ALARM_CHANCE = 1e-4


def far_limits(encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
    """(d,) each: the log's usual range, with its width added on both sides. A column without any width has none."""
    low, _, high = np.reshape([feature.quantiles or (0, 0, 0) for feature, _ in encoder.columns], (-1, 3)).T
    width = np.where(high > low, high - low, np.inf)
    return low - width, high + width


class UnlikeCases(NamedTuple):
    """Counts by feature. Those of several batches merge."""

    rows: int
    outside: dict[str, int]  # The log's usual range,
    far_outside: dict[str, int]  # and by more than its width.

    @classmethod
    def of(cls, x: np.ndarray, encoder: Encoder) -> Self:
        outside = {}
        far_outside = {}
        lowest, highest = far_limits(encoder)
        for place, (values, (feature, _)) in enumerate(zip(x.T, encoder.columns, strict=True)):
            if feature.quantiles:
                low, _, high = feature.quantiles
                outside[feature.name] = int(np.count_nonzero((values < low) | (values > high)))
                far_outside[feature.name] = int(np.count_nonzero((values < lowest[place]) | (values > highest[place])))
        return cls(len(x), outside, far_outside)

    def notices(self, encoder: Encoder) -> list[Notice]:
        notices = []
        for feature in encoder.features:
            count = self.outside.get(feature.name, 0)
            many = count and bdtrc(count - 1, self.rows, _LARGE_SHARE) < _FALSE_ALARM_CHANCE
            if many or self.far_outside.get(feature.name, 0) > self.rows * _FAR_SHARE:
                low, _, high = (
                    np.datetime64(int(end), "D") if feature.kind == "date" else f"{end:.4g}"
                    for end in feature.quantiles
                )
                cure = "Learn again with it as --time." if feature.kind == "date" else "Check its unit."
                message = (
                    f"Column {feature.name!r} is unlike the log, where 98% of its values lay from {low} to {high}. "
                    f"The policy was not tested on cases outside that range. {cure}"
                )
                notices.append(Notice.counting("unlike_the_log", message, feature.name, count))
        return notices
