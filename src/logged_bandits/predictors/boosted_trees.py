"""LightGBM's trees, scored in NumPy by testing every split at once (Lucchese et al. 2015).

A tree's leaves are bits, from left to right. A split that sends a row right rules out the leaves to its left, and the
row ends in the first leaf that is not ruled out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.base.stored import FieldsOnly, ensure, stored
from logged_bandits.predictors.decision_tree import ANY_NUMBER
from logged_bandits.predictors.lightgbm_text import MOST_LEAVES, TreeText, check_model_text, read_model_text

CATEGORICAL, _MISSING_GOES_LEFT, _SAW_MISSING = 1, 2, 8  # Bits of LightGBM's `decision_type`.
_TESTS_AT_ONCE = 2**17


def gap_goes_left(decision_type: int, threshold: float) -> bool:
    """Where the training rows had no gap, LightGBM reads one as 0."""
    return bool(decision_type & _MISSING_GOES_LEFT if decision_type & _SAW_MISSING else threshold >= 0)


class Tree(NamedTuple):
    """The lists of its splits on numbers, and its leaves from left to right."""

    columns: list[int]  # 2j for feature j if a gap goes left, or else 2j + 1.
    thresholds: list[float]
    left_leaves: list[int]
    ruled_out: list[int]  # By its splits on the action, for each action.
    values: list[float]

    @classmethod
    def of(cls, text: TreeText, codes: Sequence[int]) -> Self:
        """`codes` are the values of the one categorical feature, the action."""
        tree = cls([], [], [], [0] * len(codes), [])

        def visit(node: int) -> None:
            if node < 0:
                tree.values.append(text.leaf_value[~node])
                return
            first = len(tree.values)
            visit(text.left_child[node])
            left_leaves = (1 << len(tree.values)) - (1 << first)
            kind, threshold = text.decision_type[node], text.threshold[node]
            if kind & CATEGORICAL:
                go_left = text.categories(int(threshold))
                for action, code in enumerate(codes):
                    tree.ruled_out[action] |= 0 if go_left >> code & 1 else left_leaves
            else:
                tree.columns.append(2 * text.split_feature[node] + (not gap_goes_left(kind, threshold)))
                tree.thresholds.append(min(threshold, ANY_NUMBER))
                tree.left_leaves.append(left_leaves)
            visit(text.right_child[node])

        visit(0 if len(text.leaf_value) > 1 else -1)
        return tree


@dataclass(frozen=True, eq=False)
class Forest:
    features: int
    columns: np.ndarray  # (splits, trees), as are the next two. A smaller tree is filled up with idle splits.
    thresholds: np.ndarray
    left_leaves: np.ndarray
    ruled_out: np.ndarray  # (actions, trees)
    values: np.ndarray  # (trees, MOST_LEAVES)

    @classmethod
    def of(cls, trees: Sequence[Tree], features: int) -> Self:
        def stacked(lists: Sequence[list], width: int, kind: type) -> np.ndarray:
            return np.array([one + [0] * (width - len(one)) for one in lists], kind)

        columns, thresholds, left_leaves, ruled_out, values = zip(*trees, strict=True)
        splits = max(map(len, columns))
        return cls(
            features=features,
            columns=stacked(columns, splits, np.intp).T.copy(),
            thresholds=stacked(thresholds, splits, float).T.copy(),
            left_leaves=stacked(left_leaves, splits, np.uint32).T.copy(),
            ruled_out=np.array(ruled_out, np.uint32).T.copy(),
            values=stacked(values, MOST_LEAVES, float),
        )

    @classmethod
    def joined(cls, forests: Sequence[Self]) -> Self:
        splits = max(len(one.columns) for one in forests)
        of_splits = {
            name: np.hstack([np.pad(getattr(one, name), ((0, splits - len(one.columns)), (0, 0))) for one in forests])
            for name in ("columns", "thresholds", "left_leaves")
        }
        values = np.vstack([one.values for one in forests])
        ruled_out = np.hstack([one.ruled_out for one in forests])
        return cls(features=forests[0].features, **of_splits, ruled_out=ruled_out, values=values)

    def sums(self, x: np.ndarray, outputs: int = 1) -> np.ndarray:
        """(n, actions, outputs), where the trees take the outputs in turn."""
        ensure(x.shape[1] == self.features, "the features of the boosted trees")
        actions = len(self.ruled_out)
        found = np.empty((len(x), actions, outputs))
        step = max(_TESTS_AT_ONCE // (self.columns.size + self.ruled_out.size), 1)
        for start in range(0, len(x), step):
            values = self.leaf_values(x[start : start + step])
            found[start : start + step] = values.reshape(len(values), actions, -1, outputs).sum(axis=2)
        return found

    def leaf_values(self, x: np.ndarray) -> np.ndarray:
        """(n, actions, trees)"""
        filled = np.empty((*x.shape, 2))
        np.fmax(x, -np.inf, out=filled[:, :, 0])
        np.fmin(x, np.inf, out=filled[:, :, 1])
        goes_right = filled.reshape(len(x), -1).take(self.columns, axis=1) > self.thresholds
        ruled_out = np.bitwise_or.reduce(self.left_leaves * goes_right, axis=1)[:, None] | self.ruled_out
        leaf_number = np.bitwise_count(ruled_out ^ (ruled_out + 1))  # Of the lowest bit that is 0, counted from 1.
        return self.values.take(leaf_number + self._before_first_leaf)

    @cached_property
    def _before_first_leaf(self) -> np.ndarray:
        return np.arange(len(self.values)) * MOST_LEAVES - 1


@stored("trees")
@dataclass(frozen=True, eq=False)
class Trees(FieldsOnly):
    """Raw scores of one model with an output per action, or of one that reads the action as a last feature."""

    model: str
    codes: np.ndarray  # (k,) the number by which the model knows each action.
    reads_action: bool

    def check(self) -> None:
        check_model_text(self.model)
        ensure(sorted(self.codes) == list(range(len(self.codes))), "the codes of the boosted trees")

    @cached_property
    def forest(self) -> Forest:
        features, outputs, trees = read_model_text(self.model)
        ensure(outputs == (1 if self.reads_action else len(self.codes)), "the outputs of the boosted trees")
        codes = self.codes.tolist() if self.reads_action else [0]
        return Forest.of([Tree.of(tree, codes) for tree in trees], features - self.reads_action)

    def predict(self, x: np.ndarray) -> np.ndarray:
        if self.reads_action:
            return self.forest.sums(x)[:, :, 0]
        return self.forest.sums(x, outputs=len(self.codes))[:, 0, self.codes]
