"""Censoring: are there kinds of case that were practically never followed to the horizon?"""

from logged_bandits.base.errors import Notice
from logged_bandits.diagnostics.check import CheckInputs, CheckResult
from logged_bandits.diagnostics.overlap import regions_in_words
from logged_bandits.nuisance.support import describe


def check_follow_up(inputs: CheckInputs) -> CheckResult:
    log = inputs.log
    estimates = inputs.nuisances.follow_up
    if estimates is None:
        return CheckResult(None, [])
    sample = log.with_time
    lacking = ~estimates.followable[:, :, -1] & sample.available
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
