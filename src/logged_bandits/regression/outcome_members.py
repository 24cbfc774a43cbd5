"""The regressions that the outcome model stacks. Each expects an outcome of about unit variance."""

from typing import Any

import numpy as np

from logged_bandits.logs.sample import Sample
from logged_bandits.predictors.bases import LongLines
from logged_bandits.predictors.boosted_trees import Trees
from logged_bandits.predictors.lightgbm_text import MOST_LEAVES
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.regression.boosting import Boosted, action_codes, boost
from logged_bandits.regression.designs import AdditiveDesign, KernelDesign, Metric, TailDesign, learn_metric
from logged_bandits.regression.joint_ridge import JointRidge, Penalties, product_sums
from logged_bandits.regression.links import Link
from logged_bandits.regression.members import Fitting, Member

MOST_ROWS = 200_000  # For each fold's fit.
MOST_METRIC_ROWS = 12_000


def additive_member(
    fitting: Fitting, trees: list[Boosted], *, curves: int, paired: int, most_terms: int, link: Link | None = None
) -> Member:
    """A line and a curve in each feature, and products of the `paired` features that the trees used most.

    Each has its own two penalties, so that idle ones drop out.
    """

    def fit(fold: int) -> Predictor:
        columns = fitting.strongest_columns(fold, fitting.sample.outcome, most_terms)
        affordable = min(curves, most_terms // len(columns) - 1)
        design = AdditiveDesign.of(fitting, columns, curves=affordable, paired=trees[fold].leading_columns(paired))
        training = fitting.sample.take(fitting.training_rows(fold, MOST_ROWS))
        if link:
            return link.fit(design, training, _first_penalties(design.width))
        return _fit_ridge(design, training, design.blocks)

    return fitting.bag(fitting.each_fold(fit))


def tail_member(fitting: Fitting, clips: np.ndarray, *, most_terms: int) -> Member:
    """A line in each feature, as in least squares, for an outcome that follows a skewed one all the way (Lin 2013)."""

    def fit(fold: int) -> Predictor:
        columns = fitting.strongest_columns(fold, fitting.sample.outcome, most_terms)
        design = TailDesign(LongLines(fitting.scaler, columns, clips), fitting.shares)
        training = fitting.sample.take(fitting.training_rows(fold, MOST_ROWS))
        return _fit_ridge(design, training, np.arange(design.width))

    return fitting.bag(fitting.each_fold(fit))


def _fit_ridge(design: AdditiveDesign | TailDesign, sample: Sample, blocks: np.ndarray) -> Predictor:
    problem = JointRidge.of(product_sums(design, sample))
    return design.predictor(*problem.solve(problem.tune(_first_penalties(design.width), blocks, rounds=5)))


def _first_penalties(width: int) -> Penalties:
    return Penalties(np.full(width, 100.0), np.full(width, 300.0))


def local_kernel_member(fitting: Fitting, *, anchors: int) -> Member:
    """A narrow kernel on all features, for outcomes that follow clusters of rows."""
    return _fixed_kernel_member(fitting, KernelDesign.of(fitting, _even_metric(fitting), reach=0.25, anchors=anchors))


def graph_member(fitting: Fitting, *, anchors: int) -> Member:
    """A kernel that follows the clusters' shapes. It learns them from all rows, which helps rare actions most."""
    design = KernelDesign.on_graph(fitting, _even_metric(fitting), anchors=anchors, width=anchors * 2 // 5)
    return _fixed_kernel_member(fitting, design)


def _even_metric(fitting: Fitting) -> Metric:
    """By ranges rather than standard deviations, which would let a rarely non-zero column dominate distances."""
    return Metric.weighted(fitting.varying / np.where(fitting.varying, np.ptp(fitting.subsample, axis=0), 1) ** 2)


def _fixed_kernel_member(fitting: Fitting, design: KernelDesign) -> Member:
    """The design reads no outcome, so one pass over the rows serves every fold's fit and that of the whole."""
    sums = fitting.each_fold(lambda fold: product_sums(design, fitting.sample.take(fitting.folds[fold])))
    total = sum(sums[1:], sums[0])
    whole = JointRidge.of(total)
    penalties = _kernel_penalties(whole, design.width)
    fits = fitting.each_fold(lambda fold: design.predictor(*JointRidge.of(total - sums[fold]).solve(penalties)))
    return Member(design.predictor(*whole.solve(penalties)), fitting.predict_held_out(fits))


def adaptive_kernel_member(
    fitting: Fitting,
    trees: list[Boosted],
    *,
    anchors: int,
    reach: float,
    steps: int,
    contrasts: bool,
    oblique: bool = False,
) -> Member:
    """A kernel whose metric starts from each fold's trees, then follows its own gradients for `steps` refits.

    With `contrasts` it follows only the differences between actions, which often rest on few features.
    """
    shares = fitting.shares

    def fit(fold: int) -> Predictor:
        metric = Metric.weighted(trees[fold].relevance)
        few = fitting.sample.take(fitting.training_rows(fold, MOST_METRIC_ROWS))
        for step in range(steps):
            design = KernelDesign.of(fitting, metric, reach=1 if step else 2, anchors=anchors * 3 // 5)
            slopes = design.whitener @ _fit_kernel(design, few)[0]
            if contrasts:
                slopes -= (slopes @ shares)[:, None]
            metric = learn_metric(design.basis, slopes * np.sqrt(shares), fitting.subsample, oblique=oblique)
        design = KernelDesign.of(fitting, metric, reach=reach, anchors=anchors)
        return design.predictor(*_fit_kernel(design, fitting.sample.take(fitting.training_rows(fold, MOST_ROWS))))

    return fitting.bag(fitting.each_fold(fit))


def boost_outcome(fitting: Fitting, *, rate: float, rounds: int, size: float = 1.0) -> list[Boosted]:
    """For each fold, one model of the outcome given the features and the action. `size` scales its trees."""
    sample, codes = fitting.sample, action_codes(fitting.sample)
    settings = {
        "objective": "l2",
        "learning_rate": rate,
        "num_leaves": int(np.clip(size * np.sqrt(len(sample)) / 5, 6, MOST_LEAVES)),
        "min_data_in_leaf": 10,
        "max_cat_to_onehot": 16,
    }

    def table(rows: np.ndarray) -> dict[str, Any]:
        return {
            "data": np.column_stack([sample.x[rows], codes[sample.action[rows]]]),
            "label": sample.outcome[rows],
            "weight": sample.weight[rows],
            "categorical_feature": [sample.x.shape[1]],
        }

    patience = round(1.2 / rate)
    return fitting.each_fold(
        lambda fold: boost(fitting, fold, table, settings, rounds=rounds, patience=patience, most_rows=MOST_ROWS)
    )


def tree_member(fitting: Fitting, trees: list[Boosted]) -> Member:
    codes = action_codes(fitting.sample)
    # Every tree is walked once per row and action, so on a large log an average would be slow, and gain little.
    keep = 1 if fitting.sample.available.size > 2_000_000 else None
    return fitting.bag([Trees(fit.model, codes, reads_action=True) for fit in trees], keep=keep)


def _fit_kernel(design: KernelDesign, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    problem = JointRidge.of(product_sums(design, sample))
    return problem.solve(_kernel_penalties(problem, design.width))


def _kernel_penalties(problem: JointRidge, width: int) -> Penalties:
    return problem.tune(Penalties(np.full(width, 3.0), np.full(width, 3.0)), np.zeros(width, int), rounds=2)
