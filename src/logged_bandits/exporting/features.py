"""From an ONNX graph's inputs to a policy's encoded features."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from logged_bandits.exporting.dates import days_of
from logged_bandits.exporting.graph import DOUBLE, ML, TEXT, Graph, Tensor
from logged_bandits.exporting.spellings import label_pattern, missing_pattern, word_pattern
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.feature import Feature
from logged_bandits.logs.text_feature import TextFeature
from logged_bandits.tables.labels import MISSING_LABELS, NO, YES, key_of

_UNLISTED, _OTHER, _MISSING = 0, 1, 2  # Codes of a cell. A level's is its position after these.
_FIRST_LEVEL = 3


@dataclass
class Inputs:
    """A graph's inputs, by column, and the rows that `predict` would refuse."""

    graph: Graph
    kinds: dict[str, int] = field(default_factory=dict)
    unreadable: list[Tensor] = field(default_factory=list)  # (n, 1) bool each.

    def column(self, name: str, kind: int) -> Tensor:
        """In the type that it was first asked for in."""
        self.kinds.setdefault(name, kind)
        return Tensor(self.graph, name)

    def encoded(self, encoder: Encoder) -> Tensor | None:
        """(n, d), or None without features. Like features are read together, since each operation takes time."""
        for one in encoder.features:
            self.column(one.name, DOUBLE if type(one) is Feature and one.kind == "number" else TEXT)
        texts = [one for one in encoder.features if isinstance(one, TextFeature)]
        amounts = [one for one in encoder.features if type(one) is Feature and one.kind != "category"]
        categories = [one for one in encoder.features if one.kind == "category" and one.width]
        parts = [self._amounts(amounts)] if amounts else []
        parts += [self._indicators(categories)] if categories else []
        for one in texts:
            parts += [self._words(one)] if one.levels else []
        if not parts:
            return None
        place = {one.name: number for number, one in enumerate(encoder.features)}
        owners = [place[one.name] for one in (*amounts, *categories, *texts) for _ in range(one.width)]
        order = np.argsort(owners, kind="stable")
        joined = self.graph.joined(parts)
        return joined if np.array_equal(order, np.arange(len(order))) else joined.columns(order)

    def says_yes(self, name: str) -> Tensor:
        """(n, 1) bool"""
        cells = self.column(name, TEXT)
        if self.kinds[name] == DOUBLE:
            yes, no = cells.then("Equal", 1.0), cells.then("Equal", 0.0)
        else:
            yes, no = (cells.matches(label_pattern(sorted(words))) for words in (YES, NO))
        self.unreadable.append(~(yes | no))
        return yes

    def cost(self, name: str) -> Tensor:
        cells = self.column(name, DOUBLE)
        cells = cells if self.kinds[name] == DOUBLE else cells.to_double()
        self.unreadable.append(~(cells.then("Abs") < np.inf))
        return cells

    def _amounts(self, features: Sequence[Feature]) -> Tensor:
        def cells(feature: Feature) -> Tensor:
            if feature.kind == "number":
                return Tensor(self.graph, feature.name)
            days, unreadable = days_of(Tensor(self.graph, feature.name))
            self.unreadable.append(unreadable)
            return days

        values = self.graph.joined(list(map(cells, features)))
        gaps = [np.nan if one.typical is None else float(one.typical) for one in features]
        return (values.then("Abs") < np.inf).where(values, gaps)

    def _words(self, feature: TextFeature) -> Tensor:
        text = Tensor(self.graph, feature.name)
        text = text.matches(missing_pattern()).where("", text)
        return self.graph.joined([text.matches(word_pattern(word)) for word in feature.levels]).to_double()

    def _indicators(self, features: Sequence[Feature]) -> Tensor:
        """The usual spellings are looked up. Only if a cell has another are the slower patterns tried."""
        graph = self.graph
        listed = graph.joined([self._looked_up(one) for one in features]).to_double()
        codes = graph.apply(
            "If",
            listed.then("ReduceMin", keepdims=0) > _UNLISTED,
            then_branch=graph.branch(lambda _: listed, DOUBLE),
            else_branch=graph.branch(lambda inner: inner.joined([_matched(inner, one) for one in features]), DOUBLE),
        )
        marked = [[*(_FIRST_LEVEL + np.arange(len(one.levels))), *[_MISSING] * one.marks_missing] for one in features]
        owners = np.repeat(np.arange(len(features)), list(map(len, marked)))
        return codes.columns(owners).then("Equal", np.concatenate(marked).astype(float)).to_double()

    def _looked_up(self, feature: Feature) -> Tensor:
        places = feature.places
        codes = {
            text: _FIRST_LEVEL + places[key_of(text)] for text in (*feature.known, *places) if key_of(text) in places
        }
        codes |= dict.fromkeys(sorted(MISSING_LABELS), _MISSING)
        attributes = {"keys_strings": list(codes), "values_int64s": list(codes.values()), "default_int64": _UNLISTED}
        return self.graph.apply("LabelEncoder", Tensor(self.graph, feature.name), domain=ML, **attributes)


def _matched(graph: Graph, feature: Feature) -> Tensor:
    """(n, 1) codes. No text has two keys, so at most one level matches."""
    cells = Tensor(graph, feature.name)
    keys: dict[int, list[str]] = {}
    for key, place in feature.places.items():
        keys.setdefault(place, []).append(key)
    is_missing = cells.matches(missing_pattern())
    if not keys:
        return is_missing.where(float(_MISSING), float(_OTHER))
    matches = graph.joined([cells.matches(label_pattern(own)) for own in keys.values()]).to_double()
    return is_missing.where(float(_MISSING), matches @ (np.array([list(keys)]).T + _FIRST_LEVEL - _OTHER) + _OTHER)
