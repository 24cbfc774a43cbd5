"""The best shallow tree on doubly robust scores: a rule that people can read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.learners.base import Learned, Learner
from logged_bandits.learners.constraints import Constraints
from logged_bandits.learners.task import PolicyTask
from logged_bandits.learners.tree_limits import TreeLoads
from logged_bandits.policies.limits import Prices
from logged_bandits.predictors.decision_tree import DecisionTree, Node, Split
from logged_bandits.trees.best import USUAL_TIME_LIMIT, BestTree, check_shape, search_tree
from logged_bandits.trees.limited import search_tree_within

_MOST_LEVELS_FOR_SUBSETS = 6
_MOST_RESAMPLED_ROWS = 20_000
_RESAMPLED_BINS, _LIMITED_BINS = 32, 12


class TreeProblem(NamedTuple):
    """What the search is given."""

    x: np.ndarray
    scores: np.ndarray
    min_leaf: int
    subsets: list[tuple[int, ...]]  # For each column of `x`, the encoded columns that it sums.
    taken: np.ndarray  # (n, k) the action that a row gets in a leaf of each action.

    def on_encoded_columns(self, node: Node) -> Node:
        if not isinstance(node, Split):
            return node
        left, right = map(self.on_encoded_columns, (node.left, node.right))
        return replace(node, columns=self.subsets[node.columns[0]], left=left, right=right)


@dataclass(kw_only=True)
class TreePolicy(Learner):
    """The best tree of at most `depth`. A leaf has `min_leaf` rows: by default 1%, and 20 at least."""

    name = "tree"
    tried_by_auto = False
    learns_to_defer = True
    refits = False  # The rule that people read is the one that was tested.

    depth: int = 2
    min_leaf: int | None = None
    time_limit: float = USUAL_TIME_LIMIT

    def check(self) -> None:
        super().check()
        check_shape(self.depth, self.min_leaf, self.time_limit)

    def learn(self, task: PolicyTask) -> Learned:
        problem = self._problem(task)
        best = search_tree(problem.x, problem.scores, self.depth, problem.min_leaf, None, self.time_limit)
        return self._learned(task, problem, best)

    def learn_within(self, task: PolicyTask, constraints: Constraints) -> Learned:
        """Its prices are 0, but can be raised to hold the limits on a table of new cases."""
        problem = self._problem(task)

        def search(loads: TreeLoads) -> BestTree | None:
            x, scores, min_leaf = problem[:3]
            return search_tree_within(x, scores, loads.predicted, loads.limits, self.depth, min_leaf)

        best, loads = TreeLoads.of(task, constraints, problem.taken).met_by(search, problem.x)
        learned = self._learned(task, problem, best)
        prices = Prices(0.0, np.zeros(task.sample.n_actions), seed=task.models.seed)
        return learned._replace(rule=replace(learned.rule, prices=prices), loads=loads)

    def _learned(self, task: PolicyTask, problem: TreeProblem, best: BestTree) -> Learned:
        sample = task.sample
        _, constant = task.best_single_action
        order = np.argsort(-constant.scorer.predict(sample.x[:1])[0], kind="stable")
        tree = DecisionTree(problem.on_encoded_columns(best.root), sample.n_actions - 1 - np.argsort(order))
        settings = {
            "depth": self.depth,
            "min_leaf": problem.min_leaf,
            "exact": best.exact,
            "bins": best.bins,
            "gap": best.gap / len(sample),
        }
        return Learned(replace(task.rule(tree), guard=None if task.caution is None else tree), settings, _notices(best))

    def resampled(self, task: PolicyTask, count: int, loads: TreeLoads | None) -> Iterator[Node]:
        """The trees of bootstrap samples of the rows or clusters, on the same scores."""
        problem = self._problem(task)
        unit = np.unique(task.sample.group, return_inverse=True)[1]
        units = unit.max() + 1
        share = min(_MOST_RESAMPLED_ROWS / len(unit), 1)
        rng = np.random.default_rng(task.models.seed)
        for _ in range(count):
            repeats = np.bincount(rng.integers(units, size=max(round(share * units), 1)), minlength=units)[unit]
            rows = repeats > 0
            scores = problem.scores[rows] * repeats[rows, None]
            min_leaf = max(round(problem.min_leaf * rows.mean()), 1)
            bins = _RESAMPLED_BINS if self.depth < 3 else None
            best: BestTree | None
            if loads is None:
                best = search_tree(problem.x[rows], scores, self.depth, min_leaf, bins, self.time_limit / count)
            else:
                weight = task.sample.weight
                own = loads.predicted[rows] * (repeats[rows] * weight.sum() / (repeats @ weight))[:, None, None]
                best = search_tree_within(
                    problem.x[rows], scores, own, loads.limits, self.depth, min_leaf, _LIMITED_BINS
                )
            if best:
                yield problem.on_encoded_columns(best.root)

    def _problem(self, task: PolicyTask) -> TreeProblem:
        sample = task.sample
        rows = np.arange(len(task.sample))
        # Where a leaf's action is not allowed, the row gets the best single action that is.
        instead = task.best_single_action[1].choose(sample.x, sample.permitted)[:, None]
        taken = np.where(task.allowed, np.arange(sample.n_actions), instead)
        scores = task.scores[rows[:, None], taken]
        # An action that no row may take must not win a tie with the one that stands in for it.
        scores[:, ~task.allowed.any(axis=0)] -= np.ptp(scores) + 1
        if task.caution is not None:
            # Deferring is one more action, which earns what was logged.
            forbidden = ~task.supported[rows[:, None], taken] * np.ptp(scores) * len(sample)
            scores = np.column_stack([scores - task.caution - forbidden, task.reward])
        subsets = _subsets(task.owners, task.sample.x)
        x = np.column_stack([sample.x[:, list(columns)].sum(axis=1) for columns in subsets]) if subsets else sample.x
        min_leaf = max(20, len(sample) // 100) if self.min_leaf is None else self.min_leaf
        return TreeProblem(x, scores * sample.weight[:, None], min_leaf, subsets, taken)


def _notices(best: BestTree) -> list[Notice]:
    if best.exact:
        return []
    causes = []
    if best.bins is not None:
        causes.append(f"thresholds were limited to {best.bins} quantiles of each feature")
    if best.gap > 0:
        causes.append("the search reached --time-limit")
    causes = causes or ["within limits, only the most promising trees were compared"]
    return [Notice.note("tree_not_exact", f"A better tree may exist: {' and '.join(causes)}.")]


def _subsets(owners: tuple[str, ...], x: np.ndarray) -> list[tuple[int, ...]]:
    """The encoded columns, and every way to part a category of a few levels in two."""
    subsets: list[tuple[int, ...]] = []
    for name in dict.fromkeys(owners):
        columns = [column for column, owner in enumerate(owners) if owner == name]
        if len(columns) > _MOST_LEVELS_FOR_SUBSETS or np.any(x[:, columns].sum(axis=1) > 1):  # Words are no levels.
            subsets += [(column,) for column in columns]
            continue
        largest = len(columns) // 2
        for size in range(1, max(largest, 1) + 1):
            # Of a half and the other half, one is enough.
            subsets += combinations(columns[1:] if 2 * size == len(columns) else columns, size)
    return subsets
