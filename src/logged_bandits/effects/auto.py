"""`auto`: a weighted average of effect models, chosen without ground truth."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from logged_bandits.base.effort import Effort
from logged_bandits.base.errors import Notice
from logged_bandits.base.libraries import MissingLibraryError
from logged_bandits.base.moments import Moments
from logged_bandits.effects.base import EffectLearner, FittedEffects
from logged_bandits.effects.effect_trees import TreeEffects, subgroup_misfits
from logged_bandits.effects.extrapolation import unpooled_where_scarce
from logged_bandits.effects.gp import CausalGP
from logged_bandits.effects.loss import EffectLoss
from logged_bandits.effects.meta import SLearner
from logged_bandits.effects.registry import EFFECT_LEARNERS
from logged_bandits.effects.sparse import SparseEffects
from logged_bandits.effects.task import EffectTask
from logged_bandits.methods.method import DivergedError
from logged_bandits.parallel.cluster import distributed_map
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.predictors.combined import Blend, Clipped
from logged_bandits.predictors.linear import Constant
from logged_bandits.regression.members import Member
from logged_bandits.regression.stacking import weights_near

_FEW_ROWS = 2000  # A model of so few cannot keep a second thread busy.
_CONCENTRATION = 3.0  # Of the Dirichlet prior on the weights.
_PULL_TO_SPARSE = 15.0  # The precision of the prior on the weights.


def simplex_least_squares(columns: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Non-negative weights that sum to 1. With that sum, the residual is (columns - target) @ weights."""
    errors = np.asarray(np.linalg.qr(columns - target[:, None], mode="r"))
    errors = errors / (np.abs(errors).max() or 1.0)
    # Minimising |E w|^2 + (sum(w) - 1)^2 gives a multiple of the constrained solution.
    weights = scipy.optimize.nnls(np.vstack([errors, np.ones(errors.shape[1])]), np.r_[np.zeros(len(errors)), 1.0])[0]
    return weights / weights.sum()


@dataclass(kw_only=True)
class StackedEffects(EffectLearner):
    """Weights minimise the DR or R loss of out-of-fold effects. A constant effect is among the candidates."""

    name = "auto"

    def learn(self, task: EffectTask) -> FittedEffects:
        sample = task.sample
        known: list[type[EffectLearner]] = [*EFFECT_LEARNERS.values(), TreeEffects]
        kinds = [kind for kind in known if kind.name != self.name and kind.joins_auto(task)]
        # On corrected outcomes the flexible members mostly fit noise, so the Gaussian process gives only the intervals.
        starts_sparse = task.is_corrected and SparseEffects in kinds
        is_narrow = starts_sparse and task.models.effort != "thorough"
        if is_narrow:
            kinds = [CausalGP, SparseEffects, SLearner]
        tried = _attempts(kinds, task, "quick" if is_narrow else task.models.effort)
        fits = {kind.name: fit for kind, fit in tried.items() if isinstance(fit, FittedEffects)}
        gp = fits.pop(CausalGP.name) if is_narrow else fits[CausalGP.name]
        notices = [notice for notice in tried.values() if isinstance(notice, Notice)]

        # The outcome's level is judged by the error on the logged action. It also makes the effects' loss less noisy.
        levelled = [name for name, fit in fits.items() if fit.predicts_outcomes]
        root_weight = np.sqrt(sample.weight)
        factual = np.column_stack([root_weight * fits[name].member.out_of_fold[sample.logged] for name in levelled])
        level = dict(zip(levelled, simplex_least_squares(factual, root_weight * sample.outcome), strict=True))
        outcomes = np.sum([weight * fits[name].member.out_of_fold for name, weight in level.items()], axis=0)

        loss = EffectLoss(task, outcomes)
        average = np.average(outcomes, axis=0, weights=sample.weight)
        members = {name: fit.member for name, fit in fits.items()}
        members["constant"] = Member(Constant(average), np.broadcast_to(average, outcomes.shape))
        designs = np.column_stack([loss.design(one.out_of_fold) for one in members.values()])
        levels = np.array([level.get(name, 0.0) for name in members])
        # On a small log the loss in the effects is too noisy alone, so the weights stay near their prior.
        if starts_sparse:
            contrast = _near(list(members).index(SparseEffects.name), designs, loss.target)
        else:
            trusts = {kind.name: kind.trust_in_auto for kind in kinds}
            prior = np.array([trusts.get(name, 1.0) for name in members])
            unit = sample.outcome.std() or 1.0
            contrast = weights_near(
                prior, designs / unit, loss.target / unit, concentration=_CONCENTRATION, spread_of_sum=1e-3
            )
            contrast /= contrast.sum()

        shares = np.full(sample.n_actions, 1 / sample.n_actions)
        used = np.flatnonzero(contrast + levels)
        listed = list(members.values())
        blend = Blend(
            tuple(listed[j].predictor for j in used),
            contrast[used],
            np.zeros(sample.n_actions),
            (levels - contrast)[used],
            shares,
        )
        effects = np.sum([weight * one.out_of_fold for weight, one in zip(contrast, listed, strict=True)], axis=0)
        stacked = Member(
            Clipped(blend, 0.0, 1.0) if sample.binary else blend, effects + ((outcomes - effects) @ shares)[:, None]
        )

        assert gp.uncertainty is not None
        rivals, misfits = (gp.member.predictor, task.outcome.predictor), subgroup_misfits(task, stacked.out_of_fold)
        uncertainty = replace(gp.uncertainty, rivals=rivals, misfits=misfits)
        settings = {"loss": loss.name, "candidates": _scored(members, contrast, loss)}
        return unpooled_where_scarce(
            FittedEffects(stacked, True, settings, uncertainty, notices, kernel=gp.kernel), task
        )


