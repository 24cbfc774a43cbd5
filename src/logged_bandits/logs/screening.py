"""Choosing the features: IDs and plain leaks are left out and named, and doubtful columns are pointed out."""

import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import quoted
from logged_bandits.logs.feature import MOST_LEVELS, Feature
from logged_bandits.logs.leaks import FEWEST_ROWS, KEEP_IT, Finding
from logged_bandits.logs.list_feature import ListFeature
from logged_bandits.logs.log import Log
from logged_bandits.logs.roles import Roles
from logged_bandits.logs.timing import AMBIGUOUS, TimingScreen
from logged_bandits.tables.lists import holds_lists
from logged_bandits.tables.served_columns import served_columns
from logged_bandits.tables.style import Kind
from logged_bandits.tables.table import Table

MOST_ENCODED_FEATURES = 5000
_MOST_LEFT_OUT = 100
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|uuid|guid|mrn)($|[\W_]))|[a-z](Id|ID)$"
    r"|(?i:^(user|patient|customer|subject|person|client|member|account|pt|pat|cust)[\W_]?(id|no|num|number)?$)"
    r"|(?i:^(index|seqn|pidnum|row|e-?mail|unnamed: \d+|__index_level_\d+__)$)"
)
_PROPENSITY_NAME = re.compile(r"propensit|pscore|action_prob|logging_prob", re.IGNORECASE)


def feature_columns(table: Table, roles: Roles) -> list[str]:
    """Those that the user asked for, or else all that have no other role."""
    named = {table.find(name) for name in roles.features or ()}
    if clash := named & {roles.action, roles.outcome, roles.event or roles.outcome}:
        raise InputError(f"--features names {clash.pop()!r}, which is the action or the outcome. Leave it out.")
    wanted = table.names if roles.features is None else table.matching(roles.features, "--features")
    ignored = set(table.matching(roles.ignore, "--ignore"))
    # A contraindication sways the action, and is likely to sway the outcome.
    allowed = roles.allowed_columns(table)
    wanted = list(dict.fromkeys([*wanted, *allowed]))
    taken = {*roles.columns(table), *table.asides, *served_columns(table.names)} - set(allowed)
    ignored |= {roles.candidates or "", roles.slot or ""}  # The slot is always read, and never screened.
    return [name for name in wanted if name not in ignored and (name not in taken or name in named)]


def is_list_feature(table: Table, name: str, roles: Roles) -> bool:
    """Only the models of a catalogue read lists."""
    return bool(roles.items) and name not in (*roles.categorical, *table.unread) and holds_lists(table, name)


def check_width(table: Table, names: list[str], known_to_vary: Collection[str] = ()) -> None:
    """Refuse far too many features before each is examined, which takes long. A few may yet be left out."""
    most = MOST_ENCODED_FEATURES + _MOST_LEFT_OUT
    plain = (name for name in names if name not in table.unread and not table.is_nested(name))
    varying = (name for name in plain if name in known_to_vary or len(table.column(name).unique()) > 1)
    if len(names) > most and next(itertools.islice(varying, most, None), None) is not None:
        raise InputError(
            f"The table has {len(names):,} columns that could be features; the limit is {MOST_ENCODED_FEATURES:,}. "
            "Choose fewer with --features or --ignore."
        )


def is_long_text(table: Table, name: str, roles: Roles) -> bool:
    """Such a column is left out unless it is named, and a streamed log does not hold it."""
    if not table.is_text(name) or name in roles.categorical:
        return False
    return table.style_shown(name).long_text and name not in map(table.find, roles.features or ())


def choose_features(log: Log) -> tuple[list[Feature], list[Notice]]:
    table = log.table
    roles = log.roles
    named = {table.find(name) for name in roles.features or ()}
    kinds: dict[str, Kind] = {}
    candidates = feature_columns(table, roles)
    check_width(table, candidates)
    notices = _asides_left_out(table, roles)
    features = [Feature(roles.slot, "category", log.census.slots)] if roles.slot else []
    for name in candidates:
        if is_list_feature(table, name, roles):
            feature, found = ListFeature.of(table, name)
            features += [feature] if feature.width else []
            notices += found
        elif table.is_nested(name):
            notices.append(Notice("unusable_column", f"Left out {name!r}: it holds lists or records.", name))
        elif name == roles.cluster:
            message = (
                f"Left out {name!r}: clusters stay whole in every split, so no model would know a scored one. "
                "It is adjusted for as a group, if it sways the action."
            )
            notices.append(Notice("cluster_not_a_feature", message, name))
        elif is_long_text(table, name, roles):
            notices.append(Notice("unusable_column", f"Left out {name!r}: it holds long free text. {KEEP_IT}", name))
        else:
            kinds[name] = "category" if name in roles.categorical or table.is_categorical(name) else table.kind(name)
    if not kinds:
        return features, notices

    examined = _examined(log, kinds, named)
    for name, (kind, finding) in examined.items():
        if finding and finding.leaves_out and name not in named:
            message = f"Left out {name!r}: it {finding.cause}. {finding.cure}"
            reason = f"{name!r} {AMBIGUOUS}" if finding.no_verdict == "always" else None
            notices.append(Notice(finding.code, message, name, no_verdict_reason=reason))
            continue
        if finding:
            cure = "It is used, as --features asks." if finding.leaves_out else finding.cure
            reason = f"{name!r} {AMBIGUOUS}" if finding.no_verdict else None
            notices.append(Notice(finding.code, f"{name!r} {finding.cause}. {cure}", name, no_verdict_reason=reason))
        features.append(Feature.fit(table, name, kind))
        if kind == "category" and (merged := table.labels(name).merged):
            message = f"In {name!r}, spellings were merged, such as {merged[0][0]!r} into {merged[0][1]!r}."
            notices.append(Notice("labels_merged", message, name))
    allowed = roles.allowed_columns(table)
    if constant := [name for name in kinds if name not in examined and name not in allowed]:
        rows = "every row" if log.scope == "whole" else "every sampled row"
        notices.append(Notice("constant_column", f"Left out {quoted(constant, 100)}: the same in {rows}."))
    return features, notices


