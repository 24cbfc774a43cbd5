"""A tree in words, in the user's own column names and units."""

from typing import cast

import numpy as np

from logged_bandits.base.wording import printable
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.feature import Feature
from logged_bandits.logs.text_feature import TextFeature
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.rule import Rule
from logged_bandits.predictors.decision_tree import ANY_NUMBER, DecisionTree, Path, Split
from logged_bandits.tables.dates import MILLISECONDS_A_DAY


def path_in_words(path: Path, encoder: Encoder) -> str:
    needed = [test for at, test in enumerate(path) if not any(_implies(later, test) for later in path[at + 1 :])]
    return " and ".join(_in_words(split, left, encoder) for split, left in needed) or "every case"


def _implies(later: tuple[Split, bool], earlier: tuple[Split, bool]) -> bool:
    """Whether the later test is a tighter cut on the same side of the same column, also for a missing value."""
    (one, left), (other, same_side) = later, earlier
    is_tighter = one.threshold <= other.threshold if left else one.threshold >= other.threshold
    adds_missing = one.missing_goes_left == left != other.missing_goes_left
    return one.columns == other.columns and left == same_side and is_tighter and not adds_missing


def tested_feature(split: Split, encoder: Encoder) -> tuple[Feature, list[str | None]]:
    """The feature and, of a category, the levels that go right. None stands for a missing value."""
    columns = encoder.columns
    return columns[split.columns[0]][0], [columns[column][1] for column in split.columns]


def last_moment(days: float) -> np.datetime64:
    """The last millisecond that is read as at most so many days."""
    nearest = round(days * MILLISECONDS_A_DAY)
    return np.datetime64(nearest - (nearest / MILLISECONDS_A_DAY > days), "ms")


def _in_words(split: Split, left: bool, encoder: Encoder) -> str:
    feature, levels = tested_feature(split, encoder)
    name = printable(feature.name)
    if isinstance(feature, TextFeature):
        return f"{name} {'lacks' if left else 'has'} the word {' or '.join(printable(one or '') for one in levels)}"
    if feature.kind == "category":
        if left and feature.unmarked:
            return f"{name} is {printable(feature.unmarked[0])}"
        named = ["missing" if level is None else printable(level) for level in levels]
        which = named[0] if len(named) == 1 else f"one of ({', '.join(named)})"
        return f"{name} is {'not ' * left}{which}"
    takes_missing = split.missing_goes_left == left
    if abs(split.threshold) == ANY_NUMBER:
        return f"{name} is {'' if takes_missing else 'not '}missing"
    threshold = (
        np.datetime_as_string(last_moment(split.threshold), unit="auto")
        if feature.kind == "date"
        else f"{split.threshold:.15g}"
    )
    test = f"{name} {'<=' if left else '>'} {threshold}"
    return f"({test} or missing)" if takes_missing and feature.marks_missing else test


def fallback_order(policy: Policy) -> list[str] | None:
    """For a tree whose actions may be unavailable: the order in which others stand in for a leaf's."""
    if policy.tree is None or not any(policy.gates):
        return None
    return [policy.actions[one] for one in order_of_actions(policy)]


def order_of_actions(policy: Policy, first: int | None = None) -> list[int]:
    """The actions that a tree's leaf tries in turn, beginning with its own unless that is avoided."""
    avoided, fallback = cast(Rule, policy.rule).avoided, cast(DecisionTree, policy.tree).fallback
    return sorted(range(len(policy.actions)), key=lambda one: (avoided[one], one != first, -fallback[one]))
