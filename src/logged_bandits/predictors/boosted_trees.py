"""Boosted trees, kept as LightGBM's text."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logged_bandits.base.stored import FieldsOnly, ensure, stored
from logged_bandits.predictors.forest import Forest, Tree
from logged_bandits.predictors.lightgbm_text import check_model_text, read_model_text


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
        text = read_model_text(self.model)
        ensure(text.outputs == (1 if self.reads_action else len(self.codes)), "the outputs of the boosted trees")
        codes = self.codes.tolist() if self.reads_action else [0]
        return Forest.of([Tree.of(tree, codes) for tree in text.trees], text.features - self.reads_action)

    def predict(self, x: np.ndarray) -> np.ndarray:
        if self.reads_action:
            return self.forest.sums(x)[:, :, 0]
        return self.forest.sums(x, outputs=len(self.codes))[:, 0, self.codes]
