"""A column of free text as numbers: whether it holds each of its commonest words."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow.compute as pc

from logged_bandits.base.errors import InputError, Notice
from logged_bandits.base.stored import stored
from logged_bandits.logs.feature import MOST_LEVELS
from logged_bandits.logs.list_feature import ListFeature
from logged_bandits.tables.labels import key_of
from logged_bandits.tables.table import Table
from logged_bandits.tables.words import read_words

MOST_WORDS = 300
_FEWEST_WORDS_OF_PHRASE = 3  # In the average cell. Fewer are names, such as a doctor's or a town's.


@stored("text feature")
@dataclass(frozen=True)
class TextFeature(ListFeature):
    """Its `levels` are words, in lower case. Their order in a text, and their repeats, are lost."""

    @classmethod
    def of_text(cls, table: Table, name: str, fewest_rows: int) -> Self:
        """From the words that so many rows have, and so many lack."""
        rows, codes, keys = _words_by_row(table, name)
        counts = np.bincount(np.unique(codes * len(table) + rows) // max(len(table), 1), minlength=len(keys))
        spread = np.minimum(counts, len(table) - counts)
        kept = [code for code in np.argsort(-spread, kind="stable")[:MOST_WORDS] if spread[code] >= fewest_rows]
        if not kept:
            raise InputError(
                f"--features names {name!r}, but no word of it comes in {fewest_rows} rows and is lacking in as many, "
                "so no model could use it. Leave it out."
            )
        return cls(name, "number", levels=tuple(keys[code] for code in kept))

    def encode(self, table: Table, column: str, *, out: np.ndarray) -> list[Notice]:
        rows, codes, keys = _words_by_row(table, column)
        place = np.array([self.token_places.get(key, -1) for key in keys], int)[codes]
        out[rows[place >= 0], place[place >= 0]] = 1
        return []


def is_free_text(table: Table, name: str) -> bool:
    """Whether it has several words in a cell, and too many different cells to be a category."""
    if not table.is_text(name) or table.kind(name) != "category":
        return False
    counts = table.labels(name).counts
    seldom_repeat = len(counts) > counts.sum() / 2
    if not (len(counts) and (seldom_repeat or len(counts) > MOST_LEVELS)):
        return False
    spaces = pc.sum(pc.count_substring_regex(table.column(name), r"\S\s+\S")).as_py()
    return bool(1 + spaces / counts.sum() >= (1.5 if seldom_repeat else _FEWEST_WORDS_OF_PHRASE))


def _words_by_row(table: Table, name: str) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Each word's row and code, and the codes' keys in alphabetical order."""
    words = read_words(table, name)
    spellings = words.entries.unique()
    keys, code_of = np.unique(np.array(list(map(key_of, spellings.to_pylist())), object), return_inverse=True)
    return words.row_of_entry, code_of[pc.index_in(words.entries, spellings).to_numpy()], keys.tolist()
