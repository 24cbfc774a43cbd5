"""Boosted trees, kept as LightGBM's text."""

from dataclasses import dataclass

import numpy as np

from logged_bandits.base.chunks import in_chunks
from logged_bandits.base.stored import ensure, stored
from logged_bandits.predictors.lightgbm_text import check_model_text, without_footer


@stored("trees")
@dataclass(frozen=True, eq=False)
class Trees:
    """Raw scores of one model with an output per action, or of one that reads the action as a last feature."""

    model: str
    codes: np.ndarray  # (k,) the number by which the model knows each action.
    reads_action: bool

    def check(self) -> None:
        check_model_text(self.model)
        ensure(sorted(self.codes) == list(range(len(self.codes))), "the codes of the boosted trees")

    def predict(self, x: np.ndarray) -> np.ndarray:
        import lightgbm

        try:
            booster = lightgbm.Booster(model_str=without_footer(self.model))
        except lightgbm.basic.LightGBMError as error:
            raise ValueError(f"LightGBM cannot read the boosted trees: {error}") from error

        def score(rows: np.ndarray) -> np.ndarray:
            ensure(rows.shape[1] == booster.num_feature(), "the features of the boosted trees")
            return np.asarray(booster.predict(rows, raw_score=True, num_threads=1))

        def score_actions(rows: np.ndarray) -> np.ndarray:
            if self.reads_action:
                return np.column_stack([score(np.c_[rows, np.full(len(rows), code)]) for code in self.codes])
            return score(rows).reshape(len(rows), -1)[:, self.codes]

        return in_chunks(score_actions, x) if len(x) else np.zeros((0, len(self.codes)))
