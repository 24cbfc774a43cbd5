"""TARNet and counterfactual regression (Shalit, Johansson and Sontag)."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.effects.base import EffectLearner, FittedEffects
from logged_bandits.effects.loss import EffectLoss
from logged_bandits.effects.task import EffectTask
from logged_bandits.logs.folds import assign_folds
from logged_bandits.methods.method import Strengths, divergence_notices, strength_grid
from logged_bandits.predictors.network import Layer, Network
from logged_bandits.predictors.scaler import Scaler
from logged_bandits.regression.members import Member

_STRENGTHS = {"quick": (0.3,), "normal": (0.1, 1), "thorough": (0, 0.1, 0.3, 1, 3)}
_ROUNDS = {"quick": 10, "normal": 48, "thorough": 96}
_DECAY = 40.0  # Per row, at a noise as large as the outcome's whole variance.
_FOLDS = 4
_WIDTH = 48
_HEAD_WIDTH = 24


def balancing_weights(action: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """1 / (k P(a)), whose mean is 1: each action counts equally, however rare."""
    totals = np.bincount(action, weight)
    return weight.sum() / (np.count_nonzero(totals) * totals[action])


@dataclass(kw_only=True)
class CFR(EffectLearner):
    """A shared representation with a head per action, penalised by `strength` (alpha) times the arms' `distance`.

    Four networks each stop early on their own quarter of the rows, and are averaged. Alpha is chosen by the
    loss in the effects on those rows.
    """

    name = "cfr"

    distance: Literal["wasserstein", "mmd", "linear-mmd"] = "wasserstein"
    strength: Strengths = None

    def learn(self, task: EffectTask) -> FittedEffects:
        if self.distance not in ("wasserstein", "mmd", "linear-mmd"):
            raise InputError(f"--distance {self.distance!r} is not known. Choose 'wasserstein', 'mmd' or 'linear-mmd'.")
        return _learn(task, self.name, self.distance, strength_grid(self.strength, _STRENGTHS[task.models.effort]))


@dataclass(kw_only=True)
class TARNet(EffectLearner):
    """CFR without the penalty."""

    name = "tarnet"

    def learn(self, task: EffectTask) -> FittedEffects:
        return _learn(task, self.name, "none", np.zeros(1))


def _learn(task: EffectTask, method: str, distance: str, strengths: np.ndarray) -> FittedEffects:
    from logged_bandits.nets import cfr
    from logged_bandits.nets.blocks import dense_layers
    from logged_bandits.nets.training import Schedule, train

    sample = task.sample
    seed = task.models.seed
    k = task.sample.n_actions
    scaler = Scaler.fit(sample.x)
    fold = assign_folds(sample, _FOLDS, seed=seed, purpose="cfr")
    centre, scale = (0.0, 1.0) if sample.binary else (sample.outcome.mean(), sample.outcome.std() or 1.0)
    rows = {
        "x": scaler.transform(sample.x),
        "action": sample.action,
        "outcome": (sample.outcome - centre) / scale,
        "binary": np.full(len(sample), float(sample.binary)),
        "weight": sample.weight * balancing_weights(sample.action, sample.weight),
    }
    rng = np.random.default_rng(seed)
    shape = (_FOLDS, len(strengths))
    # The heads start alike, so that they differ only where the data show a difference.
    ((head, head_bias),), ((last, last_bias),) = (
        dense_layers(rng, shape, sizes) for sizes in ((_WIDTH, _HEAD_WIDTH), (_HEAD_WIDTH, 1))
    )
    start = {
        "representation": [(0.3 * w, b) for w, b in dense_layers(rng, shape, (rows["x"].shape[1], _WIDTH, _WIDTH))],
        "heads": [(np.tile(head, k), np.tile(head_bias, k))],
        "outputs": [(np.tile(last, k), np.tile(last_bias, k))],
    }
    # The noisier the outcome and the fewer the rows, the stronger the decay that a Gaussian prior implies.
    noise = _noise_share(task)
    settings = {"rate": 1e-2, "decay": _DECAY * max(noise, 1e-3) / len(sample), "strength": strengths * noise}
    schedule = Schedule(64, _ROUNDS[task.models.effort] * (1 if len(sample) < 4000 else 2), steps=50, patience=10)
    runs = train(cfr.CFR[distance], start, rows, fold == np.arange(_FOLDS)[:, None], settings, schedule, seed)
    diverged = runs.diverged.sum(axis=0) > 0
    notices = divergence_notices(diverged, method)

    members: dict[float, Member] = {}
    for setting in np.flatnonzero(~diverged).tolist():
        network = _network(runs.chosen(setting), scaler, centre, scale, binary=sample.binary)
        out_of_fold = np.empty((len(sample), k))
        for one in range(_FOLDS):
            out_of_fold[fold == one] = network.member(one).predict(sample.x[fold == one])
        members[float(strengths[setting])] = Member(network, out_of_fold)
    loss = EffectLoss(task, np.mean([task.outcome.out_of_fold, *(one.out_of_fold for one in members.values())], axis=0))
    best = min(members, key=lambda strength: loss.row_losses(members[strength].out_of_fold).mean())
    curves = {"training_loss": runs.losses[:, list(strengths).index(best)].mean(axis=0)}
    return FittedEffects(members[best], True, {"distance": distance, "alpha": best, "curves": curves}, notices=notices)


def _noise_share(task: EffectTask) -> float:
    """The share of the outcome's variance that is noise. The median keeps a few badly fitted extremes out of it."""
    sample = task.sample
    squares = (sample.outcome - task.outcome.out_of_fold[sample.logged]) ** 2
    discrete = len(np.unique(sample.outcome)) < len(sample) / 2
    noise = squares.mean() if discrete else min(squares.mean(), np.median(squares) / 0.455)
    return float(noise / (sample.outcome.var() or 1.0))


def _network(params: Any, scaler: Scaler, centre: float, scale: float, *, binary: bool) -> Network:
    hidden = [Layer(layer[0], layer[1], "elu") for layer in (*params["representation"], *params["heads"])]
    ((weights, bias),) = params["outputs"]
    members, width, k = weights.shape
    block_diagonal = np.einsum("mha,ab->mahb", weights.astype(float), np.eye(k)).reshape(members, k * width, k)
    last = Layer(scale * block_diagonal, scale * bias.astype(float) + centre, "sigmoid" if binary else "none")
    return Network(scaler, (*hidden, last))
