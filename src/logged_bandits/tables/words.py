"""Free text as words."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logged_bandits.tables.labels import filled_text
from logged_bandits.tables.lists import Lists
from logged_bandits.tables.table import Table

WORD_CHARACTERS = r"\pL\pM\pN"  # Letters, their marks, and digits.


def read_words(table: Table, name: str) -> Lists:
    text = filled_text(table.plain_column(name).cast(pa.large_string()))
    parts = pc.split_pattern_regex(text, f"[^{WORD_CHARACTERS}]+")
    row = np.repeat(np.arange(len(table)), pc.list_value_length(parts).fill_null(0).to_numpy())
    words = pc.list_flatten(parts)
    is_word = pc.greater(pc.binary_length(words), 0).to_numpy()
    return Lists(np.bincount(row[is_word], minlength=len(table)), words.filter(is_word))
