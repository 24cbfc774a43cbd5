"""The default model of how doses were chosen: a centre and a spread for each case, and the doses' shape around them.

    logit(a | x) = b_a + sum_j weight_j log f_j((a - centre(x)) / spread(x)) + z(centre, spread)' U phi(a) + x' V phi(a)

The f_j are the densities of held-out residuals, on the doses' own scale and on their normal scores. They follow a
narrow protocol, and hard limits around it. The other terms let that shape vary. Spikes have a model of their own.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from logged_bandits.base.disclosure import blurred
from logged_bandits.base.effort import Effort
from logged_bandits.base.softmax import softmax
from logged_bandits.doses.grid import dose_basis
from logged_bandits.doses.logged import doses_of
from logged_bandits.doses.logit import DoseLogit
from logged_bandits.doses.predictors import Around, Composed, Edged, Spiked
from logged_bandits.logs.agreement import rows_per_choice
from logged_bandits.logs.sample import Sample
from logged_bandits.predictors.combined import Blend, Clipped, SideBySide
from logged_bandits.predictors.linear import Constant
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.regression.designs import AdditiveDesign
from logged_bandits.regression.joint_ridge import JointRidge, Penalties, product_sums
from logged_bandits.regression.members import Fitting
from logged_bandits.regression.outcome import OutcomeFit, fit_outcome
from logged_bandits.regression.propensity import fit_propensity
from logged_bandits.regression.propensity_members import UNAVAILABLE

_UNORDERED_LEVELS = 6  # So few levels are modelled as unrelated labels.
_MOST_ROWS, _ROWS_FOR_MARGINAL = 50_000, 1000
_SHAPES, _SHAPES_OF_FEATURES, _MOST_FEATURES = 6, 3, 40
_LEAST_GAIN = 8.0  # In log likelihood, on the fitted rows. Below it, the doses are taken to be randomised.
_MOST_LOG_SPREAD = 1.5
_RESIDUAL_BINS = 300
_NARROWER = np.array([1, 0.55, 0.3])
_LEAST_DENSITY = 1e-5  # Of the residuals, as a share of their highest.


def fit_dose_density(sample: Sample, *, effort: Effort, seed: int) -> Predictor:
    """`fit_propensity`, for a sample whose actions are the amounts of its doses' grid. It gives their cells' logits."""
    grid = doses_of(sample).grid
    if grid.has_levels and len(grid) <= _UNORDERED_LEVELS:
        return fit_propensity(sample, effort=effort, seed=seed)
    is_spike = grid.spikes
    rest = _fit_ordered(sample.take(~is_spike[sample.action]), np.flatnonzero(~is_spike), effort, seed)
    if not is_spike.any():
        return rest
    available = np.column_stack([sample.available[:, ~is_spike].any(axis=1), sample.available[:, is_spike]])
    kinds = replace(sample, action=(is_spike.cumsum() * is_spike)[sample.action], available=available)
    return Spiked(fit_propensity(kinds, effort=effort, seed=seed), rest, is_spike)


def fit_centre(sample: Sample, target: np.ndarray, *, effort: Effort, seed: int) -> OutcomeFit:
    """A regression of a function of the dose on the features. It reads no outcome."""
    return fit_outcome(_one_action(sample, target), effort="normal" if effort == "thorough" else "quick", seed=seed)


def _fit_ordered(sample: Sample, places: np.ndarray, effort: Effort, seed: int) -> Predictor:
    """Model the logits of the amounts at these places of the grid. Every row's dose is at one of them."""
    grid = doses_of(sample).grid
    action = np.searchsorted(places, sample.action)
    weight = sample.weight * sample.weight.sum() / (sample.weight @ sample.weight or 1)
    if len(sample):  # Where a cluster got one dose, that was one choice.
        weight = weight / rows_per_choice(replace(sample, action=grid.band[sample.action]))
    counts = np.bincount(action, weight, len(places))
    marginal = _smoothed_logs(counts, grid.widths[places]) - 20.0 * (grid.rows[places] == 0)
    if len(sample) < 2 or not np.ptp(action):
        return Constant(marginal)
    rows = grid.rows[places] + 0.5
    scores = ndtri((rows.cumsum() - rows / 2) / rows.sum())
    own_scores = np.interp(doses_of(sample).given, grid.amounts[places], scores)
    centre = fit_centre(sample, own_scores, effort=effort, seed=seed)
    fitting = Fitting.of(sample, own_scores, folds=2, seed=seed, purpose="dose model")
    if not fitting.learnable:
        return Constant(marginal)

    kept = fitting.thin(np.arange(len(sample)), _MOST_ROWS)
    lines = AdditiveDesign.of(fitting, fitting.strongest_columns(0, np.ones(len(sample)), _MOST_FEATURES), curves=0)
    spread = _log_spread(fitting.sample, np.abs(own_scores - centre.out_of_fold[:, 0]), lines)
    held_out = np.hstack([centre.out_of_fold, spread.predict(sample.x)])
    arounds = [
        _around(held_out, own, positions, sample)
        for own, positions in ((own_scores, scores), (doses_of(sample).given, grid.amounts[places]))
    ]
    fields = {name: getattr(grid, name)[places] for name in ("amounts", "exact", "rows", "band")}
    basis = dose_basis(replace(grid, **fields), _SHAPES)
    of_centre = fitting.with_features(held_out)
    curves = AdditiveDesign.of(of_centre, np.flatnonzero(of_centre.varying), curves=3)
    problem = DoseLogit(
        action=action[kept],
        weight=np.minimum(weight, fitting.sample.weight)[kept],
        offset=(marginal + UNAVAILABLE * ~sample.available[kept][:, places]).T,
        shares=softmax(marginal[None])[0],
        members=np.array([one.predict(held_out[kept]).T for one in arounds]),
        sides=[
            (curves.matrix(held_out[kept]), basis),
            (lines.matrix(sample.x[kept]), basis[:, :_SHAPES_OF_FEATURES]),
        ],
    )
    weights, intercepts, (by_centre, by_features), gain = problem.solve()
    if gain < _LEAST_GAIN:
        return Constant(marginal)
    none = np.zeros(len(places))
    shape = Blend((*arounds, curves.predictor(by_centre, none)), np.r_[weights, 1.0], marginal + intercepts)
    located = Composed(SideBySide((centre.predictor, spread)), shape)
    smooth = Blend((located, lines.predictor(by_features, none)), np.ones(2), none)
    of_all = softmax(smooth.predict(sample.x[fitting.thin(kept, _ROWS_FOR_MARGINAL)])).mean(axis=0)
    return Edged(smooth, scores, -np.log(of_all.clip(min=1e-300)) - scores**2 / 2)


