"""A tree as an SQL expression that makes the decisions of `predict`."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol, cast

import numpy as np

from logged_bandits.logs.feature import Feature
from logged_bandits.logs.text_feature import TextFeature
from logged_bandits.policies import sql_text
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.tree_words import last_moment, order_of_actions, tested_feature
from logged_bandits.predictors.decision_tree import ANY_NUMBER, DecisionTree, Node, Split, leaves
from logged_bandits.tables.labels import YES


class Wording(Protocol):
    """How a database is asked about a cell. Each test is false or NULL for a gap, unless it asks for one."""

    def literal(self, text: str) -> str: ...

    def is_one_of(self, column: str, labels: Collection[str], keys: Collection[str]) -> str: ...

    def is_missing_label(self, column: str) -> str: ...

    def number(self, feature: Feature) -> str: ...

    def utc_time(self, feature: Feature) -> str: ...

    def moment(self, text: str) -> str: ...


def policy_as_sql(policy: Policy) -> str | None:
    """For DuckDB and PostgreSQL, if the policy is a tree that SQL can hold."""
    if policy.tree is None or text_read_by(policy):
        return None
    return TreeSql(policy, sql_text, policy.gates, np.ones(len(policy.actions), bool)).expression()


def text_read_by(policy: Policy) -> str | None:
    """A column of free text that the tree splits on. Databases part words in their own ways."""
    splits = (split for path, _ in leaves(cast(DecisionTree, policy.tree).root) for split, _ in path)
    features = (tested_feature(split, policy.encoder)[0] for split in splits)
    return next((feature.name for feature in features if isinstance(feature, TextFeature)), None)


@dataclass(frozen=True, eq=False)
class TreeSql:
    policy: Policy
    sql: Wording
    gates: list[tuple[str, ...]]
    is_open: np.ndarray

    def expression(self) -> str:
        """A CASE expression that names each row's action."""
        text = self._node(cast(DecisionTree, self.policy.tree).root, "")
        return text if text.startswith("CASE") else f"CASE WHEN 1 = 1 THEN {text} END"

    def _node(self, node: Node, indent: str) -> str:
        if not isinstance(node, Split):
            return self._leaf(node)
        test, branches = self._test(node)
        then, otherwise = (self._node(branch, indent + "    ") for branch in branches)
        return f"\n{indent}".join(["CASE", f"  WHEN {test}", f"  THEN {then}", f"  ELSE {otherwise}", "END"])

    def _test(self, split: Split) -> tuple[str, tuple[Node, Node]]:
        """A test, with the branches for when it holds and when it does not or is NULL."""
        feature, levels = tested_feature(split, self.policy.encoder)
        if feature.kind == "category":
            keys = [key for key, place in feature.places.items() if feature.known[place] in levels]
            tests = [self.sql.is_one_of(feature.name, list(filter(None, levels)), keys)] if keys else []
            tests += [self.sql.is_missing_label(feature.name)] if None in levels else []
            return " OR ".join(tests), (split.right, split.left)
        missing_goes_left = split.missing_goes_left if feature.typical is None else feature.typical <= split.threshold
        branches = (split.right, split.left) if missing_goes_left else (split.left, split.right)
        return self._passes(feature, split.threshold, above=missing_goes_left), branches

    def _passes(self, feature: Feature, threshold: float, *, above: bool) -> str:
        """Whether the value is there, and above the threshold or else at most that."""
        if feature.kind == "date":
            if abs(threshold) == ANY_NUMBER:
                return f"{self.sql.utc_time(feature)} IS NOT NULL"
            next_moment = str(last_moment(threshold) + np.timedelta64(1, "ms")).replace("T", " ")
            return f"{self.sql.utc_time(feature)} {'>=' if above else '<'} {self.sql.moment(next_moment)}"
        # Databases put NaN above every number, so both ends are bounded.
        value, limit, largest = self.sql.number(feature), sql_text.double(threshold), sql_text.double(ANY_NUMBER)
        if abs(threshold) == ANY_NUMBER:
            return f"{value} BETWEEN -{largest} AND {largest}"
        return f"{value} > {limit} AND {value} <= {largest}" if above else f"{value} BETWEEN -{largest} AND {limit}"

    def _leaf(self, action: int) -> str:
        policy = self.policy
        if action == len(policy.actions):
            return self.sql.literal(policy.deferral)
        branches: list[str] = []
        for one in filter(self.is_open.__getitem__, order_of_actions(policy, action)):
            columns, label = self.gates[one], self.sql.literal(policy.actions[one])
            if not columns:
                return f"CASE {' '.join(branches)} ELSE {label} END" if branches else label
            tests = [self.sql.is_one_of(column, ["1", "true", "yes"], sorted(YES)) for column in columns]
            test = tests[0] if len(tests) == 1 else " AND ".join(f"({one})" for one in tests)
            branches.append(f"WHEN {test} THEN {label}")
        return f"CASE {' '.join(branches)} END"
