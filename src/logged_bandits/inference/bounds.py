"""One-sided lower bounds on a policy's value, for outcomes scaled to [0, 1] by a range known in advance.

They need a policy fixed beforehand, recorded propensities and independent rows.
"""

import numpy as np
import scipy
from scipy.special import ndtri

from logged_bandits.base.estimate import ALPHA


def bernstein_bound(terms: np.ndarray, width: float, error: float = ALPHA) -> float:
    """The empirical Bernstein bound on the mean of terms in a range of known `width`."""
    rows = len(terms)
    log_odds = np.log(2 / error)
    return float(
        terms.mean() - np.sqrt(2 * terms.var(ddof=1) * log_odds / rows) - 7 * width * log_odds / (3 * (rows - 1))
    )


def log_smoothing_bound(weight: np.ndarray, reward: np.ndarray, strength: float, error: float = ALPHA) -> float:
    """Markov's inequality for the product of 1 + lambda w y, whose mean is (1 + lambda V)^n."""
    return float(np.expm1(np.log1p(strength * weight * reward).mean() + np.log(error) / len(weight)) / strength)


def likelihood_bound(
    weight: np.ndarray, reward: np.ndarray, weight_range: tuple[float, float], error: float = ALPHA
) -> float:
    """The empirical likelihood bound, which is asymptotic and uses that the weights average to 1.

    It is the least v with 2 (l(v) - l0) within the chi-squared quantile, where l(v) is the largest
    sum of log(1 + beta (w - 1) + tau (w y - v)) that keeps the argument positive for every w and y
    that could occur, and l0 is that with tau = 0. The top of `weight_range` may be infinite.
    """
    pairs, counts = np.unique(weight + 1j * weight * reward, return_counts=True)
    shares = counts / len(weight)
    rows = len(weight)
    ends = weight_range[0], min(weight_range[1], 1e9)
    corners = np.array([(w - 1, w * y) for w in ends for y in (0, 1)])
    seen = np.column_stack([pairs.real - 1, pairs.imag])

    def log_likelihood(value: float, tilts: tuple[float, float | None]) -> float:
        points = seen - (0, value)
        limits = corners - (0, value)
        scale = np.maximum(np.abs(limits).max(axis=1), 1)

        def loss(duals: np.ndarray) -> tuple[float, np.ndarray]:
            # Below a small floor the logarithm continues as a line, so that the solver may step outside.
            argument = 1 + points @ duals
            floored = np.maximum(argument, 0.1 / rows)
            return -shares @ (np.log(floored) + argument / floored - 1), -(shares / floored) @ points

        constraint = {
            "type": "ineq",
            "fun": lambda d: (1 + limits @ d) / scale,
            "jac": lambda _: limits / scale[:, None],
        }
        fit = scipy.optimize.minimize(
            loss,
            np.zeros(2),
            jac=True,
            method="SLSQP",
            bounds=[(None, None), tilts],
            constraints=constraint,
            options={"ftol": 1e-13, "maxiter": 200},
        )
        return float(-rows * fit.fun)

    # With tau >= 0 only, l(v) falls as v rises and then stays at l0, so there is one crossing.
    limit = log_likelihood(0.0, (0, 0)) + ndtri(1 - error) ** 2 / 2

    def excess(value: float) -> float:
        return log_likelihood(value, (0, None)) - limit

    smallest = 1e-3 / rows
    return 0.0 if excess(smallest) <= 0 else float(scipy.optimize.brentq(excess, smallest, 1, xtol=1e-9))
