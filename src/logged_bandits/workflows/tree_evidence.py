"""A tree's leaves, each with its share of the held-out cases and its gain on them."""

from typing import Any

import numpy as np

from logged_bandits.core.decision_tree import DecisionTree, follows, leaves
from logged_bandits.core.policy import Policy
from logged_bandits.core.results import Estimate, Leaf, as_json
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.scores import doubly_robust
from logged_bandits.report.rules import path_in_words, tree_as_sql
from logged_bandits.report.text import rules_text


def tree_findings(policy: Policy, x: np.ndarray, evidence: Evidence, target: np.ndarray) -> dict[str, Any]:
    """The result's `leaves`, `rules` and `sql`, if the policy is a tree. `x` is its view of the held-out rows."""
    tree, weight = policy.rule.scorer, evidence.sample.weight
    if not isinstance(tree, DecisionTree):
        return {}
    found = []
    for path, action in leaves(tree.root):
        rows = follows(path, x)
        gain = (
            doubly_robust(evidence.take(rows), target[rows]).gains()[0]
            if rows.sum() > 1
            else Estimate(None, None, None, None)
        )
        label = (*policy.actions, policy.deferral)[action]
        found.append(Leaf(path_in_words(path, policy.encoder), label, weight[rows].sum() / weight.sum(), gain))
    return {"leaves": found, "rules": rules_text(as_json(found)), "sql": tree_as_sql(tree, policy)}
