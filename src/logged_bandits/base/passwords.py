"""Keeping passwords out of all that is printed or saved."""

import itertools
import re
from collections.abc import Iterable
from functools import reduce
from urllib.parse import unquote

_MASK = "***"
# People leave an @ or a / in a password unescaped, so it runs to the last @. A path may have lost one slash.
_IN_ADDRESS = re.compile(r"(?s)\b[a-z][\w+.-]+://?[^:/\s]*:(?P<password>.+)@", re.IGNORECASE)
_WITHOUT_SCHEME = re.compile(r"^[\w.-]{2,}:(?!/)(?P<password>[^\\]+)@")
_NAME = r"(?:password|passwd|pwd|secret|token|(?:access|api|secret)_?key)"
_IN_PARAMETER = re.compile(rf"""(?s)^\w[\w+.-]*://.*?[?&]{_NAME}=(?P<password>.+?)(?=&[\w.]+=|$)""", re.IGNORECASE)
# Within a text of SQL, each quote is doubled.
_IN_SETTING = re.compile(
    rf"""{_NAME}(?:\s*=\s*|\s+(?=['"]))"""
    r"""(?P<password>''[^']+''|'(?:[^']|'')*'|"[^"]*"|\{[^}]*\}|(?:[^&;\s'"]|''|[&;](?![\w.]+=))+)""",
    re.IGNORECASE,
)
_FORMS = (_IN_ADDRESS, _WITHOUT_SCHEME, _IN_PARAMETER, _IN_SETTING)


def without_passwords(argument: str) -> str:
    """An address, a connection string or a query, with a mask in place of each password."""

    def masked(found: re.Match[str]) -> str:
        start, end = (place - found.start() for place in found.span("password"))
        return f"{found[0][:start]}{_MASK}{found[0][end:]}"

    return reduce(lambda text, form: form.sub(masked, text), _FORMS, argument)


def scrubbed(message: str, arguments: Iterable[object]) -> str:
    """The message, without the passwords in these arguments. A driver that misreads one may quote any part of it."""
    forms = itertools.product(_FORMS, map(str, arguments))
    found = [one["password"] for form, text in forms for one in form.finditer(text)]
    whole = {spelling for one in found for spelling in (one, unquote(one))}
    parts = {part for one in whole for part in re.split(r"""[@/:?#&=,\s'"\\]""", one)}
    for secret in sorted(filter(None, whole | parts), key=len, reverse=True):
        message = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", _MASK, message)
    return message
