"""A decision tree on encoded features."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from logged_bandits.base.stored import ensure, stored

ANY_NUMBER = sys.float_info.max  # As a threshold, it parts the missing values from all others.


@stored("split")
@dataclass(frozen=True)
class Split:
    columns: tuple[int, ...]  # Their sum is tested: one number, or the indicators of some levels.
    threshold: float
    missing_goes_left: bool
    left: "Split | int"  # Where the sum is at most the threshold. A number is a leaf's action.
    right: "Split | int"

    def goes_left(self, x: np.ndarray) -> np.ndarray:
        values = x[:, list(self.columns)].sum(axis=1)
        return np.where(np.isnan(values), self.missing_goes_left, values <= self.threshold)


Node = Split | int
Path = tuple[tuple[Split, bool], ...]  # Each split on the way to a leaf, and whether it went left.


def leaves(node: Node, path: Path = ()) -> Iterator[tuple[Path, int]]:
    if isinstance(node, Split):
        yield from leaves(node.left, (*path, (node, True)))
        yield from leaves(node.right, (*path, (node, False)))
    else:
        yield path, node


def follows(path: Path, x: np.ndarray) -> np.ndarray:
    return np.logical_and.reduce([np.ones(len(x), bool), *(split.goes_left(x) == left for split, left in path)])


def leaf_actions(node: Node, x: np.ndarray) -> np.ndarray:
    if not isinstance(node, Split):
        return np.full(len(x), node)
    return np.where(node.goes_left(x), leaf_actions(node.left, x), leaf_actions(node.right, x))


@stored("decision tree")
@dataclass(frozen=True, eq=False)
class DecisionTree:
    """Scores its leaf's action highest, then the others in one fixed order. Leaf k defers to current practice."""

    root: Node
    fallback: np.ndarray  # (k,) each action's rank where the leaf's is unavailable; higher is better.

    def check(self) -> None:
        ensure(sorted(self.fallback) == list(range(len(self.fallback))), "the tree's order of actions")
        for path, action in leaves(self.root):
            ensure(0 <= action <= len(self.fallback), "a leaf of the tree")
            ensure(all(min(split.columns) >= 0 for split, _ in path), "a split of the tree")

    def predict(self, x: np.ndarray) -> np.ndarray:
        k = len(self.fallback)
        return np.where(leaf_actions(self.root, x)[:, None] == np.arange(k), k, self.fallback).astype(float)

    def defers(self, x: np.ndarray, chosen: np.ndarray, available: np.ndarray) -> np.ndarray:
        return leaf_actions(self.root, x) == len(self.fallback)
