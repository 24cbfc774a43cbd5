"""Choosing the features: IDs and plain leaks are left out and named, and doubtful columns are pointed out."""

import re
from dataclasses import dataclass

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.hashing import some_rows
from logged_bandits.logs.dependence import Order
from logged_bandits.logs.encoder import MOST_LEVELS, Feature
from logged_bandits.logs.roles import Roles
from logged_bandits.logs.sample import Sample
from logged_bandits.tables.table import Kind, Table

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|uuid|guid|mrn)($|[\W_]))|[a-z](Id|ID)$"
    r"|(?i:^(user|patient|customer|subject|person|client|member|account|pt|pat|cust)[\W_]?(id|no|num|number)?$)"
    r"|(?i:^(index|seqn|pidnum|row|e-?mail|unnamed: \d+|__index_level_\d+__)$)"
)
_PROPENSITY_NAME = re.compile(r"propensit|pscore|action_prob|logging_prob", re.IGNORECASE)
_FEWEST_ROWS = 30  # Below this, chance imitates every pattern that we look for.
_MOST_ROWS = 50_000
_FEW_LEVELS = 20
# Shares of variance explained. Leaving out a true confounder does harm, so a leak has to be all but exact.
_EXACT_FOR_LABELS = 0.98
_EXACT_FOR_NUMBERS = 0.999
_STRONG = 0.8
_KEEP_IT = "If it was known before the action and matters, name it in --features."


@dataclass(frozen=True)
class _Finding:
    code: str
    cause: str
    leaves_out: bool = False
    cure: str = _KEEP_IT


def feature_columns(table: Table, roles: Roles) -> list[str]:
    """Those that the user asked for, or else all that have no other role."""
    named = {table.find(name) for name in roles.features or ()}
    if clash := named & {roles.action, roles.outcome}:
        raise InputError(f"--features names {clash.pop()!r}, which is the action or the outcome. Leave it out.")
    wanted = table.names if roles.features is None else table.matching(roles.features, "--features")
    ignored = set(table.matching(roles.ignore, "--ignore"))
    taken = {*roles.single_columns.values(), *(column for _, column in roles.prefixed_columns(table))}
    return [name for name in wanted if name not in ignored and (name not in taken or name in named)]


def choose_features(
    table: Table, roles: Roles, sample: Sample, propensity: np.ndarray | None
) -> tuple[list[Feature], list[Notice]]:
    wanted = feature_columns(table, roles)
    named = {table.find(name) for name in roles.features or ()}
    if not wanted:
        return [], []
    rows = some_rows(len(table), _MOST_ROWS)
    leaks = _LeakTests(sample.take(rows), None if propensity is None else propensity[rows])
    features = []
    notices = []
    for name in wanted:
        if table.is_nested(name):
            notices.append(Notice("unusable_column", f"Left out {name!r}: it holds lists or records.", name))
            continue
        kind = table.kind(name)
        values = _comparable(table, name, kind)
        distinct = len(np.unique(values))
        if distinct < 2 and name not in named:
            continue
        finding = None
        if len(table) >= _FEWEST_ROWS and distinct > 1:
            finding = None if name in named else _identifier(name, kind, values, clustered=roles.cluster is not None)
            finding = finding or leaks.examine(values[rows]) or _undeclared_propensity(name, values, roles)
        if finding and finding.leaves_out and name not in named:
            notices.append(Notice(finding.code, f"Left out {name!r}: it {finding.cause}. {finding.cure}", name))
            continue
        if finding:
            cure = "It is used, as --features asks." if finding.leaves_out else finding.cure
            notices.append(Notice(finding.code, f"{name!r} {finding.cause}. {cure}", name))
        if kind == "number" and _ID_NAME.search(name) and distinct <= MOST_LEVELS and _is_whole(values):
            kind = "category"  # The number of a site or a product names it, and measures nothing.
        features.append(Feature.fit(table, name, kind))
        if kind == "category" and (merged := table.labels(name).merged):
            message = f"In {name!r}, spellings were merged, such as {merged[0][0]!r} into {merged[0][1]!r}."
            notices.append(Notice("labels_merged", message, name))
    return features, notices


def _comparable(table: Table, name: str, kind: Kind) -> np.ndarray:
    """The column as numbers that are equal where its values are, NaN where missing."""
    if kind == "category":
        codes = table.labels(name).codes
        return np.where(codes < 0, np.nan, codes)
    return (table.days(name) if kind == "date" else table.numbers(name)).values


