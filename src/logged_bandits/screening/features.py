"""Choosing the features: IDs and plain leaks are left out and named, and doubtful columns are pointed out."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from logged_bandits.base.disclosure import FEWEST_CASES, shared_by_many
from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.wording import counted, quoted
from logged_bandits.logs.feature import Feature
from logged_bandits.logs.finding import Finding
from logged_bandits.logs.list_feature import ListFeature
from logged_bandits.logs.log import Log
from logged_bandits.logs.roles import Roles
from logged_bandits.logs.text_feature import TextFeature, is_free_text
from logged_bandits.screening.chance import FEWEST
from logged_bandits.screening.columns import (
    check_width,
    feature_columns,
    ignored_columns,
    is_list_feature,
    is_long_text,
    named_columns,
)
from logged_bandits.screening.identifiers import as_identifier, names_a_thing
from logged_bandits.screening.suspicion import KEEP_IT, Suspicion, say_which
from logged_bandits.screening.timing import TimingScreen
from logged_bandits.tables.labels import key_of
from logged_bandits.tables.lists import holds_lists
from logged_bandits.tables.served_columns import CHOSEN_ACTION, served_columns
from logged_bandits.tables.style import Kind
from logged_bandits.tables.table import Table

_PROPENSITY_NAME = re.compile(r"propensit|pscore|action_prob|logging_prob", re.IGNORECASE)


def choose_features(log: Log) -> tuple[list[Feature], list[Finding], list[Notice]]:
    """The features, what speaks against any column, and notices about how the columns were read."""
    table = log.table
    roles = log.roles
    named = named_columns(table, roles)
    unit = log.sample.group
    kinds: dict[str, Kind] = {}
    found_unit = log.unit_key and log.unit_key.column
    candidates = [name for name in feature_columns(table, roles) if name != found_unit]
    candidates, of_few_events = _without_rare_event_features(table, candidates, unit)
    check_width(table, candidates)
    notices = _asides_left_out(table, roles) + of_few_events
    context = log.space.context
    features = [Feature(context, "category", log.space.context_levels(log.census))] if context else []
    for name in candidates:
        if is_list_feature(table, name, roles):
            feature, found = ListFeature.of(table, name)
            features += [feature] if feature.width else []
            notices += found
        elif table.is_nested(name):
            notices.append(Notice("unusable_column", f"Left out {name!r}: it holds lists or records.", name))
        elif name == roles.cluster:
            message = (
                f"Left out {name!r}: it is the --cluster, so a model is always tested on clusters that it never saw. "
                "It is adjusted for as a group if it influences the action."
            )
            notices.append(Notice.note("cluster_not_a_feature", message, name))
        elif is_long_text(table, name, roles):
            message = f"Left out {name!r}: it holds long free text. Name it in --features to use its words."
            notices.append(Notice("unusable_column", message, name))
        elif name in named and name not in roles.categorical and is_free_text(table, name):
            features.append(TextFeature.of_text(table, name, FEWEST_CASES))
        else:
            kinds[name] = "category" if name in roles.categorical or table.is_categorical(name) else table.kind(name)
    if not kinds:
        return features, [], notices
    examined = _examined(log, kinds, named)
    findings = []
    for name, (kind, suspicion) in examined.items():
        is_named = name in named
        if suspicion and suspicion.is_left_out(named=is_named):
            findings.append(suspicion.finding(Feature.fit(table, name, kind, unit), named=False))
            continue
        features.append(_usable(Feature.fit(table, name, kind, unit), table, named=is_named))
        findings += [suspicion.finding(features[-1], named=is_named)] if suspicion else []
        notices += _merged_spellings(table, name, unit) if kind == "category" else []
    allowed = roles.allowed_columns(table)
    if constant := [name for name in kinds if name not in examined and name not in allowed]:
        rows = "every row" if log.scope == "whole" else "every sampled row"
        notices.append(Notice.note("constant_column", f"Left out {quoted(constant, 100)}: the same in {rows}."))
    return features, findings, notices


def _without_rare_event_features(table: Table, names: list[str], unit: np.ndarray) -> tuple[list[str], list[Notice]]:
    """A sparse feature, such as `user=Tom`, is really a category's level, so it is left out if few rows have it."""
    if table.sparse is None or len(table) < 2 * FEWEST_CASES:  # So few events would keep no feature.
        return names, []

    def is_shared(name: str) -> bool:
        return bool(shared_by_many(np.where(table.numbers(name).values == 0, -1, 0), unit, 1)[0])

    kept = [name for name in names if name not in table.sparse or is_shared(name)]
    message = f"Left out {counted(len(names) - len(kept), 'feature')} that under {FEWEST_CASES} events have."
    return kept, [Notice("features_capped", message)] * (len(kept) < len(names))