def _near(start: int, designs: np.ndarray, target: np.ndarray) -> np.ndarray:
    """`simplex_least_squares`, under a normal prior about all the weight on one member."""
    errors = designs - target[:, None]
    prior = np.sqrt(_PULL_TO_SPARSE) * errors[:, start].std() * np.eye(errors.shape[1])
    return simplex_least_squares(np.vstack([designs, prior]), np.r_[target, prior[start]])


def _attempts(
    kinds: list[type[EffectLearner]], task: EffectTask, effort: Effort
) -> dict[type[EffectLearner], FittedEffects | Notice]:
    """The members share the outcome model, so it comes first. On a small log, the Gaussian process runs beside it."""
    models = replace(task.models, effort=effort)
    early: dict[type[EffectLearner], Any] = {}
    if len(task.sample) <= _FEW_ROWS:
        jobs = [lambda: _attempt(CausalGP(), replace(task, models=models)), lambda: task.outcome]
        early[CausalGP], _ = parallel_map(lambda job: job(), jobs)
    own, later = task.varied(models=models), [kind for kind in kinds if kind not in early]
    attempts = distributed_map(lambda kind: _attempt(kind(), own), later, label="Fitting effect models")
    return early | dict(zip(later, attempts, strict=True))


def _attempt(learner: EffectLearner, task: EffectTask) -> FittedEffects | Notice:
    try:
        return learner.learn(task)
    except DivergedError:
        return Notice("run_diverged", f"{learner.name} diverged, and was left out.")
    except MissingLibraryError:
        return Notice("library_missing", f"{learner.name} needs a library that is not installed, and was left out.")


def _scored(members: dict[str, Member], weights: np.ndarray, loss: EffectLoss) -> list[dict[str, object]]:
    """Each candidate's 1 - loss / the constant effect's loss, with its paired standard error."""
    constant = loss.row_losses(members["constant"].out_of_fold)
    scored = []
    for (name, member), weight in zip(members.items(), weights, strict=True):
        moments = Moments.of(
            {"constant": constant, "saved": constant - loss.row_losses(member.out_of_fold)}, loss.task.sample.group
        )
        score = moments.mean("saved") / moments.mean("constant") if constant.any() else moments.mean("constant")
        scored.append({"method": name, "weight": weight, "score": score.value, "std_error": moments.std_error(score)})
    return scored
