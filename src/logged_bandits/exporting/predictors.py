"""Each stored predictor as ONNX operations. They are twins of `predict`, and a test holds the two equal."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import singledispatchmethod
from typing import Any

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.exporting.forests import boosted_scores
from logged_bandits.exporting.graph import Tensor
from logged_bandits.predictors.bases import LEAST_EXPONENT, LongLines
from logged_bandits.predictors.boosted_trees import Trees
from logged_bandits.predictors.combined import Blend, Clipped, Crossed, InverseLink, Projected, SideBySide
from logged_bandits.predictors.decision_tree import DecisionTree, Node, Split
from logged_bandits.predictors.fused import Additive, FusedBlend, Kernels, Linked, NormalisedKernel, fused
from logged_bandits.predictors.gaussian_process import GaussianProcess
from logged_bandits.predictors.linear import Constant, Expansion, Linear
from logged_bandits.predictors.network import Network
from logged_bandits.predictors.scaler import CLIP, Scaler
from logged_bandits.predictors.unpooled import Unpooled, WorseExtreme


@dataclass
class Scorer:
    x: Tensor  # (n, d). Without features, it has one column of zeros.
    width: int
    _scaled: dict[bytes, Tensor] = field(default_factory=dict)

    @singledispatchmethod
    def scores(self, predictor: Any) -> Tensor:
        """(n, k)"""
        raise InputError(f"This policy rests on {predictor!r}, which ONNX cannot hold. Learn it with our own models.")

    def leaf(self, node: Node) -> Tensor:
        """(n, 1) the leaf's action."""
        if not isinstance(node, Split):
            return self._filled(np.array([float(node)]))
        values = self.x.columns(node.columns).reduced("Sum")
        goes_left = ~(values > node.threshold) if node.missing_goes_left else values <= node.threshold
        return goes_left.where(self.leaf(node.left), self.leaf(node.right))

    def _filled(self, values: np.ndarray) -> Tensor:
        return self.x.columns([0]).then("IsNaN").where(values.astype(float), values.astype(float))

    def _standard(self, scaler: Scaler, *, clipped: bool = True) -> Tensor:
        key = b"".join(np.asarray(one, float).tobytes() for one in (scaler.centre, scaler.scale, scaler.gappy, clipped))
        if key not in self._scaled and clipped:
            self._scaled[key] = self._standard(scaler, clipped=False).clip(-CLIP, CLIP)
        if key not in self._scaled:
            standard = (self.x - scaler.centre) / scaler.scale
            parts = [standard.then("IsNaN").where(0.0, standard)]
            parts += [self.x.columns(scaler.gappy).then("IsNaN").to_double()] if len(scaler.gappy) else []
            self._scaled[key] = self.x.graph.joined(parts)
        return self._scaled[key]

    def of(self, predictor: Any) -> Tensor:
        """`scores`, also for a model without features, which is a constant."""
        return self.scores(fused(predictor)) if self.width else self._filled(predictor.predict(np.zeros((1, 0)))[0])

    @scores.register
    def _constant(self, constant: Constant) -> Tensor:
        return self._filled(constant.values)

    @scores.register
    def _linear(self, linear: Linear) -> Tensor:
        return self._standard(linear.scaler).affine(linear.slopes, linear.intercepts)

    @scores.register
    def _expansion(self, expansion: Expansion) -> Tensor:
        whole = Blend((expansion,), np.ones(1), np.zeros(len(expansion.intercepts)))
        return self._blend(FusedBlend.of(whole))

    @scores.register
    def _blend(self, blend: FusedBlend) -> Tensor:
        """In its fused form, since one case's time goes on the number of operations."""
        parts, intercepts = [], blend.intercepts
        if blend.scaler:
            parts += [self._of_scaled(part, self._standard(blend.scaler)) for part in blend.of_scaled]
        if blend.forests:
            members, weights = zip(*blend.forests.members, strict=True)
            parts.append(boosted_scores(members, self.x) @ np.vstack([one.matrix for one in weights]))
        lines: dict[Tensor, list[tuple[LongLines, np.ndarray]]] = {}
        for member, own in blend.others:
            if isinstance(member, Expansion) and isinstance(basis := member.basis, LongLines):
                unclipped = self._standard(basis.scaler, clipped=False)
                lines.setdefault(unclipped, []).append((basis, own.apply(member.slopes)))
                intercepts = intercepts + own.apply(member.intercepts)
            else:
                parts.append(self.scores(member) @ own.matrix)
        parts += [_long_lines(z, members) for z, members in lines.items() if any(len(one) for _, one in members)]
        return self.x.graph.apply("Sum", *parts, intercepts.astype(float)) if parts else self._filled(intercepts)

    def _of_scaled(self, part: Additive | Kernels | NormalisedKernel | Linked, z: Tensor) -> Tensor:
        if isinstance(part, Linked):
            return _inverse_link(part.link, self._of_scaled(part.scorers, z)) @ part.weights
        if isinstance(part, Additive):
            terms, slopes = [z], [part.lines]
            if len(part.ramped):
                terms, slopes = [z, z.columns(part.ramped).clip(part.starts, part.ends)], [part.lines, part.ramps]
            if len(part.products):
                terms.append(z.columns(part.pairs[0]) * z.columns(part.pairs[1]))
                slopes.append(part.products)
            return z.graph.joined(terms).affine(np.vstack(slopes), part.intercepts)
        if isinstance(part, NormalisedKernel):
            exponents = z.affine(part.kernel.twice_anchors, -part.kernel.anchor_squares)
            shares = (exponents - exponents.reduced("Max")).then("Max", float(LEAST_EXPONENT)).then("Exp")
            return (shares @ part.kernel.slopes) / shares.reduced("Sum")
        points, bases = z @ part.stretches, np.eye(len(part.sizes))
        squares = (points * points) @ bases.repeat(np.diff(part.first_columns, append=part.stretches.shape[1]), axis=0)
        weights = np.vstack([part.twice_anchors, -bases.repeat(part.sizes, axis=1)])
        used = np.flatnonzero(weights.any(axis=1))
        exponents = z.graph.joined([z, squares]).columns(used).affine(weights[used], -part.anchor_squares)
        return exponents.then("Exp") @ part.slopes

    def _closeness(self, scaler: Scaler, columns: np.ndarray, stretch: np.ndarray, anchors: np.ndarray) -> Tensor:
        """(n, anchors): minus the squared distances."""
        if not stretch.size:
            return self._filled(np.zeros(len(anchors)))
        points = self._standard(scaler).columns(columns) @ stretch
        return points @ (2 * anchors.T) - (points * points).reduced("Sum") - np.sum(anchors**2, axis=1)

    @scores.register
    def _gaussian_process(self, process: GaussianProcess) -> Tensor:
        total = self._filled(process.centres)
        for part in process.parts:
            stretch = part.projection / np.sqrt(2)
            near = self._closeness(process.scaler, process.columns, stretch, process.points @ stretch).then("Exp")
            total += near @ (
                process.scale * part.between_actions[process.point_actions] * process.coefficients[:, None]
            )
        return total

    @scores.register
    def _network(self, network: Network) -> Tensor:
        values = self._standard(network.scaler).then("Unsqueeze", np.array([0]))
        for layer in network.layers:
            values = values @ layer.weights + layer.bias[:, None]
            if layer.activation == "sigmoid":
                values = _logistic(values)
            elif layer.activation != "none":
                values = (values > 0).where(values, values.then("Min", 0.0).then("Exp") - 1)
        return values.then("ReduceMean", np.array([0]), keepdims=0)

    @scores.register
    def _trees(self, trees: Trees) -> Tensor:
        return boosted_scores([trees], self.x)

    @scores.register
    def _decision_tree(self, tree: DecisionTree) -> Tensor:
        k = len(tree.fallback)
        return (
            self.leaf(tree.root).then("Equal", np.arange(k, dtype=float)).where(float(k), tree.fallback.astype(float))
        )

    @scores.register
    def _projected(self, projected: Projected) -> Tensor:
        return self.scores(projected.inner) @ projected.matrix

    @scores.register
    def _clipped(self, clipped: Clipped) -> Tensor:
        return self.scores(clipped.inner).clip(clipped.low, clipped.high)

    @scores.register
    def _linked(self, linked: InverseLink) -> Tensor:
        return _inverse_link(linked.link, self.scores(linked.scorer))

    @scores.register
    def _side_by_side(self, sides: SideBySide) -> Tensor:
        return self.x.graph.joined([self.scores(column) for column in sides.columns])

    @scores.register
    def _crossed(self, crossed: Crossed) -> Tensor:
        logits = self.scores(crossed.logits)
        share = _logistic(logits - logits.columns([crossed.reference]))
        return share * self.scores(crossed.from_controls) + (1 - share) * self.scores(crossed.from_treated)

    @scores.register
    def _unpooled(self, unpooled: Unpooled) -> Tensor:
        pooled, separate = self._extremes(unpooled)
        return pooled + (separate - pooled) * unpooled.weights

    @scores.register
    def _worse_extreme(self, worse: WorseExtreme) -> Tensor:
        return self.x.graph.apply("Min" if worse.sign > 0 else "Max", *self._extremes(worse.unpooled))

    def _extremes(self, unpooled: Unpooled) -> tuple[Tensor, Tensor]:
        pooled = self.scores(unpooled.pooled)
        scarcity = (1 - 3 * softmax(self.scores(unpooled.logits)) / unpooled.shares.clip(min=1e-12)).then("Max", 0.0)
        return pooled, pooled + scarcity * unpooled.has_separate.astype(float) * (
            self.scores(unpooled.separate) - pooled
        )


def softmax(logits: Tensor) -> Tensor:
    odds = (logits - logits.reduced("Max")).then("Exp")
    return odds / odds.reduced("Sum")


def _long_lines(unclipped: Tensor, members: Sequence[tuple[LongLines, np.ndarray]]) -> Tensor:
    """The flags of gaps come after the features, and have no clip."""
    lines: dict[tuple[int, float], np.ndarray] = {}
    for basis, slopes in members:
        of_columns = np.r_[basis.clips, np.ones(len(basis.scaler.gappy))]
        for column, slope in zip(basis.straight.tolist(), slopes, strict=True):
            lines[column, of_columns[column]] = lines.get((column, of_columns[column]), 0) + slope
    columns, clips = np.reshape(list(lines), (-1, 2)).T
    return unclipped.columns(columns).clip(-clips, clips) @ np.array(list(lines.values()))


def _inverse_link(link: str, scores: Tensor) -> Tensor:
    return _logistic(scores) if link == "logit" else scores.then("Min", 0.0).then("Exp")


def _logistic(values: Tensor) -> Tensor:
    return (1 + (values / 2).then("Tanh")) / 2
