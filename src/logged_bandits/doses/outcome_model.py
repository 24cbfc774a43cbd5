"""The default outcome model of a dose: a stack of regressions on (case, dose) pairs, each smooth in the dose."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from logged_bandits.base.effort import Effort
from logged_bandits.doses.grid import dose_basis, orthonormal
from logged_bandits.doses.logged import doses_of
from logged_bandits.doses.predictors import Composed
from logged_bandits.doses.tensor_ridge import TensorRidge
from logged_bandits.logs.sample import Sample
from logged_bandits.predictors.boosted_trees import Trees
from logged_bandits.predictors.combined import Blend, Clipped, Projected
from logged_bandits.predictors.linear import Constant
from logged_bandits.regression.boosting import Boosted, action_codes, leading_columns, mean_relevance
from logged_bandits.regression.designs import AdditiveDesign, KernelDesign, Metric
from logged_bandits.regression.members import Fitting, Member, fold_count
from logged_bandits.regression.outcome import OutcomeFit
from logged_bandits.regression.outcome_members import boost_outcome

_SHAPES = 12
_WEIGHT_SPREAD = 0.3  # Of the prior on each member's weight, around an even share.


@dataclass(frozen=True)
class _Budget:
    folds: int
    learning_rate: float
    rounds: int
    terms: int  # Of the case, in one member.
    anchors: int


_BUDGETS = {
    "quick": _Budget(3, 0.3, 60, 80, 60),
    "normal": _Budget(3, 0.2, 150, 130, 100),
    "thorough": _Budget(8, 0.1, 250, 200, 200),
}


def fit_dose_outcome(sample: Sample, *, effort: Effort, seed: int) -> OutcomeFit:
    """`fit_outcome`, for a sample whose actions are the amounts of its doses' grid."""
    budget = _BUDGETS[effort]
    standard, centre, scale = sample.standardised()
    if not np.ptp(sample.outcome):
        return OutcomeFit(Constant(np.full(sample.n_actions, centre)), np.full(sample.available.shape, centre))
    folds = fold_count(sample, budget.folds, effort)
    fitting = Fitting.of(standard, standard.outcome, folds=folds, seed=seed, purpose="outcome model")
    basis = dose_basis(doses_of(sample).grid, _SHAPES)
    fitted = _fit_stack(fitting, basis, budget)
    predictor = Blend((fitted.predictor,), np.array([scale]), np.full(sample.n_actions, centre))
    out_of_fold = fitted.out_of_fold * scale + centre
    if sample.binary:
        return OutcomeFit(Clipped(predictor, 0.0, 1.0), out_of_fold.clip(0, 1))
    return OutcomeFit(predictor, out_of_fold)


