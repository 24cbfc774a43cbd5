"""A tree's leaves, each with its share of the held-out cases and its gain on them."""

from dataclasses import dataclass

import numpy as np

from logged_bandits.base.estimate import UNKNOWN, Estimate
from logged_bandits.evaluation.assignment import Assignment
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.gains import gain_tally_of
from logged_bandits.inference.tally import Tally
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.rule import Rule
from logged_bandits.policies.tree_words import path_in_words
from logged_bandits.predictors.decision_tree import DecisionTree, follows, leaves


@dataclass(frozen=True)
class Leaf:
    condition: str
    action: str
    share: float
    gain: Estimate


def leaf_tallies(
    rule: Rule, evidence: Evidence, x: np.ndarray, policy: Assignment, baseline: Assignment | None
) -> dict[int, Tally]:
    """Of the leaves that have rows, by their position. Other rules than trees have none."""
    if not isinstance(rule.scorer, DecisionTree):
        return {}
    masks = [follows(path, x) for path, _ in leaves(rule.scorer.root)]
    return {leaf: gain_tally_of(rows, evidence, policy, baseline) for leaf, rows in enumerate(masks) if rows.any()}


def leaf_gains(policy: Policy, tallies: dict[int, Tally], whole: Tally, evidence: Evidence) -> list[Leaf] | None:
    """None unless the policy is a tree. `whole` is the gain's tally of all the leaves."""
    tree = policy.tree
    if tree is None:
        return None
    labels = (*policy.actions, policy.deferral)
    found = []
    for leaf, (path, action) in enumerate(leaves(tree.root)):
        tally = tallies.get(leaf)
        gain = UNKNOWN
        if tally and tally.rows.units > 1:
            gain = evidence.intervals(tally, whole.rows.units).gain()
        share = tally.total_weight / whole.total_weight if tally and whole.total_weight else 0.0
        found.append(Leaf(condition=path_in_words(path, policy.encoder), action=labels[action], share=share, gain=gain))
    return found
