"""Polars' 128-bit integers, for which neither Arrow nor NumPy has a type."""

from typing import Any


def without_wide_integers(given: Any) -> Any:
    """A Polars frame or series with those as 64-bit integers or, where they do not fit, as their digits."""
    if type(given).__module__.partition(".")[0] != "polars":
        return given
    import polars

    if isinstance(given, polars.DataFrame):
        return given.with_columns(map(without_wide_integers, given.get_columns()))
    if not isinstance(given, polars.Series) or "Int128" not in str(given.dtype):
        return given
    try:
        return given.cast(_replaced(given.dtype, polars.Int64))
    except polars.exceptions.InvalidOperationError:
        return given.cast(_replaced(given.dtype, polars.String))


def _replaced(kind: Any, narrow: Any) -> Any:
    import polars

    if isinstance(kind, polars.Struct):
        return polars.Struct({field.name: _replaced(field.dtype, narrow) for field in kind.fields})
    if isinstance(kind, polars.List):
        return polars.List(_replaced(kind.inner, narrow))
    if isinstance(kind, polars.Array):
        return polars.Array(_replaced(kind.inner, narrow), kind.size)
    return narrow if str(kind) in ("Int128", "UInt128") else kind
