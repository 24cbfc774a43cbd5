"""LightGBM's model text: reading it, taking cases' values out of it, and checking that of a file."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from logged_bandits.base.disclosure import rounded_cuts
from logged_bandits.base.stored import ensure

MOST_LEAVES = 31
_BESIDE_ZERO = 1e-34  # LightGBM also cuts just beside 0, wherever the values lie.
_WHAT = "the boosted trees"
_TREE = re.compile(r"Tree=\d+\n(\w+=[-+.\deinfa ]*\n)+\n\n", re.ASCII)
_END_OF_TREES = "end of trees\n"
_OF_SPLITS = ("split_feature", "split_gain", "threshold", "decision_type", "left_child", "right_child")
_OF_CUTS = ("split_feature", "threshold", "decision_type")
_OF_INNER_NODES = ("internal_value", "internal_weight", "internal_count")
_OF_LEAVES = ("leaf_value", "leaf_weight", "leaf_count")
_COUNTS_AND_INDICES = re.compile("num_.*|.*_(feature|type|child|count)|cat_.*")


class TreeText(NamedTuple):
    """The entries of a tree that predictions need. Child -1 is leaf 0, and -2 is leaf 1."""

    split_feature: list[int]
    threshold: list[float]
    decision_type: list[int]
    left_child: list[int]
    right_child: list[int]
    leaf_value: list[float]
    cat_boundaries: list[int]
    cat_threshold: list[int]

    def categories(self, position: int) -> int:
        """The set that a categorical split sends left, as bits."""
        words = self.cat_threshold[self.cat_boundaries[position] : self.cat_boundaries[position + 1]]
        return sum(word << 32 * place for place, word in enumerate(words))


def read_model_text(text: str) -> tuple[int, int, list[TreeText]]:
    """The numbers of features and of outputs, and the trees: round by round, with one for each output."""
    top, *blocks = text.partition(_END_OF_TREES)[0].split("\nTree=")
    header = _entries(top)

    def tree(entries: dict[str, str]) -> TreeText:
        kinds = {key: int if _COUNTS_AND_INDICES.fullmatch(key) else float for key in TreeText._fields}
        return TreeText._make(list(map(kind, entries.get(key, "").split())) for key, kind in kinds.items())

    return int(header["max_feature_idx"]) + 1, int(header["num_class"]), [tree(_entries(one)) for one in blocks]


def without_values(text: str, x: np.ndarray) -> str:
    """The same trees on their training rows x, with round cuts.

    LightGBM cuts at the exact midpoint of two rows' values, and lists the extremes of whichever rows it was given.
    """
    head, end, tail = text.partition(_END_OF_TREES)
    top, *blocks = re.split(r"(?m)^(?=Tree=)", head)
    trees = [_entries(block) for block in blocks]
    # Of each split: its feature, or None if it tests a set of categories, and its threshold.
    splits = [
        [
            (None if int(kind) % 2 else int(feature), cut)
            for feature, cut, kind in zip(*(tree[key].split() for key in _OF_CUTS), strict=True)
        ]
        for tree in trees
    ]
    cuts = defaultdict(list)
    for feature, cut in {split for of_tree in splits for split in of_tree}:
        if feature is not None and abs(float(cut)) > _BESIDE_ZERO:
            cuts[feature].append(cut)
    rounded: dict[tuple[int | None, str], str] = {
        (feature, cut): repr(new)
        for feature, old in cuts.items()
        for cut, new in zip(old, rounded_cuts(np.array(old, float), x[:, feature]).tolist(), strict=True)
    }
    blocks = [
        _with_entry(block, "threshold", [rounded.get(split, split[1]) for split in of_tree])
        for block, of_tree in zip(blocks, splits, strict=True)
    ]
    top = _with_entry(top, "feature_infos", ["none"] * x.shape[1])
    return "".join([_with_entry(top, "tree_sizes", [str(len(block)) for block in blocks]), *blocks, end, tail])


def _with_entry(block: str, key: str, values: list[str]) -> str:
    return re.sub(rf"(?m)^{key}=.*$", f"{key}={' '.join(values)}", block, count=1)


def check_model_text(text: str) -> None:
    top = text.partition("\n\n")[0]
    ensure(re.fullmatch(r"tree(\n\w+=[ -~]*)+", top, re.ASCII), _WHAT)
    header = _entries(top)
    outputs = int(header["num_class"])
    features = int(header["max_feature_idx"]) + 1
    sizes = [int(size) for size in header["tree_sizes"].split()]
    ensure(0 < outputs == int(header["num_tree_per_iteration"]) and len(sizes) % outputs == 0 and sizes, _WHAT)
    ensure(header["objective"] in ("regression", "binary sigmoid:1", f"multiclass num_class:{outputs}"), _WHAT)
    ensure(len(header["feature_names"].split()) == len(header["feature_infos"].split()) == features, _WHAT)
    start = len(top) + 2
    for size in sizes:
        ensure(_TREE.fullmatch(text, start, start + size), _WHAT)
        _check_tree(text[start : start + size], features)
        start += size
    ensure(text.startswith(_END_OF_TREES, start) and text.endswith("pandas_categorical:null\n"), _WHAT)


def _entries(block: str) -> dict[str, str]:
    """The `key=value` lines below a block's first."""
    lines = block.strip("\n").split("\n")[1:]
    entries = dict(line.split("=") for line in lines)
    ensure(len(entries) == len(lines), _WHAT)
    return entries


def _check_tree(text: str, features: int) -> None:
    tree = {
        key: np.array(values.split(), np.int64 if _COUNTS_AND_INDICES.fullmatch(key) else float)
        for key, values in _entries(text).items()
    }
    (leaves,), (categories,) = tree["num_leaves"], tree["num_cat"]
    ensure(tree["is_linear"].tolist() == [0] and len(tree["shrinkage"]) == 1, _WHAT)
    ensure(0 < len(tree["leaf_value"]) == leaves <= MOST_LEAVES and np.isfinite(tree["leaf_value"]).all(), _WHAT)
    if leaves == 1:
        ensure(categories == 0, _WHAT)
        return
    ensure(all(len(tree[key]) == leaves for key in _OF_LEAVES), _WHAT)
    ensure(all(len(tree[key]) == leaves - 1 for key in (*_OF_SPLITS, *_OF_INNER_NODES)), _WHAT)
    ensure(0 <= tree["split_feature"].min() <= tree["split_feature"].max() < features, _WHAT)
    # Each leaf (-1, -2, ...) and each split but the root is a child once, so every path from the root ends.
    children = np.sort(np.concatenate([tree["left_child"], tree["right_child"]]))
    ensure(np.array_equal(children, np.r_[-leaves:0, 1 : leaves - 1]), _WHAT)
    sets = tree["threshold"][tree["decision_type"] % 2 == 1]  # A categorical split names its set of categories.
    ensure(np.array_equal(np.sort(sets), np.arange(len(sets))) and len(sets) == categories, _WHAT)
    if categories:
        bounds = tree["cat_boundaries"]
        ensure(len(bounds) == categories + 1 and np.all(np.diff(bounds) >= 0), _WHAT)
        ensure((bounds[0], bounds[-1]) == (0, len(tree["cat_threshold"])), _WHAT)
