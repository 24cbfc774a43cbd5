"""How much wider than a normal interval `evaluate`'s will be in the next log, whose few explored rows weigh much."""

from math import ceil
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from logged_bandits.base.estimate import CRITICAL_Z, Estimate
from logged_bandits.evaluation.applied_policy import Assignment
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import gain_tally
from logged_bandits.logs.sample import Sample
from logged_bandits.nuisance.support import propensity_floor
from logged_bandits.planning.next_logger import Contenders
from logged_bandits.planning.variances import POWER, Outcomes
from logged_bandits.policies.exploration import drawn

_LOGS = 200
_MOST_LOST = 0.1  # The largest share of logs with a worst-case margin that the plan makes up for.
_MOST_CELLS = 80_000  # Rows times actions, in one simulated log,
_ROWS_IN_ANY_CASE = 2000  # unless that is fewer rows than these.
_FEWEST_UNITS = 30


class Widening(NamedTuple):
    excess: float  # How much larger, relatively, the detectable gain is than with a normal interval,
    rows: int  # in logs of this size.

    @classmethod
    def of(cls, outcomes: Outcomes, contenders: Contenders, rows: int) -> Self:
        """By simulating next logs of about that many rows, from today's cases and residuals."""
        assert contenders.logger is not None
        policy, baseline, logger = map(outcomes.matrix, (contenders.policy, contenders.baseline, contenders.logger))
        today = outcomes.evidence
        weight = today.sample.weight
        binary = today.sample.binary
        predicted = outcomes.predicted.clip(0, 1) if binary else outcomes.predicted
        kept = np.flatnonzero(weight > 0)
        unit_of_kept = np.unique(kept if today.cluster is None else today.cluster[kept], return_inverse=True)[1]
        by_unit = kept[np.argsort(unit_of_kept, kind="stable")]
        sizes = np.bincount(unit_of_kept)
        chances = np.bincount(unit_of_kept, weight[kept]) / sizes
        rows = min(rows, max(_MOST_CELLS // logger.shape[1], _ROWS_IN_ANY_CASE))
        units = max(ceil(rows / sizes.mean()), _FEWEST_UNITS)
        # With two actions, the logged one's probability gives the other's.
        two_actions = today.has_every_action and today.sample.n_actions == 2
        rng = np.random.default_rng(0)

        def gain_in(chosen: np.ndarray) -> Estimate:
            """A log of these units."""
            unit = np.repeat(np.arange(units), sizes[chosen])
            place = np.arange(len(unit)) - np.searchsorted(unit, unit)
            cases = by_unit[(np.cumsum(sizes) - sizes)[chosen][unit] + place]
            action = drawn(logger[cases], rng.random(units)[unit])
            means = predicted[cases, action]
            outcome = 1.0 * (rng.random(len(cases)) < means) if binary else means + outcomes.residual[cases]
            available = np.ones((len(cases), logger.shape[1]), bool)
            evidence = Evidence(
                sample=Sample(available[:, :0], action, outcome, np.ones(len(cases)), unit, available, binary),
                propensity=logger[cases, action],
                predicted=predicted[cases],
                supported=available,
                outcome_type=today.outcome_type,
                clustered=len(cases) > units,
                thin=logger[cases] < propensity_floor(2) if two_actions else None,
            )
            first, second = (Assignment(one[cases], np.zeros(len(cases))) for one in (policy, baseline))
            return evidence.intervals(gain_tally(evidence, first, second)).gain()

        samples = rng.choice(len(sizes), (_LOGS, units), p=chances / chances.sum())
        gains = np.array([(one.value, one.std_error, one.low) for one in map(gain_in, samples)], float)
        values, errors, limits = gains[np.isfinite(gains).all(axis=1)].T
        if len(values) < 2 or not values.std():
            return cls(0.0, rows)
        # Each part is a ratio within the same logs, so that the luck of the simulation cancels.
        critical = np.median(values - limits) / np.sqrt(np.mean(errors**2))
        spread = _spread(limits) / _spread(values)
        # A few logs get a worst-case margin, since their weights fall short by chance. The others make up for them.
        lost = min(np.mean(values - limits > (critical + 1) * np.maximum(errors, np.median(errors))), _MOST_LOST)
        excess = (critical + ndtri(POWER / (1 - lost)) * spread) / (CRITICAL_Z + ndtri(POWER)) - 1
        return cls(max(excess, 0.0), round(units * sizes.mean()))

    def widened(self, rows: int) -> int:
        """The rows that are needed in place of a normal interval's `rows`. The excess falls with their square root."""
        needed = float(rows)
        for _ in range(20):
            needed = np.sqrt(needed * rows) * (1 + self.excess * np.sqrt(self.rows / needed))
        return ceil(needed)


def _spread(values: np.ndarray) -> float:
    """The winsorised standard deviation, since a few logs fall back on the worst case."""
    return float(np.std(values.clip(*np.quantile(values, [0.1, 0.9])))) or 1.0
