"""The ratio of two effects, with the limits of Fieller, and of Anderson and Rubin."""

import numpy as np
import scipy

from logged_bandits.base.estimate import CRITICAL_Z, UNKNOWN, Estimate

_LEAST_F = 10.0  # Of the uptake (Staiger and Stock 1997). A set that is bounded only by luck seldom holds the truth.


def is_weak(uptake: Estimate) -> bool:
    if uptake.value is None or uptake.std_error is None:
        return True
    return not uptake.sign_shown or uptake.value**2 < _LEAST_F * uptake.std_error**2


def per_uptake(effect: Estimate, uptake: Estimate, correlation: float) -> Estimate:
    """The limits hold each ratio r for which effect - r * uptake is not shown to differ from 0.

    What the two intervals allow beyond a normal margin, as for skew or a lack of support, is added in full. So the
    limits exclude 0 just when the effect's do.
    """
    if is_weak(uptake) or effect.value is None or effect.low is None:
        return UNKNOWN
    if uptake.sign_shown < 0:
        effect, uptake = -effect, -uptake
    (top, top_error), (bottom, bottom_error) = (np.array([one.value, one.std_error], float) for one in (effect, uptake))
    top_extra, bottom_extra = _beyond_normal(effect), _beyond_normal(uptake)

    def error(ratio: float) -> float:
        variance = top_error**2 - 2 * ratio * correlation * top_error * bottom_error + (ratio * bottom_error) ** 2
        return float(np.sqrt(max(variance, 0)))

    def limit(side: int) -> float:
        def slack(ratio: float) -> float:
            extra = top_extra[int(side > 0)] + abs(ratio) * bottom_extra[int(side * ratio < 0)]
            return max(CRITICAL_Z * error(ratio) + extra, 0) - side * (ratio * bottom - top)

        step = max(slack(value) / bottom, 0)
        if step <= 1e-12 * abs(value):
            return value
        while slack(value + side * step) > 0:
            step *= 2
        return float(scipy.optimize.brentq(slack, *sorted([value, value + side * step]), xtol=1e-12 * step))

    value = float(top / bottom)
    return Estimate(value, float(error(value) / bottom), limit(-1), limit(1))


def _beyond_normal(estimate: Estimate) -> np.ndarray:
    """Below and above."""
    value, error, low, high = np.array([estimate.value, estimate.std_error, estimate.low, estimate.high], float)
    return np.array([value - low, high - value]) - CRITICAL_Z * error
