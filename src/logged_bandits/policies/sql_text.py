"""SQL that reads a cell as `predict` does. It is written for DuckDB and PostgreSQL."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import cache

from logged_bandits.logs.feature import Feature
from logged_bandits.tables.labels import MISSING_LABELS, key_of
from logged_bandits.tables.units import FRACTION, SECONDS

# All that Python takes for white space. None is written as itself, since an editor might change it.
_SPACES = (
    r"'[\t-\r\x1c- '"
    " || CHR(133) || CHR(160) || CHR(5760) || CHR(8192) || '-' || CHR(8202)"
    " || CHR(8232) || CHR(8233) || CHR(8239) || CHR(8287) || CHR(12288) || ']+'"
)
_LAST_FOLDED = 0x2FFFF  # No later character has another case or form.


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || CHR(0) || '") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def double(value: float) -> str:
    """With an exponent, or a database would read it as a decimal first, and round twice."""
    return repr(float(value)) + "e0" * ("e" not in repr(float(value)))


def is_one_of(column: str, labels: Collection[str], keys: Collection[str]) -> str:
    """Whether the cell has one of these keys. The `labels` that they stand for come first, for the reader."""
    return f"{_text(column)} IN ({_listed(labels)}) OR /* in another spelling */ {_has_key(column, keys)}"


def _has_key(column: str, keys: Collection[str]) -> str:
    spellings = dict.fromkeys(_decomposed(text) for key in keys for text in (key, *_as_databases_print(key)))
    text = f"LOWER({_text(column)})"
    # SQL has no case folding and, in DuckDB, no compatibility forms, so the characters that matter are replaced.
    folds = {char: folded for char, folded in _folds().items() if any(folded.strip() in one for one in spellings)}
    if any("i" in one for one in spellings):
        text = f"LOWER(REPLACE({_text(column)}, CHR(304), 'i' || CHR(775)))"  # LOWER would drop this capital's dot.
    if single := {char: folded for char, folded in folds.items() if len(folded) == 1}:
        text = f"TRANSLATE({text}, {literal(''.join(single))}, {literal(''.join(single.values()))})"
    for char, folded in folds.items():
        if len(folded) > 1:
            text = f"REPLACE({text}, {literal(char)}, {literal(folded)})"
    text = _with_plain_spaces(text)
    if any(re.fullmatch(r"-?\d+", key) for key in keys):
        text = rf"REGEXP_REPLACE({text}, '^(-?[0-9]+)[.,]0+$', '\1')"
    test = f"{text} IN ({_listed(spellings)})"
    # "Na" is a label, while "NA" is none.
    return f"({test} AND NOT {is_missing_label(column)})" if set(keys) & set(map(key_of, MISSING_LABELS)) else test


def is_missing_label(column: str) -> str:
    words = _listed(sorted({*MISSING_LABELS, "-nan"}))
    return f"({identifier(column)} IS NULL OR {_with_plain_spaces(_text(column))} IN ({words}))"


def number(feature: Feature) -> str:
    """In the log's unit. It may be NULL, NaN or infinite. A number in another spelling makes the database fail."""
    text = f"LOWER(TRIM({_text(feature.name)}))"
    value = _as_double(identifier(feature.name))
    if feature.unit in SECONDS:  # DuckDB reads a duration in Parquet as its count.
        seconds = f"EXTRACT(EPOCH FROM CAST({text} AS INTERVAL)) * {double(round(1 / SECONDS[feature.unit]))}"
        return f"CASE WHEN TRANSLATE({text}, '-0123456789', '') = '' THEN {_as_double(text)} ELSE {seconds} END"
    if feature.unit == FRACTION:
        value = (
            f"CASE WHEN {text} <> {_without(text, '%')} THEN {_as_double(_without(text, '%'))} / 100 ELSE {value} END"
        )
    elif feature.unit:
        value = _as_double(_without(text, feature.unit))
    if not feature.marks_missing:
        return value
    # Words are gaps, and so are a spreadsheet's errors.
    has_digits = f"TRANSLATE({text}, '0123456789', '') <> {text} AND {text} NOT LIKE '#%'"
    return f"CASE WHEN {has_digits} OR {text} IN ('true', 'false') THEN {value} END"


def _as_double(value: str) -> str:
    return f"CAST({value} AS DOUBLE PRECISION)"


def _without(text: str, unit: str) -> str:
    return f"REPLACE({text}, {literal(unit)}, '')"


def utc_time(feature: Feature) -> str:
    """A time with a zone prints with its offset. A plain cast would put it in the database's own zone."""
    column, text = identifier(feature.name), _text(feature.name)
    value = (
        f"CASE WHEN {text} LIKE '%:%+%' OR {text} LIKE '%:%-%' "
        f"THEN CAST({column} AS TIMESTAMP WITH TIME ZONE) AT TIME ZONE 'UTC' ELSE CAST({column} AS TIMESTAMP) END"
    )
    if not feature.marks_missing:
        return value
    return f"CASE WHEN TRIM({text}) NOT IN ({_listed(sorted(MISSING_LABELS))}) THEN {value} END"


def _text(column: str) -> str:
    return f"CAST({identifier(column)} AS VARCHAR)"


def _listed(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, texts))


def _with_plain_spaces(text: str) -> str:
    return f"TRIM(REGEXP_REPLACE({text}, {_SPACES}, ' ', 'g'))"


def _as_databases_print(key: str) -> list[str]:
    """A large whole number in a column of floats prints with an exponent."""
    return [repr(float(key))] if re.fullmatch(r"-?\d{15,300}", key) and int(float(key)) == int(key) else []


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", text)


@cache
def _folds() -> dict[str, str]:
    """What `key_of` makes of each character that LOWER leaves, where that is something else."""
    chars = (char for char in map(chr, range(0x80, _LAST_FOLDED)) if char.lower() == char and not char.isspace())
    folded = {char: _decomposed(unicodedata.normalize("NFKC", char).casefold()) for char in chars}
    return {char: text for char, text in folded.items() if text != char}
