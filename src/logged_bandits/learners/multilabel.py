"""POEM for actions that are sets of labels, as in the papers' experiments."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from logged_bandits.base.errors import InputError
from logged_bandits.base.hashing import scramble
from logged_bandits.learners.poem import natural_strength, paper_cap
from logged_bandits.methods.method import DivergedError, Strengths, strength_grid
from logged_bandits.options.values import check_numbers, check_seed

_MULTIPLES = (1e-3, 1e-1)  # Of the natural strength. Smaller ones give the same fit as the first.
_DECAYS = (3e-2, 3e-3, 3e-4)  # On features scaled to a total variance of 1.


@dataclass(kw_only=True)
class MultiLabelPOEM:
    """A policy that switches each of q labels on with probability sigmoid(x W + b), on plain arrays.

    It minimises the papers' objective: POEM's, or Norm-POEM's if `normalize`. `strength` (lambda), the weight decay
    and the stopping round are chosen by the self-normalised estimate on a quarter of the rows.
    """

    normalize: bool = False
    strength: Strengths = None
    seed: int = 0
    coef_: np.ndarray = field(init=False, repr=False)
    intercept_: np.ndarray = field(init=False, repr=False)
    strength_: float = field(init=False, repr=False)

    def fit(
        self,
        x: ArrayLike,
        labels: ArrayLike,
        outcome: ArrayLike,
        propensity: ArrayLike,
        cluster: ArrayLike | None = None,
    ) -> Self:
        """Learn from (n, p) features, the (n, q) logged labels as 0 or 1, the outcomes, and each logged set's
        probability.
        """
        from logged_bandits.nets.poem import LABELS
        from logged_bandits.nets.training import Schedule, train

        check_numbers({"strength": self.strength, "seed": self.seed})
        check_seed(self.seed)
        x, labels, outcome, propensity = (np.asarray(values, float) for values in (x, labels, outcome, propensity))
        _check(x, labels, outcome, propensity)
        group = np.arange(len(x)) if cluster is None else np.unique(cluster, return_inverse=True)[1]
        turns = np.argsort(scramble(np.arange(group.max() + 1) + (self.seed << 32)))
        validating = turns[group] % 4 == 0
        loss = (outcome.min() - outcome) / (np.ptp(outcome) or 1.0)
        usual = [natural_strength(loss[~validating]) * multiple for multiple in _MULTIPLES]
        strengths, decays = (grid.ravel() for grid in np.meshgrid(strength_grid(self.strength, usual), _DECAYS))
        centre = x.mean(axis=0)
        scale = np.sqrt(x.var(axis=0).sum()) or 1.0
        rows = {
            "x": (x - centre) / scale,
            "labels": labels,
            "loss": loss,
            "log_propensity": np.log(propensity),
            "weight": np.ones(len(x)),
        }
        runs_shape = 1, len(strengths)
        start = [(np.zeros((*runs_shape, x.shape[1], labels.shape[1])), np.zeros((*runs_shape, labels.shape[1])))]
        settings = {
            "rate": 0.15,
            "decay": decays,
            "strength": strengths,
            "log_cap": np.log(paper_cap(propensity)),
            "rows": np.sum(~validating),
        }
        objective = LABELS["norm-poem" if self.normalize else "poem"]
        schedule = Schedule(1024, rounds=16, steps=20, warm_up=0.5)
        runs = train(objective, start, rows, validating[None], settings, schedule, self.seed)
        if runs.diverged.all():
            raise DivergedError("Every run diverged. Try a lower strength.")
        best = int(runs.score[0].argmax())
        ((slopes, intercepts),) = runs.chosen(best)
        self.coef_ = slopes[0] / scale
        self.strength_ = float(strengths[best])
        self.intercept_ = intercepts[0] - centre @ self.coef_
        return self

    def probabilities(self, x: ArrayLike) -> np.ndarray:
        """(n, q): the chance that each label is on."""
        return expit(np.asarray(x, float) @ self.coef_ + self.intercept_)

    def predict(self, x: ArrayLike) -> np.ndarray:
        """(n, q): the likeliest set of labels."""
        return (self.probabilities(x) > 0.5).astype(int)


def _check(x: np.ndarray, labels: np.ndarray, outcome: np.ndarray, propensity: np.ndarray) -> None:
    shapes_fit = x.ndim == labels.ndim == 2 and outcome.shape == propensity.shape == (len(x),) == labels.shape[:1]
    if not shapes_fit or len(x) < 8:
        raise InputError("Give x as (n, p), labels as (n, q), and outcome and propensity as (n,), with n at least 8.")
    if not (np.isfinite(x).all() and np.isfinite(outcome).all() and np.isin(labels, (0, 1)).all()):
        raise InputError("x and outcome must be finite numbers, and labels 0 or 1.")
    if not np.all((propensity > 0) & (propensity <= 1)):
        raise InputError("Every propensity must be in (0, 1]: the probability of the whole logged set of labels.")
