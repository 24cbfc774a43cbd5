"""A tree's leaves, each with its share of the held-out cases and its gain on them."""

from typing import Any

from logged_bandits.base.estimate import Estimate
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.intervals import Intervals
from logged_bandits.evaluation.tally import Tally
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.tree_export import path_in_words, tree_as_sql
from logged_bandits.predictors.decision_tree import DecisionTree, leaves
from logged_bandits.report.text import rules_text
from logged_bandits.results.plain import as_json
from logged_bandits.results.records import Leaf


def tree_findings(policy: Policy, tallies: dict[int, Tally], whole: Tally, evidence: Evidence) -> dict[str, Any]:
    """The result's `leaves`, `rules` and `sql`, if the policy is a tree. `tallies` are of the leaves that have rows."""
    tree = policy.rule.scorer
    if not isinstance(tree, DecisionTree):
        return {}
    found = []
    for leaf, (path, action) in enumerate(leaves(tree.root)):
        tally, gain = tallies.get(leaf), Estimate(None, None, None, None)
        if tally and tally.rows.units > 1:
            gain = Intervals.of(tally, evidence, whole.rows.units).gains()[0]
        share = tally.everyone.total / whole.everyone.total if tally else 0.0
        label = (*policy.actions, policy.deferral)[action]
        found.append(Leaf(path_in_words(path, policy.encoder), label, share, gain))
    return {"leaves": found, "rules": rules_text(as_json(found)), "sql": tree_as_sql(tree, policy)}
