"""Libraries that only some methods or files need, and that an installation may lack."""

from importlib import import_module
from types import ModuleType

from logged_bandits.base.errors import InputError


class MissingLibraryError(InputError):
    """`auto` leaves out a method that raises it."""


def required(library: str, *, needed_by: str, cure: str) -> ModuleType:
    try:
        return import_module(library)
    except ImportError as error:
        raise MissingLibraryError(f"{needed_by} needs {library}, which is not installed. {cure}") from error
