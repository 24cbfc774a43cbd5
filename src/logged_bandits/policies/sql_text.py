"""SQL that reads a cell as `predict` does. It is written for DuckDB and PostgreSQL."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import cache

import numpy as np

from logged_bandits.base.sql_names import identifier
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
_BEFORE_YEAR = "[0-9][0-9]?[-/][0-9][0-9]?[-/]|[0-9][0-9]?[- ]?[A-Za-z]+[-., ]*|[A-Za-z]+[.]? [0-9][0-9]?,? "
_IN_DOUBT = f"^([0-9][0-9]?[-/.][0-9]|(?:{_BEFORE_YEAR})[0-9][0-9](?:$|[ T,]))"  # The order, or the century.


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || CHR(0) || '") + "'"


def double(value: float) -> str:
    """With an exponent, or a database would read it as a decimal first, and round twice."""
    return repr(float(value)) + "e0" * ("e" not in repr(float(value)))


def is_one_of(column: str, labels: Collection[str], keys: Collection[str]) -> str:
    """Whether the cell has one of these keys. The `labels` that they stand for come first, for the reader."""
    tests = [f"{_text(column)} IN ({_listed(labels)})", f"/* in another spelling */ {_has_key(column, keys)}"]
    if moments := dates_among(keys):
        tests.append(f"/* as a date */ REPLACE({_iso_text(column)}, 'T', ' ') IN ({_listed(moments)})")
    if fractions := [key for key in keys if re.fullmatch(r"-?\d+\.\d*[1-9]", key)]:
        # A decimal prints with all the zeros of its scale, while the text 1.10 is not the label 1.1.
        is_decimal = f"SUBSTRING(CAST(PG_TYPEOF({identifier(column)}) AS VARCHAR), 1, 7) IN ('decimal', 'numeric')"
        tests.append(f"({is_decimal} AND RTRIM({_text(column)}, '0') IN ({_listed(fractions)}))")
    return " OR ".join(tests)


def _has_key(column: str, keys: Collection[str]) -> str:
    spellings = dict.fromkeys(decomposed(text) for key in keys for text in (key, *_as_databases_print(key)))
    text = f"LOWER({_text(column)})"
    # SQL has no case folding and, in DuckDB, no compatibility forms, so the characters that matter are replaced.
    needed = {char: folded for char, folded in folds().items() if any(folded.strip() in one for one in spellings)}
    if any("i" in one for one in spellings):
        text = f"LOWER(REPLACE({_text(column)}, CHR(304), 'i' || CHR(775)))"  # LOWER would drop this capital's dot.
    if single := {char: folded for char, folded in needed.items() if len(folded) == 1}:
        text = f"TRANSLATE({text}, {literal(''.join(single))}, {literal(''.join(single.values()))})"
    for char, folded in needed.items():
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
    if may_be_boolean(feature):
        value = _as_double(f"REPLACE(REPLACE({text}, 'true', '1'), 'false', '0')")  # PostgreSQL casts no boolean.
    if feature.unit in SECONDS:  # DuckDB reads a duration in Parquet as its count.
        interval = f"CAST({_text(feature.name)} AS INTERVAL)"
        seconds = f"EXTRACT(EPOCH FROM {interval}) * {double(round(1 / SECONDS[feature.unit]))}"
        return f"CASE WHEN TRANSLATE({text}, '-.0123456789', '') = '' THEN {_as_double(text)} ELSE {seconds} END"
    if feature.unit == FRACTION:
        bare = _without(text, "%")
        value = f"CASE WHEN {text} <> {bare} THEN {_as_double(bare)} / 100 ELSE {value} END"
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
    text = _iso_text(feature.name)
    dated = _with_year_first(text, feature)
    zoned = _replaced(dated, " ?(?:GMT|UTC) ?([-+])", r"\1")  # PostgreSQL would reverse the sign of GMT+2.
    value = (
        f"CASE WHEN {text} LIKE '%:%+%' OR {text} LIKE '%:%-%' "
        f"THEN CAST({zoned} AS TIMESTAMP WITH TIME ZONE) AT TIME ZONE 'UTC' "
        f"ELSE CAST({dated} AS TIMESTAMP) END"
    )
    if not feature.marks_missing:
        return value
    return f"CASE WHEN {text} NOT IN ({_listed(sorted(MISSING_LABELS))}) THEN {value} END"


def moment(text: str) -> str:
    return f"TIMESTAMP {literal(text)}"


def _with_year_first(text: str, feature: Feature) -> str:
    """A database would read 03/04/24 by its own settings. What the log leaves in doubt is made to fail its cast."""
    century = feature.century
    earlier, later = (century.year(two_digits) // 100 for two_digits in (99, 0))
    tens, ones = divmod(century.last_year % 100, 10)
    up_to_last = f"[0-{tens - 1}][0-9]|" * (tens > 0) + f"{tens}[0-{ones}]"
    if feature.short_years:
        for years, hundreds in ((up_to_last, later), ("[0-9][0-9]", earlier)):
            text = _replaced(text, f"^({_BEFORE_YEAR})({years})($|[ T,])", rf"\1{hundreds}\2\3")
    if feature.day_first is not None:
        separator, order = ("[-/.]", r"\3-\2-\1") if feature.day_first else ("[-/]", r"\3-\1-\2")
        text = _replaced(text, f"^([0-9][0-9]?){separator}([0-9][0-9]?){separator}([0-9]{{4}})", order)
    return _replaced(text, _IN_DOUBT, r"unlike the dates of the log: \1")


def _replaced(text: str, pattern: str, new: str) -> str:
    return f"REGEXP_REPLACE({text}, {literal(pattern)}, {literal(new)})"


def _text(column: str) -> str:
    return f"CAST({identifier(column)} AS VARCHAR)"


def _iso_text(column: str) -> str:
    """As JSON, a typed date has its year first, whatever PostgreSQL's DateStyle is."""
    return f"""TRIM(BOTH '" ' FROM CAST(TO_JSON({identifier(column)}) AS VARCHAR))"""


def _listed(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, texts))


def _with_plain_spaces(text: str) -> str:
    return f"TRIM(REGEXP_REPLACE({text}, {_SPACES}, ' ', 'g'))"


def _as_databases_print(key: str) -> list[str]:
    """A large whole number in a column of floats prints with an exponent."""
    is_large = re.fullmatch(r"-?\d{15,300}", key) and int(float(key)) == int(key)
    return [np.format_float_scientific(float(key), trim="-")] if is_large else []


def dates_among(keys: Iterable[str]) -> list[str]:
    return [key for key in keys if re.fullmatch(r"\d{4}-\d\d-\d\d( [\d:]+)?", key)]


def may_be_boolean(feature: Feature) -> bool:
    """Whether a database may hold this number as true and false."""
    return bool({0, 1} & set(feature.quantiles) and 0 <= feature.quantiles[0] <= feature.quantiles[-1] <= 1)


def decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", text)


@cache
def folds() -> dict[str, str]:
    """What `key_of` makes of each character beyond ASCII, where that is something else.

    Capitals are among them, since PostgreSQL's LOWER leaves those in a database whose locale is C.
    """
    chars = (char for char in map(chr, range(0x80, _LAST_FOLDED)) if not char.isspace())
    folded = {char: decomposed(unicodedata.normalize("NFKC", char).casefold()) for char in chars}
    return {char: text for char, text in folded.items() if text != char}
