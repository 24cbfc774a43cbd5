"""Finding the columns of a case and of an item that mean the same, so that their product needs one coefficient."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple, Self

import numpy as np

from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.list_feature import ListFeature
from logged_bandits.tables.labels import key_of

_FEWEST_COLUMNS = 3
_MOST_TERMS = 16

Families = dict[str, dict[Hashable, int]]  # By feature, the encoded column of each entry or level.


class Matches(NamedTuple):
    columns: np.ndarray  # (q, 2) of the case, and of the item.
    term: np.ndarray  # (q,) from 0. The products of one term are summed, and share a coefficient.

    @classmethod
    def of(cls, of_cases: Families, of_items: Families) -> Self:
        """Embeddings of one length match, and so do features that share levels."""
        terms = []
        for case in of_cases.values():
            for item in of_items.values():
                shared = [key for key in case if key in item]
                if len(shared) >= _FEWEST_COLUMNS:
                    terms.append([(case[key], item[key]) for key in shared])
        terms = sorted(terms, key=len, reverse=True)[:_MOST_TERMS]
        columns = np.array([pair for term in terms for pair in term], int).reshape(-1, 2)
        return cls(columns, np.repeat(np.arange(len(terms)), [len(term) for term in terms]))


def families_of(encoder: Encoder) -> Families:
    """Numbers whose names differ only in a closing number are an embedding too."""
    levels: Families = defaultdict(dict)
    embeddings = defaultdict(list)
    for column, (feature, level) in enumerate(encoder.columns):
        if level is not None:
            levels[feature.name][key_of(level)] = column
        elif feature.kind == "number":
            stem = feature.name if isinstance(feature, ListFeature) else feature.name.rstrip("0123456789") + "*"
            embeddings[stem].append(column)
    for stem, columns in embeddings.items():
        levels[stem] = {(len(columns), entry): column for entry, column in enumerate(columns)}
    return levels


def families_of_events(names: Sequence[str]) -> Families:
    """Features with one name match, whatever their namespaces."""
    families: Families = defaultdict(dict)
    for column, name in enumerate(names):
        namespace, _, key = name.rpartition("^")
        prefix, _, level = key.rpartition("=")
        families[f"{namespace}^{prefix}"][level] = column
    return families
