"""Methods by name. Nothing heavy is imported here, so the command line lists them at once."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import TypeVar

Kind = TypeVar("Kind")


class Registry(Mapping[str, type[Kind]]):
    """A mapping from names to classes, whose modules are imported when they are looked up."""

    def __init__(self, package: str, homes: dict[str, str]) -> None:
        """`homes` gives each name's "module.Class" within the package."""
        self.package = package
        self.homes = homes

    def __getitem__(self, name: str) -> type[Kind]:
        module, _, attribute = self.homes[name].rpartition(".")
        return getattr(import_module(f"{self.package}.{module}"), attribute)

    def __iter__(self) -> Iterator[str]:
        return iter(self.homes)

    def __len__(self) -> int:
        return len(self.homes)
