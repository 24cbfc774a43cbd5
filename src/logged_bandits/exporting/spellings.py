"""Patterns, in RE2's syntax, for every spelling that `predict` takes for one label."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from logged_bandits.policies.sql_text import decomposed, folds
from logged_bandits.tables.labels import MISSING_LABELS
from logged_bandits.tables.words import WORD_CHARACTERS

_SPACE = r"[\t-\r\x1c- \x{85}\x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}]"


def label_pattern(keys: Iterable[str]) -> str:
    """For the texts whose `key_of` is one of these."""

    def of_key(key: str) -> str:
        words = f"{_SPACE}+".join(_spellings(word, in_words=False) for word in decomposed(key).split(" "))
        point, comma, zero = (_spellings(char, in_words=False) for char in ".,0")
        return words + f"(?:(?:{point}|{comma}){zero}+)?" * bool(re.fullmatch(r"-?\d+", key))

    return f"{_SPACE}*(?:{'|'.join(map(of_key, keys))}){_SPACE}*"


def missing_pattern() -> str:
    return f"{_SPACE}*(?:{'|'.join(''.join(map(_escaped, label)) for label in sorted(MISSING_LABELS))}){_SPACE}*"


def word_pattern(key: str) -> str:
    """For the texts that hold the word."""
    gap = f"[^{WORD_CHARACTERS}]"
    return f"(?s)(?:.*{gap})?{_spellings(decomposed(key), in_words=True)}(?:{gap}.*)?"


def _spellings(text: str, *, in_words: bool) -> str:
    """One character may stand for several, as ß does for ss. Halving the text keeps the pattern short."""
    longest = max(map(len, _sources()))

    def one_character(start: int, end: int) -> str | None:
        part = text[start:end]
        own = [part, part.upper()] if len(part) == 1 and part.isascii() else [part] * (len(part) == 1)
        chars = [*own, *(char for char in _sources().get(part, ()) if not in_words or _is_in_words(char))]
        return f"[{''.join(map(_escaped, dict.fromkeys(chars)))}]" if chars else None

    def between(start: int, end: int) -> str:
        if end - start < 2:
            return one_character(start, end) or "" if end > start else ""
        middle = (start + end) // 2
        ways = [between(start, middle) + between(middle, end)]
        for first in range(max(start, middle - longest), middle):
            for last in range(middle + 1, min(end, first + longest) + 1):
                if across := one_character(first, last):
                    ways.append(between(start, first) + across + between(last, end))
        return ways[0] if len(ways) == 1 else f"(?:{'|'.join(ways)})"

    return between(0, len(text))


def _is_in_words(char: str) -> bool:
    return unicodedata.category(char)[0] in "LMN"


def _escaped(char: str) -> str:
    return char if char.isalnum() else rf"\x{{{ord(char):x}}}"


@cache
def _sources() -> dict[str, list[str]]:
    found = defaultdict(list)
    for char, folded in folds().items():
        found[folded].append(char)
    return dict(found)
