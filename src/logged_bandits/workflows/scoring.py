"""Scoring policies on rows that did not shape them, and saying what weakens the evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logged_bandits.core.errors import Notice
from logged_bandits.core.results import Estimate
from logged_bandits.evaluation.estimators import Estimator, Parts
from logged_bandits.evaluation.evidence import Evidence, Unsupported
from logged_bandits.evaluation.intervals import Intervals
from logged_bandits.evaluation.tally import Tally

_FEW_EFFECTIVE_ROWS = 100


@dataclass(frozen=True, eq=False)
class Scores:
    intervals: Intervals
    parameters: list[float | None]
    has_interval: bool

    def value(self, policy: int) -> Estimate:
        return self._shown(self.intervals.value(policy))

    def gains(self) -> list[Estimate]:
        return [self._shown(gain) for gain in self.intervals.gains()]

    def _shown(self, estimate: Estimate) -> Estimate:
        return estimate if self.has_interval else replace(estimate, low=None, high=None)


def score(evidence: Evidence, splits: Sequence[tuple[Parts, Unsupported]], estimator: Estimator, seed: int) -> Scores:
    tune = estimator.parameter
    parameters = [tune(parts, evidence.sample.weight) if tune else None for parts, _ in splits]
    terms = [
        (estimator.terms(parts, np.nan if parameter is None else parameter), parts, unsupported)
        for (parts, unsupported), parameter in zip(splits, parameters, strict=True)
    ]
    tally = Tally.of(evidence, terms)
    intervals = Intervals(
        tally, evidence.outcome_range, evidence.sign, evidence.sample.binary, evidence.clustered, seed
    )
    return Scores(intervals, parameters, estimator.uses_weights)


def evidence_notices(subject: str, intervals: Intervals, policy: int, *, range_known: bool) -> list[Notice]:
    """`subject` names the policy at the start of a sentence."""
    notices = []
    share, effective = intervals.unsupported_share(policy), intervals.tally.weights[policy].effective_rows
    if share > 0:
        low, high = intervals.outcome_range
        ends = f"{low:g} to {high:g}" + ("" if range_known else ", the range observed; declare it with --outcome-range")
        message = (
            f"{subject} gives {f'{share:.1%}' if share >= 0.001 else 'under 0.1%'} of cases an action that the log "
            f"practically never gives to such cases. The interval allows them any outcome ({ends})."
        )
        notices.append(Notice("unsupported_rows", message))
    if share < 1 and effective < _FEW_EFFECTIVE_ROWS:
        message = (
            f"{subject} rests on an effective sample size of only {effective:.0f} rows. Log more cases that follow it."
        )
        notices.append(Notice("few_effective_rows", message))
    if intervals.is_sparse(policy):
        message = f"{subject} has too few effective rows or events for a normal interval, so a wider one may be given."
        notices.append(Notice("sparse_evidence", message))
    gap, error = intervals.weight_gap(policy)
    mean = intervals.tally.mean((policy, "weight")).value
    if missing := intervals.missing_weight(policy):
        message = (
            f"{subject} has weights that average {mean:.2f}, not {mean - gap:.2f}: no logged row stands in for "
            f"{missing:.0%} of it, so the effective sample misses that part, and the interval allows it any outcome. "
            "Either such actions were very rare, or the propensities are wrong."
        )
        notices.append(Notice("missing_weight", message))
    elif abs(gap) > max(3 * error, 0.02):
        message = (
            f"{subject} has weights that average {mean:.2f}, not {mean - gap:.2f}. The propensities may be wrong, or "
            "the policy may use something that shaped the logged choices and is not among the features."
        )
        notices.append(Notice("mean_weight_off", message))
    return notices
