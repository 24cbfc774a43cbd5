"""The regressions that the outcome model stacks. Each expects an outcome of about unit variance."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from logged_bandits.parallel.threads import parallel_map
from logged_bandits.predictors.bases import LongLines
from logged_bandits.predictors.boosted_trees import Trees
from logged_bandits.predictors.lightgbm_text import MOST_LEAVES
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.predictors.scaler import CLIP
from logged_bandits.regression.boosting import Boosted, action_codes, boost, mean_relevance
from logged_bandits.regression.designs import AdditiveDesign, Design, KernelDesign, Metric, TailDesign, learn_metric
from logged_bandits.regression.joint_ridge import JointRidge, Penalties, product_sums
from logged_bandits.regression.links import Link
from logged_bandits.regression.members import MOST_ROWS, Fitting, Member

MOST_METRIC_ROWS = 12_000
MOST_LINKED_CELLS = 8_000_000  # Rows x terms. A fit under a link reads them several times, so it holds them.


def additive_member(fitting: Fitting, designs: Sequence[AdditiveDesign], link: Link | None = None) -> Member:
    """From each fold's design. Each line, curve and product has its own two penalties, so that idle ones drop out."""
    return fitting.bag(
        fitting.each_fold(lambda fold: _fit(fitting, designs[fold], fitting.training_rows(fold), 4, link))
    )


def line_member(fitting: Fitting, lines: Sequence[AdditiveDesign]) -> Member:
    """As in least squares, its lines follow a skewed feature all the way (Lin 2013)."""
    if np.all((clips := TailDesign.clips(fitting)) == CLIP):
        return additive_member(fitting, lines)
    tails = [TailDesign(LongLines(fitting.scaler, one.basis.straight, clips), fitting.shares) for one in lines]
    return fitting.bag(
        fitting.each_fold(lambda at: tails[at].predictor(*_solve(fitting, tails[at], fitting.training_rows(at), 4)))
    )


def graph_member(fitting: Fitting, *, anchors: int) -> Member:
    """A kernel that follows the clusters' shapes. It learns them from all rows, which helps rare actions most."""
    # By ranges rather than standard deviations, which would let a rarely non-zero column dominate distances.
    metric = Metric.weighted(fitting.varying / np.where(fitting.varying, np.ptp(fitting.subsample, axis=0), 1) ** 2)
    design = KernelDesign.on_graph(fitting, metric, anchors=anchors, width=anchors * 2 // 5)
    return _fixed_kernel_member(fitting, design)


def smooth_member(fitting: Fitting, *, anchors: int) -> Member:
    """A wide kernel on all features alike. Collinear ones share a slope, where the other members would pick one."""
    design = KernelDesign.of(fitting, Metric.weighted(1.0 * fitting.varying), reach=4, anchors=anchors)
    return _fixed_kernel_member(fitting, design)


def _fixed_kernel_member(fitting: Fitting, design: KernelDesign) -> Member:
    """The design reads no outcome, so one pass over the rows serves every fold's fit and that of the whole."""
    sums = fitting.each_fold(lambda fold: product_sums(design, fitting.sample.take(fitting.folds[fold])))
    total = sum(sums[1:], sums[0])
    whole = JointRidge.of(total)
    penalties = whole.tune(Penalties.first(design), design.blocks, rounds=3)
    fits = fitting.each_fold(lambda fold: design.predictor(*JointRidge.of(total - sums[fold]).solve(penalties)))
    return Member(design.predictor(*whole.solve(penalties)), fitting.predict_held_out(fits))


def adaptive_member(
    fitting: Fitting,
    trees: list[Boosted],
    reaches: Sequence[float],
    *,
    anchors: int,
    contrasts: bool,
    link: Link | None,
) -> Member:
    """A kernel for each of `reaches` in turn. Each is stretched along the gradients of the last, or the trees' gains.

    It follows combinations of features, and so finds interactions. With `contrasts` it follows only the differences
    between actions, which are noisier and often rest on few features, so it stretches single features.
    """
    shares = fitting.shares

    def fit(rows: np.ndarray, relevance: np.ndarray) -> Predictor:
        metric, few = Metric.weighted(relevance), fitting.thin(rows, MOST_METRIC_ROWS)
        for reach in reaches[:-1]:
            design = KernelDesign.of(fitting, metric, reach=reach, anchors=anchors * 3 // 4, saved=False)
            slopes = design.whitener @ _solve(fitting, design, few, rounds=2 if contrasts else 1)[0]
            slopes -= contrasts * (slopes @ shares)[:, None]
            metric = learn_metric(design.basis, slopes * np.sqrt(shares), fitting.subsample, oblique=not contrasts)
        return _fit(fitting, KernelDesign.of(fitting, metric, reach=reaches[-1], anchors=anchors), rows, 2, link)

    jobs = [(fitting.thin(np.arange(len(fitting.sample)), MOST_ROWS), mean_relevance(trees))]
    jobs += [(fitting.training_rows(fold), one.relevance) for fold, one in enumerate(trees)]
    whole, *fits = parallel_map(lambda job: fit(*job), jobs)
    return Member(whole, fitting.predict_held_out(fits))


def _fit(fitting: Fitting, design: Design, rows: np.ndarray, rounds: int, link: Link | None) -> Predictor:
    if link:
        return link.fit(design, fitting.sample.take(fitting.thin(rows, MOST_LINKED_CELLS // design.width)))
    return design.predictor(*_solve(fitting, design, rows, rounds))


def _solve(fitting: Fitting, design: Design | TailDesign, rows: np.ndarray, rounds: int) -> tuple[np.ndarray, ...]:
    problem = JointRidge.of(product_sums(design, fitting.sample.take(rows)))
    return problem.solve(problem.tune(Penalties.first(design), design.blocks, rounds))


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