def _fit_stack(fitting: Fitting, basis: np.ndarray, budget: _Budget) -> Member:
    if not fitting.learnable:  # Fit one curve for all cases.
        return _ridge_member(fitting, TensorRidge(AdditiveDesign.of(fitting, np.zeros(0, int), curves=0), basis, 0))
    sample = fitting.sample
    columns = _by_band(fitting).strongest_columns(0, sample.outcome, budget.terms)
    lines = AdditiveDesign.of(fitting, columns, curves=0)
    crossed = min(basis.shape[1], 6, max(3 * budget.terms // len(columns), 2))
    straight = _ridge_member(fitting, TensorRidge(lines, basis, crossed))
    curve = sample.weight @ straight.out_of_fold / sample.weight.sum()
    trees, boosted = _tree_member(fitting, curve, budget)
    curves = min(4, max((budget.terms - 15) // len(columns) - 1, 0))
    curved = AdditiveDesign.of(fitting, columns, curves=curves, paired=leading_columns(boosted, 6))
    anchors = min(budget.anchors, 25 + len(sample) // 25)
    kernel = KernelDesign.of(fitting, Metric.weighted(mean_relevance(boosted)), reach=1, anchors=anchors)
    # Cases often differ in how much of one curve they show.
    led_by_curve = orthonormal(np.column_stack([curve, basis]), doses_of(sample).grid)
    members = [straight, trees, _ridge_member(fitting, TensorRidge(lines, led_by_curve, 1))]
    members += [
        _ridge_member(fitting, TensorRidge(one, basis if one is curved else led_by_curve, min(basis.shape[1], 3)))
        for one in (curved, kernel)
    ]
    members.append(_summary_member(fitting, _stacked(sample, members), basis))
    return _stacked(sample, members)


def _by_band(fitting: Fitting) -> Fitting:
    sample = fitting.sample
    grid = doses_of(sample).grid
    available = np.broadcast_to(True, (len(sample), len(grid.band_labels)))
    return replace(fitting, sample=replace(sample, action=grid.band[sample.action], available=available))


def _ridge_member(fitting: Fitting, ridge: TensorRidge) -> Member:
    """One pass over the rows serves every fold's fit and that of the whole."""
    sums = fitting.each_fold(lambda fold: ridge.sums(fitting.sample.take(fitting.folds[fold])))
    total = sum(sums[1:], sums[0])
    penalties = ridge.penalties(total)
    whole = ridge.solved(total, penalties)
    fits = fitting.each_fold(lambda fold: ridge.solved(total - sums[fold], penalties)) if len(sums) > 1 else [whole]
    return Member(whole, fitting.predict_held_out(fits))


def _tree_member(fitting: Fitting, curve: np.ndarray, budget: _Budget) -> tuple[Member, list[Boosted]]:
    """For steps in the features. The trees fit what the mean curve leaves, by band, and the bands are joined up."""
    sample = fitting.sample
    doses = doses_of(sample)
    grid = doses.grid
    by_band = _by_band(fitting).with_outcome(sample.outcome - doses.of_amounts(curve[:, None])[:, 0])
    boosted = boost_outcome(by_band, rate=budget.learning_rate, rounds=budget.rounds)
    member = by_band.bag([Trees(one.model, action_codes(by_band.sample), reads_action=True) for one in boosted])
    middles = (grid.rows * grid.amounts) @ grid.in_band / (grid.rows @ grid.in_band)
    joined = np.array([np.interp(grid.amounts, middles, one) for one in np.eye(len(middles))])
    predictor = Blend((Projected(member.predictor, joined),), np.ones(1), curve)
    return Member(predictor, member.out_of_fold @ joined + curve), boosted


def _summary_member(fitting: Fitting, first: Member, basis: np.ndarray) -> Member:
    """Any shape of curve, given two numbers: the level and the slope that a first model sees in the case.

    It finds a peak that moves with the case, and a curve that is scaled by it.
    """
    sample = fitting.sample
    grid = doses_of(sample).grid
    summaries = np.column_stack([np.ones(len(grid)), basis[:, 0]]) * (grid.rows / grid.rows.sum())[:, None]
    summarised = fitting.with_features(first.out_of_fold @ summaries)
    if not summarised.learnable:
        return first
    both = np.flatnonzero(summarised.varying)
    design = AdditiveDesign.of(summarised, both, curves=3, paired=both)
    member = _ridge_member(summarised, TensorRidge(design, basis, basis.shape[1]))
    return Member(Composed(Projected(first.predictor, summaries), member.predictor), member.out_of_fold)


def _stacked(sample: Sample, members: list[Member]) -> Member:
    """As in `stacking`, a member's level and contrasts get separate weights, which are shrunk towards equal shares."""
    doses = doses_of(sample)
    shares = doses.grid.rows / doses.grid.rows.sum()
    levels = np.column_stack([one.out_of_fold @ shares for one in members])
    contrasts = np.column_stack([doses.of_rows(one.out_of_fold) for one in members]) - levels
    columns = np.column_stack([levels, contrasts, sample.outcome])
    means = np.average(columns, axis=0, weights=sample.weight)
    triangle = np.asarray(np.linalg.qr((columns - means) * np.sqrt(sample.weight)[:, None], mode="r"))
    belief = max(abs(triangle[-1, -1]) / np.sqrt(sample.weight.sum()), 1e-4) / _WEIGHT_SPREAD
    count = len(members)
    weights = scipy.optimize.nnls(
        np.vstack([triangle[:, :-1], belief * np.eye(2 * count)]),
        np.r_[triangle[:, -1], np.full(2 * count, belief / count)],
    )[0]
    of_level, of_contrast = np.split(weights, 2)
    intercept = means[-1] - means[:-1] @ weights
    out_of_fold = (levels @ (of_level - of_contrast) + intercept)[:, None]
    out_of_fold = out_of_fold + sum(weight * one.out_of_fold for weight, one in zip(of_contrast, members, strict=True))
    used = np.flatnonzero(of_level + of_contrast)
    predictors = tuple(members[at].predictor for at in used)
    blend = Blend(
        predictors, of_contrast[used], np.full(len(shares), intercept), (of_level - of_contrast)[used], shares
    )
    return Member(blend, out_of_fold)
