"""Overlap: who lacks each action, in the user's terms, and what can still be asked."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.wording import counted
from logged_bandits.diagnostics.check import MOST_ACTIONS_SHOWN, CheckInputs, CheckResult
from logged_bandits.inference.intervals import MOST_UNSUPPORTED_SHARE
from logged_bandits.logs.log import Log
from logged_bandits.nuisance.logging_policy import evident_propensities, shows_every_propensity
from logged_bandits.nuisance.support import describe
from logged_bandits.policies.regions import Condition
from logged_bandits.predictors.decision_tree import ANY_NUMBER

_MOST_ACTIONS_NAMED = 5
_BINS = 20


class Overlap(NamedTuple):
    inputs: CheckInputs
    lacking: np.ndarray  # (n, k) bool: a policy may give that action, and the log does not support it.
    shares: np.ndarray  # (k,) of such cases.
    thin: list[int]  # The actions that many lack, the worst first.
    who: dict[int, str]  # For the first of those, which cases lack it, in words.

    @classmethod
    def of(cls, inputs: CheckInputs, most_named: int) -> "Overlap":
        sample = inputs.log.sample
        lacking = sample.permitted & ~inputs.logging.supported
        shares = sample.weight @ lacking / sample.weight.sum()
        gaps = {gap.action for gap in inputs.logging.gaps}
        rows = np.bincount(sample.action, minlength=sample.n_actions)
        logged = (action for action in np.argsort(-shares, kind="stable") if rows[action])
        thin = [action for action in logged if shares[action] > (0 if action in gaps else MOST_UNSUPPORTED_SHARE)]
        who = {action: _who_lacks(action, lacking[:, action], inputs) for action in thin[:most_named]}
        return cls(inputs, lacking, shares, thin, who)

    @property
    def facts(self) -> dict[str, Any]:
        sample = self.inputs.log.sample
        rows = np.bincount(sample.action, minlength=sample.n_actions)
        actions = {
            label: {
                "rows": rows[action],
                "effective_rows": self.inputs.effective_rows[action],
                "unavailable_share": 1 - np.average(sample.available[:, action], weights=sample.weight),
                "unsupported_share": self.shares[action],
                "lacking": self.who.get(action),
            }
            for action, label in enumerate(self.inputs.log.actions)
        }
        return {"actions": actions, "comparable_share": np.average(~self.lacking.any(axis=1), weights=sample.weight)}

    def notices(self, name: Callable[[int], str], cure: str) -> list[Notice]:
        """One for all the actions that many cases lack. `name` puts an action into words."""
        clauses = [
            f"{name(action)} was {who} ({counted(self.lacking[:, action].sum(), 'row')})"
            for action, who in self.who.items()
        ]
        if others := self.thin[len(self.who) :]:
            clauses.append(f"many cases also lack {counted(len(others), 'other action')}")
        message = f"No overlap: {'; '.join(clauses)}. So the log cannot estimate the effect on those cases. {cure}"
        return [Notice("no_overlap", message)] if clauses else []


def check_overlap(inputs: CheckInputs) -> CheckResult:
    log = inputs.log
    logging = inputs.logging
    overlap = Overlap.of(inputs, _MOST_ACTIONS_NAMED)
    cure = (
        "Analyse the other cases alone, or learn with --cautious. If a rule barred the action, declare it with "
        "--available-prefix."
    )
    thin = overlap.thin
    if len(thin) > _MOST_ACTIONS_NAMED:
        cure = "Merge similar actions, or log more rows."
    notices = overlap.notices(lambda action: repr(log.actions[action]), cure)
    if thin and log.propensity is not None and 0 < (fixed := np.mean(log.propensity == 1)) < 1:
        message = (
            f"{fixed:.0%} of the rows have a propensity of 1, so they say nothing of other actions. If the other rows "
            "were picked at random to explore, keep only those rows. Or record each action's overall probability, "
            "which includes the chance that a row is picked to explore."
        )
        notices.append(Notice("partly_explored", message))
    if logging.floored_rows:
        message = (
            f"In {counted(logging.floored_rows, 'row')} the estimated propensity of the logged action is too small to "
            "weight by. It is clipped for learning, and those rows count as lacking overlap in the estimates."
        )
        notices.append(Notice.note("propensities_floored", message))
    return CheckResult(overlap.facts, notices)


def check_allowed(inputs: CheckInputs) -> CheckResult:
    log = inputs.log
    sample = log.sample
    if sample.allowed is None or not (broken := np.count_nonzero(~sample.allowed[sample.logged])):
        return CheckResult(None, [])
    message = (
        f"{broken:,} of {counted(log.cases, 'row' if log.scope == 'whole' else 'sampled row')} got an action that the "
        f"{log.roles.allowed_prefix!r} columns rule out. They count as current practice, and a learned policy never "
        "does the same."
    )
    return CheckResult(None, [Notice.note("log_breaks_allowed", message)])


def bin_propensities(inputs: CheckInputs) -> CheckResult:
    """For each action, its propensity in the cases that got it and in the others."""
    log = inputs.log
    sample = log.sample
    every = evident_propensities(log) if shows_every_propensity(log) else inputs.nuisances.every_propensity
    if every is None or len(log.actions) > MOST_ACTIONS_SHOWN:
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
    whom = f"some cases, mostly where {where}" if where else "many cases"
    return f"practically never given to {whom}"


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
