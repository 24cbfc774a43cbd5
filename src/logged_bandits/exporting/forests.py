"""Boosted trees as one TreeEnsemble, which is ONNX's only such operator in double precision."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from logged_bandits.exporting.graph import ML, Tensor
from logged_bandits.predictors.boosted_trees import CATEGORICAL, Trees, gap_goes_left
from logged_bandits.predictors.decision_tree import ANY_NUMBER
from logged_bandits.predictors.lightgbm_text import TreeText, read_model_text

_AT_MOST = 0  # The mode of a node.


@dataclass
class _Ensemble:
    roots: list[int] = field(default_factory=list)
    splits: list[tuple[int, float, bool, int, bool, int, bool]] = field(default_factory=list)
    leaves: list[tuple[int, float]] = field(default_factory=list)

    def add(self, tree: TreeText, output: int, code: int) -> None:
        """The tree as it is for one action, whose `code` settles the splits on the action."""

        def visit(node: int) -> tuple[int, bool]:
            """Its place, and whether that is among the leaves."""
            if node < 0:
                self.leaves.append((output, tree.leaf_value[~node]))
                return len(self.leaves) - 1, True
            kind, threshold = tree.decision_type[node], tree.threshold[node]
            if kind & CATEGORICAL:
                return visit(
                    (tree.left_child if tree.categories(int(threshold)) >> code & 1 else tree.right_child)[node]
                )
            test = tree.split_feature[node], min(threshold, ANY_NUMBER), gap_goes_left(kind, threshold)
            self.splits.append((*test, *visit(tree.left_child[node]), *visit(tree.right_child[node])))
            return len(self.splits) - 1, False

        root, is_leaf = visit(0 if len(tree.leaf_value) > 1 else -1)
        if is_leaf:  # A root must be a split.
            self.leaves.append(self.leaves[root])
            self.splits.append((0, 0.0, True, root, True, root + 1, True))
        self.roots.append(len(self.splits) - 1)


def boosted_scores(models: Sequence[Trees], x: Tensor) -> Tensor:
    """(n, models * k)"""
    ensemble, outputs = _Ensemble(), 0
    for trees in models:
        texts = read_model_text(trees.model)[2]
        for code in trees.codes.tolist():
            for text in texts if trees.reads_action else texts[code :: len(trees.codes)]:
                ensemble.add(text, outputs, code)
            outputs += 1
    columns, thresholds, gaps, left, left_is_leaf, right, right_is_leaf = zip(*ensemble.splits, strict=True)
    targets, values = zip(*ensemble.leaves, strict=True)
    whole_numbers = {
        "tree_roots": ensemble.roots,
        "nodes_featureids": columns,
        "nodes_missing_value_tracks_true": gaps,
        "nodes_truenodeids": left,
        "nodes_trueleafs": left_is_leaf,
        "nodes_falsenodeids": right,
        "nodes_falseleafs": right_is_leaf,
        "leaf_targetids": targets,
    }
    return x.then(
        "TreeEnsemble",
        domain=ML,
        n_targets=outputs,
        nodes_modes=np.full(len(columns), _AT_MOST, np.uint8),
        nodes_splits=np.array(thresholds, float),
        leaf_weights=np.array(values, float),
        **{name: list(map(int, numbers)) for name, numbers in whole_numbers.items()},
    )
