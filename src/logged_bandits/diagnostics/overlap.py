"""Overlap: who lacks each action, in the user's terms, and what can still be asked."""

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.wording import counted, quoted
from logged_bandits.diagnostics.check import MOST_ACTIONS_SHOWN, CheckInputs, CheckResult
from logged_bandits.inference.intervals import MOST_UNSUPPORTED_SHARE
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.logging_policy import evident_propensities, shows_every_propensity
from logged_bandits.nuisance.support import describe, propensity_floor
from logged_bandits.policies.regions import Condition
from logged_bandits.predictors.decision_tree import ANY_NUMBER

_MOST_ACTIONS_NAMED = 5
_BINS = 20


def check_overlap(inputs: CheckInputs) -> CheckResult:
    log = inputs.log
    logging = inputs.logging
    sample = inputs.log.with_time
    facts = {}
    notices = []
    lacking = sample.permitted & ~logging.supported
    shares = sample.weight @ lacking / sample.weight.sum()
    rows = np.bincount(sample.action, minlength=sample.n_actions)
    gaps = {gap.action for gap in logging.gaps}
    thin = [
        a
        for a in np.argsort(-shares, kind="stable")
        if rows[a] and shares[a] > (MOST_UNSUPPORTED_SHARE if a not in gaps else 0)
    ]
    named = len(thin) if log.roles.dose else _MOST_ACTIONS_NAMED
    who = {action: _who_lacks(action, lacking[:, action], inputs) for action in thin[:named]}
    for action, label in enumerate(log.actions):
        facts[label] = {
            "rows": rows[action],
            "effective_rows": inputs.effective_rows[action],
            "unavailable_share": 1 - np.average(sample.available[:, action], weights=sample.weight),
            "unsupported_share": shares[action],
            "lacking": who.get(action),
        }
    for action, where in sorted(who.items()) if log.roles.dose else who.items():
        rest = int(logging.supported[:, action].sum())
        subject = repr(log.actions[action])
        cure = "keep to them, learn with --cautious, or, if that was a rule, declare it with --available-prefix"
        if log.roles.dose:
            subject = f"A dose of {log.actions[action]}"
            cure = "a learned policy keeps to those, and so does a small --shift"
        message = (
            f"{subject} was {where} ({counted(lacking[:, action].sum(), 'row')}), so the log cannot say what it does "
            f"there. It can still be judged on the other {counted(rest, 'row')}: {cure}."
        )
        notices.append(Notice("no_overlap", message))
    if log.roles.dose and np.median(shares) > 0.5:
        message = (
            "The features all but fix the dose. If one of them was worked out from it, as a dose per kg or a total "
            "cost is, add it to --ignore."
        )
        notices.append(Notice("determines_action", message))
    if others := [log.actions[action] for action in thin[named:]]:
        notices.append(
            Notice("no_overlap", f"Many cases also lack {quoted(others)}. Merge similar actions, or log more.")
        )
    if thin and log.propensity is not None and 0 < (fixed := np.mean(log.propensity == 1)) < 1:
        message = (
            f"{fixed:.0%} of the rows have a propensity of 1, so they say nothing of other actions. If the other rows "
            "were picked at random to explore, keep only those (where the propensity is under 1), or record each "
            "action's overall chance: the share that explores times its chance there, plus the rest for the rule's own."
        )
        notices.append(Notice("partly_explored", message))
    if logging.floored_rows and not log.roles.dose:
        message = (
            f"In {counted(logging.floored_rows, 'row')} the estimated probability of the logged action is under the "
            f"floor of {propensity_floor(len(log.actions)):g}. "
            "It is raised to that for learning, and gives no support as "
            "evidence. Recorded probabilities (--propensity) need no floor."
        )
        notices.append(Notice("propensities_floored", message))
    comparable = float(np.average(~lacking.any(axis=1), weights=sample.weight))
    return CheckResult({"actions": facts, "comparable_share": comparable}, notices)


def check_allowed(inputs: CheckInputs) -> CheckResult:
    log = inputs.log
    sample = log.sample
    if sample.allowed is None or not (broken := np.count_nonzero(~sample.allowed[sample.logged])):
        return CheckResult(None, [])
    message = (
        f"{broken:,} of {counted(log.cases, 'row' if log.scope == 'whole' else 'sampled row')} got an action that the "
        f"{log.roles.allowed_prefix!r} columns do not allow. They count as current practice; no learned policy does so."
    )
    return CheckResult(None, [Notice("log_breaks_allowed", message)])


def bin_propensities(inputs: CheckInputs) -> CheckResult:
    """For each action, its propensity in the cases that got it and in the others."""
    log = inputs.log
    sample = log.sample
    every = evident_propensities(log) if shows_every_propensity(log) else inputs.nuisances.every_propensity
    if every is None or log.roles.dose or len(log.actions) > MOST_ACTIONS_SHOWN:
        return CheckResult(None, [])

    def shares(action: int, rows: np.ndarray) -> np.ndarray:
        bins = (every[rows, action] * _BINS).astype(int).clip(max=_BINS - 1)
        return np.bincount(bins, sample.weight[rows], _BINS) / (sample.weight[rows].sum() or 1)

    facts = {
        label: {"given": shares(action, sample.action == action), "others": shares(action, sample.action != action)}
        for action, label in enumerate(log.actions)
    }
    return CheckResult(facts, [])


def _who_lacks(action: int, lacking: np.ndarray, inputs: CheckInputs) -> str:
    x = inputs.log.with_time.x
    gaps = [gap for gap in inputs.logging.gaps if gap.action == action]
    exact = bool(gaps) and np.any([gap.covers(x) for gap in gaps], axis=0).sum() >= 0.9 * lacking.sum()
    where = regions_in_words([gap.conditions for gap in gaps] if exact else describe(x, lacking), inputs.log)
    if exact:
        return f"never given where {where}"
    return (
        f"practically never given to some cases, mostly where {where}"
        if where
        else "practically never given to many cases"
    )


def regions_in_words(regions: list[tuple[Condition, ...]], log: Log) -> str:
    # A later condition on the same side of the same column is the tighter one.
    regions = [tuple({(one.column, one.above): one for one in region}.values()) for region in regions]
    return ", or ".join(" and ".join(dict.fromkeys(_in_words(one, log) for one in region)) for region in regions[:3])


def _in_words(condition: Condition, log: Log) -> str:
    columns = log.encoder.columns
    if condition.column == len(columns):
        name = str(log.roles.time)
        kind = log.table.kind(str(log.roles.time))
    else:
        feature, level = columns[condition.column]
        name = feature.name
        kind = feature.kind
        if kind == "category":
            which = "missing" if level is None else "a rare level" if (name, level) in log.rare_levels else repr(level)
            return f"{name!r} is {'' if condition.above else 'not '}{which}"
    if condition.threshold == ANY_NUMBER:
        return f"{name!r} is {'' if condition.above else 'not '}missing"
    threshold = np.datetime64(int(condition.threshold), "D") if kind == "date" else f"{condition.threshold:.6g}"
    return f"{name!r} {'>' if condition.above else '<='} {threshold}"
