"""What weakens the evidence on a time to an event: cases that could not be followed, and competing events."""

from logged_bandits.base.errors import Notice
from logged_bandits.base.estimate import Estimate
from logged_bandits.diagnostics.check import CheckInputs, CheckResult
from logged_bandits.diagnostics.overlap import regions_in_words
from logged_bandits.nuisance.support import describe


def check_follow_up(inputs: CheckInputs) -> CheckResult:
    log = inputs.log
    correction = inputs.nuisances.correction
    sample = log.with_time
    lacking = sample.available & (~correction.observable if correction else False)
    shares = sample.weight @ lacking / sample.weight.sum()
    facts = dict(zip(log.actions, shares, strict=True))
    if not lacking.any():
        return CheckResult(facts, [])
    worst = int(shares.argmax())
    share = f"{shares[worst]:.0%}" if shares[worst] >= 0.01 else "Under 1%"
    under = f" under {log.actions[worst]!r}" if shares.min() < shares[worst] / 2 else ""
    where = regions_in_words(describe(sample.x, lacking[:, worst]), log)
    where = where and f", mostly where {where}"
    message = (
        f"{share} of cases could practically not be followed to the horizon{under}{where}. They lack support, so the "
        "intervals allow them any outcome. Give an earlier --horizon, or keep to the cases that could be followed."
    )
    return CheckResult(facts, [Notice("not_followed", message)])


def competing_event_notices(subject: str, change: Estimate, gain: Estimate | None) -> list[Notice]:
    """A case that a competing event has taken counts as free of the event.

    So a lethal action looks good, and one that saves such cases looks bad. That voids the verdict on a policy's
    `gain`, but not the interval of an action's effect, for which it is None.
    """
    raises = (change.low or 0) > 0
    lowers = (change.high or 0) < 0 and (gain is None or (gain.high or 0) < 0)
    if not (raises or lowers):
        return []
    message = (
        f"{subject} changes the risk of a competing event by {change.value:+.2g}, and such cases count as free of the "
        "event. If both are bad, write them as one event. If the competing one is good, as a discharge is, write "
        "those cases as followed to the horizon without an event. If it means that they were lost, write it as 0."
    )
    reason = f"the policy {'raises' if raises else 'lowers'} the competing events, which count as free of the event"
    return [Notice("competing_events_changed", message, no_verdict_reason=reason if gain else None)]
