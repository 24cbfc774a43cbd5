"""A tree as an SQL expression that makes the decisions of `predict`."""

import numpy as np

from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.feature import Feature
from logged_bandits.policies import sql_text as sql
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.tree_words import last_moment, order_of_actions, tested_feature
from logged_bandits.predictors.decision_tree import ANY_NUMBER, Node, Split
from logged_bandits.tables.labels import YES


def policy_as_sql(policy: Policy) -> str | None:
    """For a tree, a CASE expression that names each row's action."""
    tree = policy.tree
    if tree is None:
        return None

    def write(node: Node, indent: str) -> str:
        if not isinstance(node, Split):
            return _leaf(node, policy)
        test, (then, otherwise) = _test(node, policy.encoder)
        deeper = indent + "    "
        lines = ["CASE", f"  WHEN {test}", f"  THEN {write(then, deeper)}", f"  ELSE {write(otherwise, deeper)}", "END"]
        return f"\n{indent}".join(lines)

    text = write(tree.root, "")
    return text if text.startswith("CASE") else f"CASE WHEN TRUE THEN {text} END"


def _test(split: Split, encoder: Encoder) -> tuple[str, tuple[Node, Node]]:
    """A test, with the branches for when it holds and when it does not or is NULL."""
    feature, levels = tested_feature(split, encoder)
    if feature.kind == "category":
        keys = [key for key, place in feature.places.items() if feature.known[place] in levels]
        tests = [sql.is_one_of(feature.name, list(filter(None, levels)), keys)] if keys else []
        tests += [sql.is_missing_label(feature.name)] if None in levels else []
        return " OR ".join(tests), (split.right, split.left)
    missing_goes_left = split.missing_goes_left if feature.typical is None else feature.typical <= split.threshold
    branches = (split.right, split.left) if missing_goes_left else (split.left, split.right)
    return _passes(feature, split.threshold, above=missing_goes_left), branches


def _passes(feature: Feature, threshold: float, *, above: bool) -> str:
    """Whether the value is there, and above the threshold or else at most that."""
    if feature.kind == "date":
        if abs(threshold) == ANY_NUMBER:
            return f"{sql.utc_time(feature)} IS NOT NULL"
        next_moment = str(last_moment(threshold) + np.timedelta64(1, "ms")).replace("T", " ")
        return f"{sql.utc_time(feature)} {'>=' if above else '<'} TIMESTAMP '{next_moment}'"
    # Databases put NaN above every number, so both ends are bounded.
    value, limit, largest = sql.number(feature), sql.double(threshold), sql.double(ANY_NUMBER)
    if abs(threshold) == ANY_NUMBER:
        return f"{value} BETWEEN -{largest} AND {largest}"
    return f"{value} > {limit} AND {value} <= {largest}" if above else f"{value} BETWEEN -{largest} AND {limit}"


def _leaf(action: int, policy: Policy) -> str:
    if action == len(policy.actions):
        return sql.literal(policy.deferral)
    branches: list[str] = []
    for one in order_of_actions(policy, action):
        columns = policy.gates[one]
        label = sql.literal(policy.actions[one])
        if not columns:
            return f"CASE {' '.join(branches)} ELSE {label} END" if branches else label
        tests = [sql.is_one_of(column, ["1", "true", "yes"], sorted(YES)) for column in columns]
        test = tests[0] if len(tests) == 1 else " AND ".join(f"({one})" for one in tests)
        branches.append(f"WHEN {test} THEN {label}")
    return f"CASE {' '.join(branches)} END"
