"""The checks of a log of sequences, and how support thins out over its steps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.evaluation.notices import CONTRADICTED
from logged_bandits.inference.intervals import MOST_UNSUPPORTED_SHARE
from logged_bandits.logs.feature import FEW_LEVELS
from logged_bandits.predictors.scaler import Scaler
from logged_bandits.report.words import percent
from logged_bandits.screening.chance import BEYOND_DOUBT, critical_z
from logged_bandits.sequences.log import UnitSource
from logged_bandits.sequences.reach import Reach
from logged_bandits.sequences.steps import Steps
from logged_bandits.sequences.weights import Weights


@dataclass(frozen=True, kw_only=True)
class RegimeSupport:
    name: str
    followers: int
    effective_units: float
    unsupported_share: float


@dataclass(frozen=True, kw_only=True)
class StepSupport:
    step: int
    units: int
    comparable_share: float | None
    regimes: list[RegimeSupport]


def support_by_step(
    source: UnitSource, weights: Weights, reaches: Mapping[str, Reach], units: int, scale: float
) -> list[StepSupport]:
    """For a test on so many `units`, which are `scale` times those that the reaches were found on."""
    steps = source.held.steps
    is_comparable = np.all(weights.supported == steps.available, axis=1)
    return [
        StepSupport(
            step=position + 1,
            units=int(source.counts.by_step[position]),
            comparable_share=float(is_comparable[steps.at[position]].mean()) if position < len(steps.at) else None,
            regimes=[
                RegimeSupport(
                    name=name,
                    followers=round(reach.followers[position] * scale),
                    effective_units=min(units / reach.mean_square[position], reach.followers[position] * scale),
                    unsupported_share=float(reach.unsupported[position]),
                )
                for name, reach in reaches.items()
            ],
        )
        for position in range(source.history.steps)
    ]


def log_notices(source: UnitSource) -> list[Notice]:
    log, design, schedule = source.held.log, source.design, source.reader.rows.schedule
    notices = [*log.notices]
    for finding in log.findings:
        # A log of single decisions is analysed under both readings. Here that would take every model twice.
        reason = finding.no_verdict_reason or (finding.doubt.question if finding.doubt else None)
        notices.append(replace(finding.notice, no_verdict_reason=reason))
    if not schedule.is_kept:
        message = (
            f"The units do not share a schedule in {design.step!r}, so each unit's rows are numbered 1, 2, 3 in "
            "order. A missing visit cannot be detected, so check that none is missing."
        )
        notices.append(Notice("steps_irregular", message))
    elif not schedule.has_one_start:
        message = (
            f"The units begin at different values of {design.step!r}. Each one's first row counts as its first step: "
            "if earlier rows are missing, remove those units."
        )
        notices.append(Notice("steps_staggered", message))
    return [*notices, *_propensity_notices(source.held.steps, log.actions)]


def _propensity_notices(steps: Steps, actions: Sequence[str]) -> list[Notice]:
    """If recorded propensities are right, nothing in the history foretells how an action departs from them."""
    if steps.propensity is None:
        return []
    taken = steps.action[:, None] == np.arange(steps.n_actions)
    x = Scaler.fit(steps.x).transform(steps.x)
    ones = np.ones(len(x), bool)
    columns = np.column_stack([ones, x > 0, x < 0] if steps.chances is None else [ones, x, ones])
    for action in np.argsort(-taken.sum(axis=0), kind="stable")[:FEW_LEVELS]:
        if steps.chances is None:  # An action may never be given to some rows, so only an excess counts.
            surprise = taken[:, action] / steps.propensity - steps.available[:, action]
            z = surprise @ columns / (np.sqrt(surprise**2 @ columns) + 1e-9)
        else:
            chance = steps.chances[:, action]
            columns[:, -1] = chance - chance.mean()
            surprise = taken[:, action] - chance
            variance = np.max([surprise**2, chance * (1 - chance)] @ columns**2, axis=0)
            z = np.abs(surprise @ columns) / (np.sqrt(variance) + 1e-9)
        if z.max() > critical_z(BEYOND_DOUBT / len(z)):
            message = (
                f"The recorded propensities disagree with how often {actions[action]!r} was taken, given the units' "
                "histories. Each must be the chance of the row's own action at that step, given all that came before. "
                "Correct them, or leave out --propensity to have them estimated. Or a feature was recorded after its "
                "row's action: then --ignore it."
            )
            return [Notice("propensity_mismatch", message, no_verdict_reason=CONTRADICTED)]
    return []


def reach_notices(subject: str, reach: Reach, units: int, cure: Callable[[], float]) -> list[Notice]:
    """`cure` gives a share of the steps at which the regime could be tested."""
    tested, steps = reach.steps_tested(units), len(reach.mean_square)
    # Where most units were lost to a lack of support, that is the cause of the few followers.
    if reach.unsupported[-1] > MOST_UNSUPPORTED_SHARE and (tested == steps or reach.unsupported[tested] > 0.5):
        message = (
            f"{subject} leads {percent(reach.unsupported[-1])} of units to an action that similar histories "
            "practically never got, or after which they were practically never followed (no overlap). The intervals "
            "allow those units any outcome."
        )
        return [Notice("unsupported_rows", message)]
    if tested == steps:
        return []
    options = [f"--follow {share:g}" for share in [cure()] if share < 1]
    options += [f"--max-steps {tested} (if each step has an outcome)"] * (tested > 0)
    message = (
        f"{subject} is followed by too few units from step {tested + 1} of {steps} on, so the intervals allow the "
        "later steps any outcome. "
        f"{'Ask a smaller question, with ' + ' or '.join(options) if options else 'Log more units'}."
    )
    return [Notice("too_many_steps", message)]