def _is_whole(values: np.ndarray) -> bool:
    return np.array_equal(values, np.round(values), equal_nan=True)


def _identifier(name: str, kind: Kind, values: np.ndarray, *, clustered: bool) -> _Finding | None:
    seen = values[~np.isnan(values)]
    if kind == "date" or len(seen) < _FEWEST_ROWS or not _is_whole(seen):
        return None
    distinct = len(np.unique(seen))
    by_name = bool(_ID_NAME.search(name)) and distinct > min(MOST_LEVELS, max(20, len(seen) / 10))
    if kind == "category":
        by_values = distinct > len(seen) / 2
    else:
        by_values = distinct == len(seen) and (np.ptp(seen) < 2 * len(seen) or bool(np.all(np.diff(seen) > 0)))
    if by_name and distinct < 0.95 * len(seen) and not clustered:
        cause = f"looks like an ID, and it repeats ({distinct:,} values in {len(seen):,} rows)"
        cure = f"If rows that share it belong together, the intervals are too narrow: add --cluster {name!r}."
        return _Finding("repeated_id", cause, leaves_out=True, cure=cure)
    if by_name or by_values:
        cause = "looks like an ID" if by_name or kind == "number" else "looks like an ID or free text"
        return _Finding("id_column", cause, leaves_out=True)
    return None


def _undeclared_propensity(name: str, values: np.ndarray, roles: Roles) -> _Finding | None:
    if roles.records_propensities or not _PROPENSITY_NAME.search(name) or not np.all((values > 0) & (values <= 1)):
        return None
    cure = "If it is the probability of the logged action, it is no feature: pass it as --propensity."
    return _Finding("undeclared_propensity", "is used as a feature, but is named like a propensity", cure=cure)


class _LeakTests:
    """Does one column alone give away the outcome or the action? The rows come in hashed order."""

    def __init__(self, sample: Sample, propensity: np.ndarray | None) -> None:
        self.sample = sample
        self.propensity = propensity
        self.by_action = Order.of(sample.action)
        self.outcome_ranks = Order.of(sample.outcome).ranks
        self.two_outcomes = len(np.unique(sample.outcome)) == 2

    def examine(self, values: np.ndarray) -> _Finding | None:
        order = Order.of(values)
        explained = order.explains_numbers(self.outcome_ranks)
        # Where the action alone settles the outcome, its cause does too: that is no leak of the outcome.
        if finding := self._of_action(order):
            return finding
        if explained >= (_EXACT_FOR_LABELS if self.two_outcomes else _EXACT_FOR_NUMBERS):
            return _Finding("outcome_leak", "alone gives away the outcome", leaves_out=True)
        if explained >= _STRONG or (self.sample.binary and self._settles_some_rows(values)):
            cure = "If it was recorded after the action, leave it out with --ignore."
            return _Finding(
                "strong_predictor", "predicts the outcome very well, or settles it for some rows", cure=cure
            )
        return None

    def _settles_some_rows(self, values: np.ndarray) -> bool:
        """Does a value, a gap or any amount at all rule out an outcome, as no date of death rules out dying?"""
        levels = values if len(np.unique(values)) <= _FEW_LEVELS else np.sign(np.abs(values))
        level = np.unique(levels, return_inverse=True)[1]
        rows = np.bincount(level)
        ones = np.bincount(level, self.sample.outcome)
        rate = self.sample.outcome.mean()
        units = rows * len(np.unique(self.sample.group)) / len(level)
        surprise = np.where(ones == 0, units * rate, 0) + np.where(ones == rows, units * (1 - rate), 0)
        return bool(surprise.max() >= _FEWEST_ROWS)

    def _of_action(self, order: Order) -> _Finding | None:
        settles = order.explains_labels(self.sample.action) >= _EXACT_FOR_LABELS
        if not settles and self.by_action.explains_labels(order.ranks) < _EXACT_FOR_LABELS:
            return None
        certain = order.rows_amid_equal(self.sample.action)
        if self.propensity is not None and certain.size and np.median(self.propensity[certain]) < 0.99:
            cause = "is a copy of the action: it reveals what the recorded propensities say was left to chance"
            return _Finding("action_leak", cause, leaves_out=True)
        cause = f"{'determines' if settles else 'restricts'} the action, so actions lack overlap and cannot be compared"
        cure = "It is kept, since it may be the action's cause. If it only records the action, add it to --ignore."
        return _Finding("determines_action", cause, cure=cure)
