"""What a result says of a tree: each leaf's held-out gain, and whether another sample would give the same splits."""

from dataclasses import dataclass

import numpy as np

from logged_bandits.base.estimate import UNKNOWN, Estimate
from logged_bandits.base.hashing import some_rows
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.inference.tally import Tally
from logged_bandits.learners.procedure import PolicyFit, with_caution
from logged_bandits.learners.tree import TreePolicy
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.tree_words import path_in_words
from logged_bandits.predictors.decision_tree import Node, Split, leaf_actions, leaves

_RESAMPLES = 20
_MOST_COMPARED_ROWS = 10_000
_ALIKE = 0.8  # The correlation of two splits' sides. Cuts at the median and at the 60th percentile have 0.82.


@dataclass(frozen=True)
class Leaf:
    condition: str
    action: str
    share: float
    gain: Estimate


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


@dataclass(frozen=True)
class SplitStability:
    condition: str
    share: float  # Of the resamples, those whose tree has a like split.


@dataclass(frozen=True, kw_only=True)
class TreeStability:
    resamples: int
    agreement: float  # The mean share of cases that a resample's tree decides alike.
    splits: list[SplitStability]


def tree_stability(fit: PolicyFit, policy: Policy) -> TreeStability | None:
    """None unless the policy is a tree. It reads the training rows alone."""
    tree = policy.tree
    if tree is None or not isinstance(learner := fit.tested.choice.learner, TreePolicy):
        return None
    task = with_caution(fit.task) if fit.saved.learned.rule.guard else fit.task
    if not (others := list(learner.resampled(task, _RESAMPLES, fit.tested.learned.loads))):
        return None
    x = task.sample.x[some_rows(len(task.sample), _MOST_COMPARED_ROWS)]
    owners = task.owners

    def recurs(split: Split, root: Node) -> bool:
        on_same_feature = (one for one in _splits(root) if owners[one.columns[0]] == owners[split.columns[0]])
        return any(_correlation(split.goes_left(x), one.goes_left(x)) >= _ALIKE for one in on_same_feature)

    def stability(split: Split) -> SplitStability:
        share = float(np.mean([recurs(split, root) for root in others]))
        return SplitStability(path_in_words(((split, False),), policy.encoder), share)

    splits = map(stability, _splits(tree.root))
    agreement = np.mean([leaf_actions(root, x) == leaf_actions(tree.root, x) for root in others])
    return TreeStability(resamples=len(others), agreement=float(agreement), splits=list(dict.fromkeys(splits)))


def _splits(root: Node) -> list[Split]:
    """From the root down."""
    return list(dict.fromkeys(split for path, _ in leaves(root) for split, _ in path))


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """The absolute correlation, since it does not matter which side of a split is called left."""
    spread = first.std() * second.std()
    return float(abs(np.mean(first & second) - first.mean() * second.mean()) / spread) if spread else 0.0
