"""A tree's tests for databases other than DuckDB and PostgreSQL, from the few functions that all of them have.

sqlglot writes the names, texts and types, which each database quotes and spells in its own way.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from sqlglot import exp

from logged_bandits.base.errors import InputError
from logged_bandits.logs.feature import Feature
from logged_bandits.policies.sql_text import dates_among, decomposed, may_be_boolean
from logged_bandits.tables.labels import MISSING_LABELS, key_of

_OTHER_SPACES = (9, 10, 13, 160)
_MARKS = 57344, 57345  # Private-use characters, which no label holds.
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d*[1-9])?")
_WITH_VARIABLES = ("databricks", "spark")  # They fill in ${name} before they read a query.


@dataclass(frozen=True)
class WarehouseWording:
    dialect: str
    features: Sequence[Feature]

    def literal(self, text: str) -> str:
        written = exp.Literal.string(text).sql(self.dialect)
        return written.replace("${", r"\u0024{") if self.dialect in _WITH_VARIABLES else written

    def is_one_of(self, column: str, labels: Collection[str], keys: Collection[str]) -> str:
        feature = next((one for one in self.features if one.name == column), None)
        if feature and dates_among(keys):
            self._refuse(feature, "dates as the labels of a category", "that column as a date, not --categorical")
        numbers = list(filter(_NUMBER.fullmatch, keys))
        known = feature.places if feature else {}
        printed = (one for key in numbers for one in _as_floats(key) if one not in known)
        texts = [*keys, *(label.lower() for label in labels), *printed]
        text = self._text(column)
        # LOWER leaves capitals beyond ASCII in SQLite, drops the dot of İ in MySQL, and nowhere folds ß.
        for char in sorted({one for label in (*labels, *keys) for one in label + label.upper() if not one.isascii()}):
            if (folded := unicodedata.normalize("NFKC", char).casefold()) != char:
                text = f"REPLACE({text}, {self.literal(char)}, {self.literal(folded)})"
        spellings = self._listed(form for one in texts for form in (one, decomposed(one)))
        test = f"{self._with_plain_spaces(f'LOWER({text})', keys)} IN ({spellings})"
        # A decimal prints with all the zeros of its scale. Where the log has the label 1.10, that is not 1.1.
        if numbers and not any(re.fullmatch(r"-?\d+\.\d*0", key) for key in known):
            bare = f"REPLACE(RTRIM(REPLACE(TRIM({self._text(column)}), '0', ' ')), ' ', '0')"
            test = f"({test} OR {bare} IN ({self._listed(key + '.' * ('.' not in key) for key in numbers)}))"
        is_like_gap = set(keys) & set(map(key_of, MISSING_LABELS))
        return f"({test} AND NOT {self.is_missing_label(column)})" if is_like_gap else test

    def is_missing_label(self, column: str) -> str:
        text = self._with_plain_spaces(self._text(column), ())
        return f"({self._name(column)} IS NULL OR {text} IN ({self._listed(sorted(MISSING_LABELS))}))"

    def number(self, feature: Feature) -> str:
        if feature.unit or feature.decimal_comma:
            self._refuse(feature, "numbers with a unit or a decimal comma", "plain numbers")
        if not may_be_boolean(feature):
            return self._if_digits(self._text(feature.name), self._cast(self._name(feature.name), "DOUBLE"))
        text = f"REPLACE(REPLACE(LOWER({self._text(feature.name)}), 'true', '1'), 'false', '0')"  # Few cast a boolean.
        return self._if_digits(text, self._cast(text, "DOUBLE"))

    def utc_time(self, feature: Feature) -> str:
        if feature.day_first is not None or feature.short_years:
            self._refuse(feature, "dates with the year last", "typed dates")
        if self.dialect == "sqlite":  # Its dates are text. This puts a time with a zone in UTC.
            return f"STRFTIME('%Y-%m-%d %H:%M:%f', {self._name(feature.name)})"
        return f"CASE WHEN NOT {self.is_missing_label(feature.name)} THEN {self._as_time(self._name(feature.name))} END"

    def moment(self, text: str) -> str:
        return self.literal(text) if self.dialect == "sqlite" else self._as_time(self.literal(text))

    def _as_time(self, value: str) -> str:
        kind = {"clickhouse": "Nullable(DateTime64(3))", "mysql": "DATETIME(3)"}.get(self.dialect, "TIMESTAMP")
        return f"CAST({value} AS {kind})"

    def _if_digits(self, text: str, value: str) -> str:
        """A word is a gap, where SQLite and MySQL would take it for 0, and others would fail."""
        start = f"SUBSTRING(REPLACE(REPLACE(REPLACE(TRIM({text}), '-', ''), '+', ''), '.', ''), 1, 1)"
        return f"CASE WHEN {start} BETWEEN '0' AND '9' THEN {value} END"

    def _with_plain_spaces(self, text: str, keys: Collection[str]) -> str:
        for code in _OTHER_SPACES:
            text = f"REPLACE({text}, {self._character(code)}, ' ')"
        if any(" " in key for key in keys):  # Of a run of marked spaces, only the outer marks are left.
            first, last = map(chr, _MARKS)
            for old, new in ((" ", first + last), (last + first, ""), (first + last, " ")):
                text = f"REPLACE({text}, {self.literal(old)}, {self.literal(new)})"
        return f"TRIM({text})"

    def _character(self, code: int) -> str:
        """A control character is never written as itself, since an editor might change it."""
        written = self.literal(chr(code))
        return f"{'CHAR' if self.dialect == 'sqlite' else 'CHR'}({code})" if min(written) < " " else written

    def _name(self, column: str) -> str:
        """SQLite would take a misspelt name in double quotes for a text."""
        if "${" in column and self.dialect in _WITH_VARIABLES:
            raise InputError(f"{self.dialect} would take {column!r} for a variable. Rename it, and learn again.")
        return exp.to_identifier(column, quoted=True).sql("mysql" if self.dialect == "sqlite" else self.dialect)

    def _cast(self, value: str, kind: str) -> str:
        return exp.Cast(this=exp.var(value), to=exp.DataType.build(kind)).sql(self.dialect)

    def _text(self, column: str) -> str:
        """MySQL's usual collation takes é for e, and it prints a BIT as a byte."""
        if self.dialect == "mysql":
            text = f"CONVERT({self._name(column)} USING utf8mb4) COLLATE utf8mb4_bin"
            return f"REPLACE(REPLACE({text}, X'00', '0'), X'01', '1')"
        return self._cast(self._name(column), "TEXT")

    def _listed(self, texts: Iterable[str]) -> str:
        return ", ".join(map(self.literal, dict.fromkeys(texts)))

    def _refuse(self, feature: Feature, held: str, wanted: str) -> None:
        raise InputError(
            f"In the log, {feature.name!r} held {held}, which the SQL for {self.dialect} cannot read. Learn from a "
            f"table with {wanted}, or export for duckdb or postgres."
        )


def _as_floats(key: str) -> list[str]:
    """How the databases print that number from a column of floats: Trino's 2 is 2.0E0."""
    if float(key) != Decimal(key) and "." not in key:
        return []
    digits, _, power = np.format_float_scientific(float(key), trim="0").partition("e")
    powers = dict.fromkeys((str(int(power)), power))
    return [f"{first}e{last}" for first in dict.fromkeys((digits, digits.removesuffix(".0"))) for last in powers]
