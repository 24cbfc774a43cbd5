"""A blend rearranged for speed. For a few rows, the time goes on the number of operations and not on their sizes.

The members' bases are laid side by side and their trees are joined, so that each kind is worked out once.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from logged_bandits.base.stored import STORED_TYPES
from logged_bandits.predictors.bases import LEAST_EXPONENT, AdditiveBasis, KernelBasis
from logged_bandits.predictors.boosted_trees import Forest, Trees
from logged_bandits.predictors.combined import Blend, InverseLink, inverse_link
from logged_bandits.predictors.linear import Constant, Expansion
from logged_bandits.predictors.protocol import Predictor
from logged_bandits.predictors.scaler import Scaler

_ROWS_AT_ONCE = 128  # Their arrays stay in the cache.


def fused(part: Any) -> Any:
    """A predictor, or a stored part that holds some, with each blend fused."""
    if isinstance(part, Blend):
        return FusedBlend.of(part)
    if isinstance(part, tuple):
        return tuple(map(fused, part))
    if type(part) in STORED_TYPES.values():
        return replace(part, **{field.name: fused(getattr(part, field.name)) for field in fields(part)})
    return part


class Weights(NamedTuple):
    """A member's outputs f count as `own * f + f @ shared` in its blend."""

    own: float
    shared: np.ndarray  # (k,)

    @property
    def matrix(self) -> np.ndarray:
        return self.apply(np.eye(len(self.shared)))

    def apply(self, outputs: np.ndarray) -> np.ndarray:
        return self.own * outputs + (outputs @ self.shared)[..., None]

    def after(self, inner: "Weights") -> "Weights":
        return Weights(self.own * inner.own, inner.own * self.shared + (self.own + self.shared.sum()) * inner.shared)


def _members(predictor: Predictor, weights: Weights) -> Iterator[tuple[Predictor, Weights]]:
    """Of a blend, and of the blends within it."""
    if not isinstance(predictor, Blend):
        yield predictor, weights
        return
    yield Constant(predictor.intercepts), weights
    for place, member in enumerate(predictor.members):
        shared = np.zeros(len(weights.shared))
        if predictor.shared_weights is not None and predictor.shares is not None:
            shared = predictor.shared_weights[place] * predictor.shares
        yield from _members(member, weights.after(Weights(predictor.weights[place], shared)))


class Additive(NamedTuple):
    """Additive bases, as a line in each scaled feature, a ramp between each two of its knots, and products."""

    lines: np.ndarray  # (scaled features, k)
    ramped: np.ndarray  # (r,) the scaled column of each ramp,
    starts: np.ndarray  # and the knots that it rises between.
    ends: np.ndarray
    ramps: np.ndarray  # (r, k)
    pairs: np.ndarray  # (2, p)
    products: np.ndarray  # (p, k)
    intercepts: np.ndarray

    @classmethod
    def of(cls, expansions: Sequence[tuple[AdditiveBasis, np.ndarray]], width: int) -> Self:
        k = expansions[0][1].shape[1]
        lines = np.zeros((width, k))
        intercepts = np.zeros(k)
        ramps: dict[tuple[int, float, float], np.ndarray] = defaultdict(lambda: np.zeros(k))
        products: dict[tuple[int, int], np.ndarray] = defaultdict(lambda: np.zeros(k))
        for basis, slopes in expansions:
            of_lines, of_curves, of_pairs = np.split(slopes, np.cumsum([len(basis.straight), len(basis.curved)]))
            np.add.at(lines, basis.straight, of_lines)
            for pair, slope in zip(basis.pairs.T.tolist(), of_pairs, strict=True):
                products[tuple(pair)] += slope
            for column in np.unique(basis.curved).tolist():
                own = basis.curved == column
                knots = basis.knots[own][0]
                heights = basis.heights[own].T @ of_curves[own]
                gradients = np.diff(heights, axis=0) / np.diff(knots)[:, None]
                intercepts += heights[0] - knots[:-1] @ gradients
                for start, end, gradient in zip(knots[:-1], knots[1:], gradients, strict=True):
                    ramps[column, start, end] += gradient
        ramped, starts, ends = np.reshape(list(ramps), (-1, 3)).T.copy()
        return cls(
            lines=lines,
            ramped=ramped.astype(np.intp),
            starts=starts,
            ends=ends,
            ramps=np.reshape(list(ramps.values()), (-1, k)),
            pairs=np.array(list(products), np.intp).reshape(-1, 2).T.copy(),
            products=np.reshape(list(products.values()), (-1, k)),
            intercepts=intercepts,
        )

    def at(self, z: np.ndarray) -> np.ndarray:
        total = z @ self.lines + self.intercepts
        if len(self.ramps):
            total += np.minimum(np.maximum(z.take(self.ramped, axis=1), self.starts), self.ends) @ self.ramps
        if len(self.products):
            first, second = z.take(self.pairs, axis=1).swapaxes(0, 1)
            total += (first * second) @ self.products
        return total


