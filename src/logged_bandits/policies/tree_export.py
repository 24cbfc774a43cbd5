"""A tree in the user's own column names and units: in words, and as SQL."""

from collections.abc import Sequence

import numpy as np

from logged_bandits.base.wording import printable
from logged_bandits.logs.encoder import Encoder, Feature
from logged_bandits.logs.role_columns import NO, YES
from logged_bandits.policies.policy import Policy
from logged_bandits.predictors.decision_tree import ANY_NUMBER, DecisionTree, Node, Path, Split
from logged_bandits.tables.labels import MISSING_LABELS, key_of


def path_in_words(path: Path, encoder: Encoder) -> str:
    return " and ".join(_in_words(split, left, encoder) for split, left in path) or "every case"


def _tested(split: Split, encoder: Encoder) -> tuple[Feature, list[str | None]]:
    """The feature and, of a category, the levels that go right. None stands for a missing value."""
    columns = encoder.columns
    return columns[split.columns[0]][0], [columns[column][1] for column in split.columns]


def _moment(days: float) -> np.datetime64:
    return np.datetime64(int(np.floor(days * 86_400_000)), "ms")


def _in_words(split: Split, left: bool, encoder: Encoder) -> str:
    feature, levels = _tested(split, encoder)
    name = printable(feature.name)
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
        np.datetime_as_string(_moment(split.threshold), unit="auto")
        if feature.kind == "date"
        else f"{split.threshold:.15g}"
    )
    test = f"{name} {'<=' if left else '>'} {threshold}"
    return f"({test} or missing)" if takes_missing and feature.marks_missing else test


def policy_as_sql(policy: Policy) -> str | None:
    """For a tree, a CASE expression that gives `predict`'s decisions on a table whose numbers and dates are typed."""
    tree = policy.rule.scorer
    if not isinstance(tree, DecisionTree):
        return None

    def write(node: Node, indent: str) -> str:
        if not isinstance(node, Split):
            return _leaf(node, tree, policy)
        test, (then, otherwise) = _sql_test(node, policy.encoder)
        lines = [
            f"  WHEN {test}",
            f"  THEN {write(then, indent + '    ')}",
            f"  ELSE {write(otherwise, indent + '    ')}",
            "END",
        ]
        return f"\n{indent}".join(["CASE", *lines])

    sql = write(tree.root, "")
    return sql if sql.startswith("CASE") else f"CASE WHEN TRUE THEN {sql} END"


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _is_one_of(column: str, spellings: Sequence[str], *, any_case: bool = True) -> str:
    text = f"TRIM(CAST({_identifier(column)} AS VARCHAR))"
    listed = ", ".join(
        f"LOWER({_literal(one)})" if any_case and not one.isascii() else _literal(one.lower() if any_case else one)
        for one in dict.fromkeys(spellings)
    )
    return f"{f'LOWER({text})' if any_case else text} IN ({listed})"


def _sql_test(split: Split, encoder: Encoder) -> tuple[str, tuple[Node, Node]]:
    """A test, with the branches for when it holds and when it does not or is NULL."""
    feature, levels = _tested(split, encoder)
    column = _identifier(feature.name)
    if feature.kind == "category":
        # A database may have typed the column, so that 3 reads back as 3.0 and yes as true.
        spellings = [level for level in levels if level is not None]
        spellings += [f"{level}.0" for level in spellings if level.isdigit()]
        if all(key_of(level) in YES | NO for level in (*feature.levels, *feature.unmarked)):
            spellings += ["true" if key_of(level) in YES else "false" for level in spellings]
        tests = [_is_one_of(feature.name, spellings)] if spellings else []
        if None in levels:
            tests += [f"{column} IS NULL", _is_one_of(feature.name, sorted(MISSING_LABELS), any_case=False)]
        return " OR ".join(tests), (split.right, split.left)
    missing_goes_left = split.missing_goes_left if feature.typical is None else feature.typical <= split.threshold
    branches = (split.right, split.left) if missing_goes_left else (split.left, split.right)
    if abs(split.threshold) == ANY_NUMBER:
        return f"{column} IS NOT NULL", branches
    sign = ">" if missing_goes_left else "<="
    if feature.kind == "date":
        return (
            f"CAST({column} AS TIMESTAMP) {sign} TIMESTAMP '{str(_moment(split.threshold)).replace('T', ' ')}'",
            branches,
        )
    return f"CAST({column} AS DOUBLE PRECISION) {sign} {split.threshold!r}", branches


def _leaf(action: int, tree: DecisionTree, policy: Policy) -> str:
    if action == len(policy.actions):
        return _literal(policy.deferral)
    order = sorted(
        range(len(policy.actions)), key=lambda one: (policy.rule.avoided[one], one != action, -tree.fallback[one])
    )
    branches: list[str] = []
    for one in order:
        column = policy.available_columns[one]
        label = _literal(policy.actions[one])
        if column is None:
            return f"CASE {' '.join(branches)} ELSE {label} END" if branches else label
        branches.append(f"WHEN {_is_one_of(column, [*sorted(YES), '1.0'])} THEN {label}")
    return f"CASE {' '.join(branches)} END"