def choose_item_features(
    table: Table, id_column: str, *, features: Sequence[str], ignore: Sequence[str], categorical: Sequence[str]
) -> tuple[list[Feature], list[Notice]]:
    """Of a table with a row for each item. Without any named `features`, every usable column is one."""
    named = table.matching(features, "--features")
    categories = table.matching(categorical, "--categorical")
    left_out = {id_column, *table.matching(ignore, "--ignore"), *(set(table.asides) - set(named))}
    names = [name for name in named or table.names if name not in left_out]
    check_width(table, names)
    chosen: list[Feature] = []
    notices = []
    for name in names:
        if name not in categories and holds_lists(table, name):
            feature, found = ListFeature.of(table, name)
            chosen.append(feature)
            notices += found
            continue
        kind: Kind = "category" if name in categories or table.is_categorical(name) else table.kind(name)
        values = table.comparable(name, kind)
        finding = None if name in (*named, *categories) else _identifier(name, kind, values, clustered=True)
        if finding:
            notices.append(Notice(finding.code, f"Left out {name!r}: it {finding.cause}. {finding.cure}", name))
        elif len(np.unique(values)) > 1:
            chosen.append(Feature.fit(table, name, "category" if _names_a_thing(name, kind, values) else kind))
    return [feature for feature in chosen if feature.width], notices


def _asides_left_out(table: Table, roles: Roles) -> list[Notice]:
    settled = {*roles.columns(table), *table.matching(roles.ignore, "--ignore")}
    if roles.features is not None:
        return []
    notices = [
        Notice("not_a_feature", f"Left out {name!r}: {reason}. {KEEP_IT}", name)
        for name, reason in table.asides.items()
        if name not in settled
    ]
    if served := [name for name in served_columns(table.names) if name not in settled]:
        notices.append(Notice("added_by_predict", f"Left out {quoted(served)}: `predict` adds such columns."))
    return notices


def _examined(log: Log, kinds: dict[str, Kind], named: set[str | None]) -> dict[str, tuple[Kind, Finding | None]]:
    """Each column's kind as a feature, and what speaks against it. Constant ones are dropped, unless named."""
    roles = log.roles
    screen = TimingScreen(log, kinds)
    allowed = roles.allowed_columns(log.table)
    found = {}
    for name, kind in kinds.items():
        values = log.table.comparable(name, kind)
        distinct = len(np.unique(values))
        if distinct < 2 and name not in named:
            continue
        finding = None
        if len(log) >= FEWEST_ROWS and distinct > 1:
            if name not in named and name not in roles.categorical:
                finding = _identifier(name, kind, values, clustered=roles.cluster is not None)
            finding = finding or screen.examine(values, kind) or _undeclared_propensity(name, values, roles)
            if name in allowed and finding and not finding.leaves_out:  # It is meant to restrict the action.
                finding = None
        found[name] = ("category" if _names_a_thing(name, kind, values) else kind, finding)
    late = {name: one for name, (_, one) in found.items() if one and one.code == "after_action" and one.leaves_out}
    if len(late) > len(found) / 2 and not roles.randomised:  # Then wrong propensities are the likelier cause.
        found |= {name: (found[name][0], replace(one, leaves_out=False)) for name, one in late.items()}
    return found


def _names_a_thing(name: str, kind: Kind, values: np.ndarray) -> bool:
    """The number of a site or a product names it, and measures nothing."""
    if kind != "number" or not _ID_NAME.search(name):
        return False
    return len(np.unique(values)) <= MOST_LEVELS and _is_whole(values)


def _is_whole(values: np.ndarray) -> bool:
    return np.array_equal(values, np.round(values), equal_nan=True)


def _identifier(name: str, kind: Kind, values: np.ndarray, *, clustered: bool) -> Finding | None:
    seen = values[~np.isnan(values)]
    if kind == "date" or len(seen) < FEWEST_ROWS or not _is_whole(seen):
        return None
    distinct = len(np.unique(seen))
    by_name = bool(_ID_NAME.search(name)) and distinct > min(MOST_LEVELS, max(20, len(seen) / 10))
    if kind == "category":
        by_values = distinct > len(seen) / 2
    else:
        by_values = distinct == len(seen) and np.ptp(seen) < 2 * len(seen)
    if by_name and distinct < 0.95 * len(seen) and not clustered:
        cause = f"looks like an ID, and it repeats ({distinct:,} values in {len(seen):,} rows)"
        cure = f"If rows that share it belong together, the intervals are too narrow: add --cluster {name!r}."
        return Finding("repeated_id", cause, leaves_out=True, cure=cure)
    if by_name or by_values:
        cause = "looks like an ID" if by_name or kind == "number" else "looks like an ID or free text"
        return Finding("id_column", cause, leaves_out=True)
    return None


def _undeclared_propensity(name: str, values: np.ndarray, roles: Roles) -> Finding | None:
    if roles.records_propensities or not _PROPENSITY_NAME.search(name) or not np.all((values > 0) & (values <= 1)):
        return None
    cure = "If it is the probability of the logged action, it is no feature: pass it as --propensity."
    return Finding("undeclared_propensity", "is used as a feature, but is named like a propensity", cure=cure)
