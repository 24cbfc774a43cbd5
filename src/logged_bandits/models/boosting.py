"""LightGBM, run reproducibly and stopped early on held-out rows."""

from typing import Any

import lightgbm
import numpy as np

from logged_bandits.core.sample import Sample

REPRODUCIBLE = {"num_threads": 1, "deterministic": True, "force_col_wise": True, "verbose": -1}


def action_codes(sample: Sample) -> np.ndarray:
    """(k,) numbers in order of first appearance, so that renaming the actions changes no tree."""
    first_row = np.full(sample.n_actions, len(sample))
    np.minimum.at(first_row, sample.action, np.arange(len(sample)))
    return np.argsort(np.argsort(first_row, kind="stable"))


def boost(
    settings: dict[str, Any], train: dict[str, Any], check: dict[str, Any], *, rounds: int, patience: int
) -> lightgbm.Booster:
    """Boost on `train` until `check` has not improved for `patience` rounds. Both are arguments of a Dataset."""
    settings = settings | REPRODUCIBLE
    train_set = lightgbm.Dataset(**train, params=settings)
    booster = lightgbm.Booster(settings, train_set)
    booster.add_valid(lightgbm.Dataset(**check, reference=train_set, params=settings), "check")
    best_loss, best_round = np.inf, 0
    for done in range(1, rounds + 1):
        booster.update()
        loss = booster.eval_valid()[0][2]
        if loss < best_loss * (1 - 1e-5):
            best_loss, best_round = loss, done
        elif done - best_round >= patience:
            break
    booster.best_iteration = best_round
    return booster