class Kernels(NamedTuple):
    """Kernel bases: -|point - anchor|^2 = 2 point . anchor - |anchor|^2 - |point|^2, where a point is z @ stretch."""

    stretches: np.ndarray  # (scaled features, the columns of all the points)
    first_columns: np.ndarray  # (bases,) of each one's point.
    twice_anchors: np.ndarray  # (scaled features, anchors), with the stretch applied.
    anchor_squares: np.ndarray
    sizes: np.ndarray  # (bases,) the number of each one's anchors.
    slopes: np.ndarray  # (anchors, k)

    @classmethod
    def of(cls, expansions: Sequence[tuple[KernelBasis, np.ndarray]], width: int) -> Self:
        bases = [basis for basis, _ in expansions]
        stretches = [np.zeros((width, basis.stretch.shape[1])) for basis in bases]
        for stretch, basis in zip(stretches, bases, strict=True):
            stretch[basis.columns] = basis.stretch
        return cls(
            stretches=np.hstack(stretches),
            first_columns=np.cumsum([0, *(one.shape[1] for one in stretches[:-1])]),
            twice_anchors=np.hstack([2 * one @ basis.anchors.T for one, basis in zip(stretches, bases, strict=True)]),
            anchor_squares=np.concatenate([np.sum(basis.anchors**2, axis=1) for basis in bases]),
            sizes=np.array([len(basis.anchors) for basis in bases]),
            slopes=np.vstack([slopes for _, slopes in expansions]),
        )

    def at(self, z: np.ndarray) -> np.ndarray:
        points = z @ self.stretches
        exponents = z @ self.twice_anchors - self.anchor_squares
        exponents -= np.add.reduceat(points * points, self.first_columns, axis=1).repeat(self.sizes, axis=1)
        return np.exp(exponents, out=exponents) @ self.slopes


class NormalisedKernel(NamedTuple):
    """A kernel basis whose similarities sum to 1, so that the point's own square cancels."""

    kernel: Kernels

    def at(self, z: np.ndarray) -> np.ndarray:
        exponents = z @ self.kernel.twice_anchors - self.kernel.anchor_squares
        shares = np.exp(np.maximum(exponents - exponents.max(axis=1, keepdims=True), LEAST_EXPONENT))
        return shares @ self.kernel.slopes / shares.sum(axis=1, keepdims=True)


class Linked(NamedTuple):
    """Additive scorers under one link, side by side."""

    scorers: Additive
    link: Any
    weights: np.ndarray  # (scorers * k, k)

    @classmethod
    def of(cls, members: Sequence[tuple[Any, Weights]], width: int) -> Self:
        scorers = [member.scorer for member, _ in members]
        places = np.eye(len(members))
        expansions = [(one.basis, np.kron(place, one.slopes)) for one, place in zip(scorers, places, strict=True)]
        additive = Additive.of(expansions, width)
        intercepts = additive.intercepts + np.concatenate([one.intercepts for one in scorers])
        matrix = np.vstack([weights.matrix for _, weights in members])
        return cls(additive._replace(intercepts=intercepts), members[0][0].link, matrix)

    def at(self, z: np.ndarray) -> np.ndarray:
        return inverse_link(self.link, self.scorers.at(z)) @ self.weights