def _smoothed_logs(counts: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The logs of the cells' expected counts: a smooth curve, plus each cell's own deviation, shrunk towards it.

    Noise here would be noise in every weight. The two variances are chosen by the marginal likelihood.
    """
    observed = np.log((counts + 0.5) / widths)
    observed -= (level := np.average(observed, weights=counts + 0.5))
    noise = np.diag(1 / (counts + 0.5))
    apart = np.abs(np.arange(len(counts))[:, None] - np.arange(len(counts)))
    priors = [
        size * (1 + apart / reach) * np.exp(-apart / reach) + own * np.eye(len(counts))
        for size in (0.03, 3.0)
        for reach in (3, 8, 20, 60)
        for own in (0, 0.01, 0.1, 1)
    ]

    def surprise(prior: np.ndarray) -> float:
        return np.linalg.slogdet(prior + noise)[1] + observed @ np.linalg.solve(prior + noise, observed)

    prior = min(priors, key=surprise)
    return level + prior @ np.linalg.solve(prior + noise, observed) + np.log(widths)


def _one_action(sample: Sample, target: np.ndarray) -> Sample:
    available = np.broadcast_to(True, (len(sample), 1))
    return Sample(sample.x, np.zeros(len(sample), int), target, sample.weight, sample.group, available, binary=False)


def _log_spread(sample: Sample, distances: np.ndarray, lines: AdditiveDesign) -> Predictor:
    """A gamma regression of the doses' distances from their centres, about their mean."""
    relative = distances / (np.average(distances, weights=sample.weight) or 1.0)
    penalties = Penalties(np.full(lines.width, 300.0), np.full(lines.width, 1e6))
    fitted = np.zeros(len(sample))
    for _ in range(2):
        problem = JointRidge.of(product_sums(lines, _one_action(sample, fitted + relative / np.exp(fitted) - 1)))
        penalties = problem.tune(penalties, lines.blocks, rounds=4)
        spread = Clipped(lines.predictor(*problem.solve(penalties)), -_MOST_LOG_SPREAD, _MOST_LOG_SPREAD)
        fitted = spread.predict(sample.x)[:, 0]
    return spread


def _around(located: np.ndarray, own: np.ndarray, positions: np.ndarray, sample: Sample) -> Around:
    """The log density of the residuals on one scale of the dose. A cubic maps the predicted centre to that scale."""
    centre, log_spread = located.T
    weight = sample.weight
    inputs = blurred(np.quantile(centre, np.linspace(0, 1, 50)), centre, sample.group)
    span = np.ptp(centre) or 1.0
    powers = np.vander((np.r_[centre, inputs] - centre.mean()) / span, 4)
    root = np.sqrt(weight)
    fitted = powers @ np.linalg.lstsq(powers[: len(own)] * root[:, None], own * root, rcond=1e-6)[0]
    residuals = (own - np.interp(centre, inputs, fitted[len(own) :])) / np.exp(log_spread)
    low, lower, upper, high = np.quantile(residuals, [0.002, 0.25, 0.75, 0.998])
    # Silverman's rule, and narrower ones for sharp edges. The grid could not show any far narrower than its steps.
    widths = (0.9 * (upper - lower) / 1.34 * len(own) ** -0.2 * _NARROWER).clip(min=np.median(np.diff(positions)) / 4)
    reach = (high - low) / 2 + 5 * widths[0]
    counts, edges = np.histogram(residuals, _RESIDUAL_BINS, (low - reach, high + reach), weights=weight)
    distances = (edges[1:] + edges[:-1]) / 2
    # A logistic kernel, whose tails make the log density fall in a line beyond the last residuals.
    kernels = [np.cosh(((distances[:, None] - distances) / one).clip(-30, 30)) ** -2 / one for one in widths]
    own_weight = weight @ weight / weight.sum()

    def left_out_likelihood(kernel: np.ndarray) -> float:
        density = kernel @ counts
        return counts @ np.log((density - own_weight * kernel[0, 0]).clip(min=_LEAST_DENSITY * density.max()))

    density = max(kernels, key=left_out_likelihood) @ counts
    heights = np.log(density / density.max() + _LEAST_DENSITY)
    return Around(positions, inputs, fitted[len(own) :], distances, heights)