def _merged_spellings(table: Table, name: str, unit: np.ndarray) -> list[Notice]:
    labels = table.labels(name)
    if not labels.merged:
        return []
    spelling, level = labels.merged[0]
    example = f", such as {spelling!r} into {level!r}"
    is_shared = shared_by_many(labels.codes, unit, len(labels.names))[labels.names.index(level)]
    message = f"In {name!r}, spellings were merged{example}."
    return [Notice("labels_merged", message, name, withheld=(example, example if is_shared else ""))]


def _usable(feature: Feature, table: Table, *, named: bool) -> Feature:
    """Refuse a named column that would change nothing. One whose values mostly repeat may still serve as a group."""
    if named and feature.kind == "category" and not feature.levels:
        counts = table.labels(feature.name).counts
        if len(counts) > max(counts.sum() / 2, 1):
            raise InputError(
                f"--features names {feature.name!r}, but it seems to be an ID: hardly any value repeats, so no "
                "model could use it. Leave it out, or turn it into a few categories or numbers."
            )
    return feature


def choose_item_features(
    table: Table, id_column: str, *, features: Sequence[str], ignore: Sequence[str], categorical: Sequence[str]
) -> tuple[list[Feature], list[Notice]]:
    """The features of a table that describes the actions, one in each row. By default, every usable column."""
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
        if name in map(table.find, features) and name not in categories and is_free_text(table, name):
            chosen.append(TextFeature.of_text(table, name, fewest_rows=2))
            continue
        kind: Kind = "category" if name in categories or table.is_categorical(name) else table.kind(name)
        values = table.comparable(name, kind)
        if name not in (*named, *categories) and (suspicion := as_identifier(name, kind, values)):
            notices.append(suspicion.finding(Feature(name, kind), named=False).notice)
        elif len(np.unique(values)) > 1:
            kind = "category" if names_a_thing(name, kind, values) else kind
            chosen.append(_usable(Feature.fit(table, name, kind), table, named=name in map(table.find, features)))
    return [feature for feature in chosen if feature.width], notices


def _asides_left_out(table: Table, roles: Roles) -> list[Notice]:
    settled = {*roles.columns(table), *ignored_columns(table, roles)}
    if roles.features is not None:
        return []
    notices = [
        Notice.note("not_a_feature", f"Left out {name!r}: {reason}. {KEEP_IT}", name)
        for name, reason in table.asides.items()
        if name not in settled
    ]
    served = [name for name in served_columns(table.names) if name not in settled]
    if served and key_of(roles.action) != CHOSEN_ACTION:  # A log that `predict` wrote is expected to have them.
        message = f"Left out {quoted(served)}: `predict` wrote these columns, so they do not describe the case."
        notices.append(Notice.note("added_by_predict", message))
    return notices


def _examined(log: Log, kinds: dict[str, Kind], named: set[str]) -> dict[str, tuple[Kind, Suspicion | None]]:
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
        suspicion = None
        if len(log) >= FEWEST and distinct > 1:
            if name not in named and name not in roles.categorical:
                suspicion = as_identifier(name, kind, values)
            suspicion = suspicion or screen.examine(name, values, kind) or _undeclared_propensity(name, values, roles)
            # A column that says which actions are allowed is meant to restrict the action.
            if name in allowed and suspicion and (suspicion.question or not suspicion.leaves_out):
                suspicion = suspicion if log.propensity is not None and suspicion.question else None
        found[name] = ("category" if names_a_thing(name, kind, values) else kind, suspicion)
    late = {name: one for name, (_, one) in found.items() if one and one.kind == "after_action"}
    if len(late) > len(found) / 2 and not roles.randomised:  # Then wrong propensities are the likelier reading.
        found |= {name: (found[name][0], replace(one, leaves_out=False)) for name, one in late.items()}
    return found


def _undeclared_propensity(name: str, values: np.ndarray, roles: Roles) -> Suspicion | None:
    if roles.records_propensities or not _PROPENSITY_NAME.search(name) or not np.all((values > 0) & (values <= 1)):
        return None
    return Suspicion(
        "undeclared_propensity",
        "is named like a propensity",
        leaves_out=True,
        cure=f"If it is the probability of the logged action, pass it as --propensity. {say_which(name)}",
        question="may be the probability of the logged action, or a score that was known beforehand",
    )