class Forests(NamedTuple):
    """Forests that read the action."""

    members: Sequence[tuple[Trees, Weights]]
    forest: Forest
    own: np.ndarray  # (trees,)
    shared: np.ndarray  # (k * trees,)

    @classmethod
    def of(cls, members: Sequence[tuple[Any, Weights]]) -> Self:
        forests = [member.forest for member, _ in members]
        sizes = [len(forest.values) for forest in forests]
        own = np.repeat([weights.own for _, weights in members], sizes)
        shared = np.repeat([weights.shared for _, weights in members], sizes, axis=0).T.ravel()
        return cls(members, Forest.joined(forests), own, shared)

    def at(self, x: np.ndarray) -> np.ndarray:
        values = self.forest.leaf_values(x)
        return values @ self.own + (values.reshape(len(x), -1) @ self.shared)[:, None]


@dataclass(frozen=True, eq=False)
class FusedBlend:
    intercepts: np.ndarray
    scaler: Scaler | None
    of_scaled: list[Additive | Kernels | NormalisedKernel | Linked]
    forests: Forests | None
    others: list[tuple[Predictor, Weights]]

    @classmethod
    def of(cls, blend: Blend) -> Self:
        members = list(_members(blend, Weights(1.0, np.zeros(len(blend.intercepts)))))
        scaler = next((one.basis.scaler for one, _ in members if isinstance(one, Expansion)), None)  # type: ignore[attr-defined]
        kinds: dict[str, list[tuple[Any, Weights]]] = defaultdict(list)
        for member, weights in members:
            kinds[_kind(member, scaler)].append((member, weights))
        width = len(scaler.centre) + len(scaler.gappy) if scaler else 0

        def expansions(kind: str) -> list[tuple[Any, np.ndarray]]:
            return [(member.basis, weights.apply(member.slopes)) for member, weights in kinds[kind]]

        of_scaled: list[Any] = [NormalisedKernel(Kernels.of([one], width)) for one in expansions("normalised kernel")]
        of_scaled += [Additive.of(expansions("additive"), width)] if kinds["additive"] else []
        of_scaled += [Kernels.of(expansions("kernel"), width)] if kinds["kernel"] else []
        of_scaled += [Linked.of(kinds[link], width) for link in ("logit", "log") if kinds[link]]
        intercepts = [weights.apply(member.values) for member, weights in kinds["constant"]]
        for kind in ("additive", "kernel", "normalised kernel"):
            intercepts += [weights.apply(member.intercepts) for member, weights in kinds[kind]]
        return cls(
            intercepts=np.sum(intercepts, axis=0),
            scaler=scaler,
            of_scaled=of_scaled,
            forests=Forests.of(kinds["forest"]) if kinds["forest"] else None,
            others=[(fused(member), weights) for member, weights in kinds["other"]],
        )

    def predict(self, x: np.ndarray) -> np.ndarray:
        if len(x) > _ROWS_AT_ONCE:
            return np.vstack(
                [self.predict(x[start : start + _ROWS_AT_ONCE]) for start in range(0, len(x), _ROWS_AT_ONCE)]
            )
        total = self.intercepts[None].repeat(len(x), axis=0)
        if self.scaler:
            z = self.scaler.transform(x)
            for part in self.of_scaled:
                total += part.at(z)
        if self.forests:
            total += self.forests.at(x)
        for member, weights in self.others:
            total += weights.apply(member.predict(x))
        return total


def _kind(member: Predictor, scaler: Scaler | None) -> str:
    """Which members can be worked out together."""
    if isinstance(member, Constant):
        return "constant"
    if isinstance(member, Trees) and member.reads_action:
        return "forest"
    if isinstance(member, InverseLink) and _kind(member.scorer, scaler) == "additive":
        return member.link
    basis = member.basis if isinstance(member, Expansion) else None
    if not (scaler and isinstance(basis, AdditiveBasis | KernelBasis) and _are_equal(basis.scaler, scaler)):
        return "other"
    if isinstance(basis, AdditiveBasis):
        return "additive"
    return "normalised kernel" if basis.normalised else "kernel"


def _are_equal(one: Scaler, other: Scaler) -> bool:
    return all(np.array_equal(getattr(one, field.name), getattr(other, field.name)) for field in fields(one))
