"""`--monitor` and `--adaptive`: choosing the kind of interval, and checking what adaptive weights assume."""

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.evaluation.applied_policy import Assignment
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import gain_tally_of
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.policy_scoring import PolicyScores
from logged_bandits.inference.looks import Adaptive, Anytime, Fixed, IntervalKind
from logged_bandits.logs.census import FEWEST_CLUSTERS
from logged_bandits.logs.log import Log
from logged_bandits.logs.roles import Roles

_CLEAR_CHANGE = 3.0  # Standard errors.


def check_looks(roles: Roles, monitor: float | None, *, adaptive: bool) -> None:
    if monitor is not None and not (1 <= monitor < np.inf and monitor == int(monitor)):
        raise InputError(
            f"--monitor {monitor:g} is no number of rows. Give the rows that you plan to log, such as 10000."
        )
    if adaptive and not roles.records_propensities:
        raise InputError(
            "--adaptive needs the probabilities that the logger recorded, since no model of the features can recover "
            "what it had learned. Give --propensity."
        )


def interval_kind(log: Log, adaptive: PolicyScores | None, monitor: float | None) -> IntervalKind:
    """`adaptive` has the policies whose terms the weights are to even out. One set serves all, so the figures agree."""
    kind: IntervalKind = Fixed()
    if adaptive:
        assert log.time is not None
        inputs = [policy.terms(adaptive.evidence).inputs for policy in adaptive.applied]
        kind = Adaptive.of(log.time, [one.weight for one in inputs], [np.asarray(one.mass) for one in inputs])
    return kind if monitor is None else Anytime(log.census.cases / monitor, kind)


def changing_gain_notices(
    subject: str, modelled: ModelledLog, evidence: Evidence, policy: Assignment, baseline: Assignment | None
) -> list[Notice]:
    """Adaptive weights give a gain that is a weighted mean over time, so compare the two halves of that weight."""
    time = modelled.log.time
    if time is None or evidence.interval.row_weights(time) is None:
        return []
    later = time > np.quantile(time, 0.5, weights=evidence.sample.weight, method="inverted_cdf")
    if min(len(np.unique(evidence.sample.group[rows])) for rows in (later, ~later)) < FEWEST_CLUSTERS:
        return []
    halves = [evidence.intervals(gain_tally_of(rows, evidence, policy, baseline)) for rows in (~later, later)]
    before, after = (half.gain(_CLEAR_CHANGE) for half in halves)
    if before.value is None or after.value is None:
        return []
    lower, higher = sorted((before, after), key=lambda gain: gain.value or 0.0)
    if not abs(after.value - before.value) > np.hypot(lower.high - lower.value, higher.value - higher.low):  # type: ignore[operator]
        return []
    message = (
        f"{subject} gained {before.value:+.3g} on the earlier rows and {after.value:+.3g} on the later ones, so its "
        "gain is a mean of unlike periods. For what holds now, evaluate the recent rows alone."
    )
    turned = (halves[0].gain().sign_shown, halves[1].gain().sign_shown) in ((1, -1), (-1, 1))
    return [
        Notice("gain_changed", message, no_verdict_reason="the gain changed its sign over time" if turned else None)
    ]
