"""Copies of a row, as a faulty join or oversampling leaves them, told apart from rows that repeat by chance.

Rows with equal features differ in action and outcome about as any rows do, unless they are copies.
"""

from dataclasses import replace

import numpy as np
from scipy.special import bdtrc

from logged_bandits.base.hashing import row_keys
from logged_bandits.base.wording import counted
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.finding import Finding
from logged_bandits.logs.log import Log
from logged_bandits.logs.sample import Sample
from logged_bandits.logs.units import UnitKey
from logged_bandits.screening.chance import BEYOND_DOUBT, FEW_VALUES, FEWEST

_PEAK = 5


def with_copies_together(log: Log) -> Log:
    """Where rows were copied, those with equal features become one unit, in every split and every interval."""
    if log.roles.count:
        return log  # The user says that the repeated rows are cases of their own.
    # Copies may differ in a label, such as that of the file that each came from.
    numbers = log.encoder.without([one.name for one in log.encoder.features if one.kind == "category"])
    for encoder in dict.fromkeys([log.encoder, numbers]):
        if found := _with_copies_by(encoder, log):
            return found
    return log


def _with_copies_by(encoder: Encoder, log: Log) -> Log | None:
    sample = replace(log.with_time, action=log.logged)
    if encoder != log.encoder:
        left_out = log.encoder.columns_of(set(log.encoder.names) - set(encoder.names))
        sample = sample.with_columns(~np.isin(np.arange(sample.x.shape[1]), left_out))
    if not sample.x.shape[1]:
        return None
    key = row_keys(sample.x)
    if log.unit_column:  # Copies within a cluster are together already.
        kept = np.unique(row_keys(sample.group[:, None] * 1.0) * 3 + key, return_index=True)[1]
        sample = sample.take(kept)
        key = key[kept]
    sets = len(np.unique(key))
    if sets == len(key):
        return None
    whole_row = row_keys(np.column_stack([sample.action, sample.recorded])) * 3 + key
    repeats = np.unique(whole_row, return_counts=True)[1]
    if not (_are_copied(sample, key) or _repeat_in_step(repeats)):
        return None
    cause = (
        f"{counted(len(key) - len(repeats), 'row')} of {log.cases:,} repeat another's features, action and outcome, "
        "beyond chance"
    )
    cure = "Remove them or, if they are cases of their own, give one row for them with --count."
    if log.unit_column or sets < FEWEST:
        where = f"lie in different clusters of {log.unit_column!r}" if log.unit_column else "cannot be kept together"
        reason = f"copies of a row {where}"
        return log.with_findings(Finding("copied_rows", f"{cause}. {cure}", no_verdict_reason=reason))
    message = f"{cause}. Such duplicates are treated as one cluster, so they add no precision. {cure}"
    return (
        log.with_findings(Finding("copied_rows", message))
        .with_units(UnitKey(features=encoder, with_time=True))
        .numbered()
    )


def _repeat_in_step(repeats: np.ndarray) -> bool:
    """Are far more rows there exactly c times than c - 1 and c + 1 times? Chance repeats show no such peak."""
    rows = np.bincount(repeats, minlength=repeats.max() + 2)[1:] + 1.0
    return bool(np.any(rows[1:-1] > np.maximum(_PEAK * np.sqrt(rows[:-2] * rows[2:]), _PEAK * FEW_VALUES)))


def _are_copied(sample: Sample, key: np.ndarray) -> bool:
    """Do sets of rows with one key agree throughout, in the action and in the outcome, far more than by chance?"""
    _, first_row, set_of_row, sizes = np.unique(key, return_index=True, return_inverse=True, return_counts=True)
    repeated = sizes > 1
    if len(sizes) < FEWEST or not repeated.any():
        return False
    agree = []
    chances = []
    for values in (sample.action, sample.recorded):
        _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
        agree.append((np.bincount(set_of_row, level != level[first_row][set_of_row]) == 0)[repeated])
        chances.append(_chance_of_agreeing(counts / len(level), sizes[repeated]))
        # Features that predict well make rows agree too, but seldom in half the sets that would otherwise differ.
        if np.sum(~agree[-1]) > np.sum(1 - chances[-1]) / 2:
            return False
    both = int(np.sum(agree[0] & agree[1]))
    return bool(bdtrc(both - 1, int(repeated.sum()), np.mean(chances[0] * chances[1])) < BEYOND_DOUBT)


def _chance_of_agreeing(shares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each of the `sizes`, the chance that so many independent draws from the `shares` are all equal."""
    distinct_shares, levels = np.unique(shares, return_counts=True)
    distinct_sizes, place = np.unique(sizes, return_inverse=True)
    return (distinct_shares ** distinct_sizes[:, None] @ levels).clip(max=1)[place]
