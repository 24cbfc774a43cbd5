"""LightGBM, run reproducibly and stopped early on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from logged_bandits.logs.sample import Sample
from logged_bandits.predictors.lightgbm_text import without_values
from logged_bandits.regression.members import Fitting

MOST_CHECK_ROWS = 20_000
MANY_ROWS = 50_000  # From here on, a model's bias matters more than its variance.


@dataclass(frozen=True, eq=False)
class Boosted:
    model: str
    relevance: np.ndarray  # For each scaled column, how much the trees gained from it. Positive where it varies.


def mean_relevance(trees: Sequence[Boosted]) -> np.ndarray:
    return np.mean([one.relevance for one in trees], axis=0)


def leading_columns(trees: Sequence[Boosted], most: int) -> np.ndarray:
    relevance = mean_relevance(trees)
    order = np.argsort(-relevance, kind="stable")[:most]
    return np.sort(order[relevance[order] > 0])


def common_settings(fitting: Fitting) -> dict[str, Any]:
    return {
        "num_threads": 1,
        "deterministic": True,
        "force_col_wise": True,
        "seed": fitting.seed % 2**31,
        "verbose": -1,
        "max_bin": 63 if len(fitting.sample) < MANY_ROWS else 511,
        "bin_construct_sample_cnt": max(2000, len(fitting.sample) // 10),  # Binning can cost more than boosting.
        "feature_pre_filter": False,
        "lambda_l2": 5.0,
    }


def action_codes(sample: Sample) -> np.ndarray:
    """(k,) numbers in order of first appearance, so that renaming the actions changes no tree."""
    first_row = np.full(sample.n_actions, len(sample))
    np.minimum.at(first_row, sample.action, np.arange(len(sample)))
    return np.argsort(np.argsort(first_row, kind="stable"))


def boost(
    fitting: Fitting,
    fold: int,
    table: Callable[[np.ndarray], dict[str, Any]],
    settings: dict[str, Any],
    *,
    rounds: int,
    patience: int,
    most_rows: int,
) -> Boosted:
    """Boost without `fold` until its loss has not improved for `patience` rounds.

    `table` maps rows to the arguments of a LightGBM Dataset, whose first columns are the features.
    """
    import lightgbm

    settings = common_settings(fitting) | settings
    training = table(fitting.training_rows(fold, most_rows))
    train = lightgbm.Dataset(**training, params=settings)
    check = lightgbm.Dataset(
        **table(fitting.thin(fitting.folds[fold], MOST_CHECK_ROWS)), params=settings, reference=train
    )
    booster = lightgbm.Booster(settings, train).add_valid(check, "check")
    best_loss, best_round = np.inf, 1
    for done in range(1, rounds + 1):
        booster.update()
        loss = booster.eval_valid()[0][2]
        if loss < best_loss - 1e-5:
            best_loss, best_round = loss, done
        elif done - best_round >= patience:
            break
    gain = booster.feature_importance("gain", best_round)[: fitting.sample.x.shape[1]]
    # The square root and the floor keep some weight on features that the trees found weak.
    strength = np.sqrt(np.r_[gain, gain[fitting.scaler.gappy]])
    relevance = (strength / (strength.sum() or 1) + 0.1 / len(strength)) * fitting.varying
    text = booster.model_to_string(best_round)
    return Boosted(text if fitting.sample.is_for_evidence else without_values(text, training["data"]), relevance)
