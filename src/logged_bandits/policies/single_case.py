"""What a policy works out once, so that it can decide one case at a time, fast and from any thread."""

from dataclasses import dataclass
from functools import lru_cache
from random import SystemRandom
from typing import Self

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import quoted
from logged_bandits.logs.case_reader import Case, encoded, one_row, plain_number, value_of, warn
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.feature import Feature
from logged_bandits.logs.role_columns import LARGEST_NUMBER, read_availability, read_costs
from logged_bandits.policies.unlike_cases import UnlikeCases, far_limits

fresh_draw = SystemRandom().random  # It has no state, which forked workers would share.


@dataclass(frozen=True, eq=False)
class CaseEncoder:
    encoder: Encoder
    lowest: np.ndarray  # (d,) each. Beyond these, a case is far from the log.
    highest: np.ndarray

    @classmethod
    def of(cls, encoder: Encoder) -> Self:
        return cls(encoder, *far_limits(encoder))

    def features(self, case: Case) -> np.ndarray:
        """(1, d)"""
        x = encoded(case, self.encoder)
        if ((x < self.lowest) | (x > self.highest)).any():
            warn(UnlikeCases.of(x, self.encoder).notices(self.encoder))
        return x


def availability(case: Case, gates: list[tuple[str, ...]]) -> np.ndarray:
    """(1, k) bool, from each action's columns."""
    available = [not names or min(_is_available(name, value_of(case, name)) for name in names) for names in gates]
    if not any(available):
        columns = quoted(name for names in gates for name in names)
        raise InputError(f"{columns} leave this case no action. Make at least one available.")
    return np.array([available])


def costs(case: Case, sources: tuple[float | str, ...], as_logged: tuple[Feature, ...]) -> np.ndarray:
    """(1, k), or one 0 for all."""

    def cost(name: str) -> float:
        value = value_of(case, name)
        feature = next((one for one in as_logged if one.name == name), None)
        number = plain_number(value, feature) if feature else None
        if number is None or abs(number) > LARGEST_NUMBER:
            notices: list = []
            number = read_costs(one_row({name: value}), [name], 1, as_logged, notices)[0, 0]
            warn(notices)
        return number

    return np.array([[cost(source) if isinstance(source, str) else source for source in sources or (0.0,)]])


def _is_available(name: str, value: object) -> bool:
    read = _remembered_availability if isinstance(value, str | int | float | np.generic) else _read_availability
    return read(name, value)


def _read_availability(name: str, value: object) -> bool:
    return bool(read_availability(one_row({name: value}), [name])[0, 0])


_remembered_availability = lru_cache(4096, typed=True)(_read_availability)
