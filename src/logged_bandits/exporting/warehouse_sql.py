"""A tree's tests for databases other than DuckDB and PostgreSQL, from the few functions that all of them have.

sqlglot writes the names, texts and types, which each database quotes and spells in its own way.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from sqlglot import exp

from logged_bandits.base.errors import InputError
from logged_bandits.logs.feature import Feature
from logged_bandits.policies.sql_text import decomposed
from logged_bandits.tables.labels import MISSING_LABELS, key_of

_OTHER_SPACES = (9, 10, 13, 160)
_MARKS = 57344, 57345  # Private-use characters, which no label holds.


@dataclass(frozen=True)
class WarehouseWording:
    dialect: str

    def literal(self, text: str) -> str:
        return exp.Literal.string(text).sql(self.dialect)

    def is_one_of(self, column: str, labels: Collection[str], keys: Collection[str]) -> str:
        texts = [
            *keys,
            *(label.lower() for label in labels),
            *(f"{key}.0" for key in keys if re.fullmatch(r"-?\d+", key)),
        ]
        spellings = [form for text in texts for form in (text, decomposed(text))]
        text = f"LOWER({self._text(column)})"
        # SQLite's LOWER leaves capitals beyond ASCII, and none folds ß.
        for char in sorted({one for label in (*labels, *keys) for one in label + label.upper() if not one.isascii()}):
            if (folded := unicodedata.normalize("NFKC", char).casefold()) != char:
                text = f"REPLACE({text}, {self.literal(char)}, {self.literal(folded)})"
        test = f"{self._with_plain_spaces(text, keys)} IN ({self._listed(spellings)})"
        is_like_gap = set(keys) & set(map(key_of, MISSING_LABELS))
        return f"({test} AND NOT {self.is_missing_label(column)})" if is_like_gap else test

    def is_missing_label(self, column: str) -> str:
        text = self._with_plain_spaces(self._text(column), ())
        return f"({self._name(column)} IS NULL OR {text} IN ({self._listed(sorted(MISSING_LABELS))}))"

    def number(self, feature: Feature) -> str:
        if feature.unit or feature.decimal_comma:
            self._refuse(feature, "numbers with a unit or a decimal comma", "plain numbers")
        return self._unless_missing(feature.name, self._cast(feature.name, "DOUBLE"))

    def utc_time(self, feature: Feature) -> str:
        if feature.day_first is not None or feature.short_years:
            self._refuse(feature, "dates with the year last", "typed dates")
        if self.dialect == "sqlite":  # Its dates are text. This puts a time with a zone in UTC.
            return f"STRFTIME('%Y-%m-%d %H:%M:%f', {self._name(feature.name)})"
        return self._unless_missing(feature.name, self._as_time(self._name(feature.name)))

    def moment(self, text: str) -> str:
        return self.literal(text) if self.dialect == "sqlite" else self._as_time(self.literal(text))

    def _as_time(self, value: str) -> str:
        kind = {"clickhouse": "Nullable(DateTime64(3))", "mysql": "DATETIME(3)"}.get(self.dialect, "TIMESTAMP")
        return f"CAST({value} AS {kind})"

    def _unless_missing(self, column: str, value: str) -> str:
        """SQLite and MySQL would take a word for 0."""
        gaps = self._listed(sorted(MISSING_LABELS))
        return f"CASE WHEN TRIM({self._text(column)}) NOT IN ({gaps}) THEN {value} END"

    def _with_plain_spaces(self, text: str, keys: Collection[str]) -> str:
        for code in _OTHER_SPACES:
            text = f"REPLACE({text}, {self.literal(chr(code))}, ' ')"
        if any(" " in key for key in keys):  # Of a run of marked spaces, only the outer marks are left.
            first, last = map(chr, _MARKS)
            for old, new in ((" ", first + last), (last + first, ""), (first + last, " ")):
                text = f"REPLACE({text}, {self.literal(old)}, {self.literal(new)})"
        return f"TRIM({text})"

    def _name(self, column: str) -> str:
        """SQLite would take a misspelt name in double quotes for a text."""
        return exp.to_identifier(column, quoted=True).sql("mysql" if self.dialect == "sqlite" else self.dialect)

    def _cast(self, column: str, kind: str) -> str:
        return exp.Cast(this=exp.var(self._name(column)), to=exp.DataType.build(kind)).sql(self.dialect)

    def _text(self, column: str) -> str:
        """MySQL's usual collation takes é for e."""
        if self.dialect == "mysql":
            return f"CONVERT({self._name(column)} USING utf8mb4) COLLATE utf8mb4_bin"
        return self._cast(column, "TEXT")

    def _listed(self, texts: Iterable[str]) -> str:
        return ", ".join(map(self.literal, dict.fromkeys(texts)))

    def _refuse(self, feature: Feature, held: str, wanted: str) -> None:
        raise InputError(
            f"In the log, {feature.name!r} held {held}, which the SQL for {self.dialect} cannot read. Learn from a "
            f"table with {wanted}, or export for duckdb or postgres."
        )
