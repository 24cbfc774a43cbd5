"""The features in the form that a user's estimator takes: an array, or for a pipeline a frame with their names."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa

from logged_bandits.base.errors import InputError
from logged_bandits.base.wording import quoted
from logged_bandits.logs.feature import Feature
from logged_bandits.logs.sample import Layout, Sample
from logged_bandits.predictors.scaler import Scaler
from logged_bandits.tables.arrow_types import plain_type

_OTHER_LEVEL = "(other)"


@dataclass(frozen=True, eq=False)
class UserInputs:
    """A pipeline that picks its own columns gets the log's values to encode. All others get standardised numbers."""

    form: Literal["array", "named", "own values"]
    scaler: Scaler
    layout: Layout

    @classmethod
    def of(cls, estimator: Any, sample: Sample) -> Self:
        from sklearn.compose import ColumnTransformer
        from sklearn.pipeline import Pipeline

        parts = [estimator, *estimator.get_params().values()] if hasattr(estimator, "get_params") else []
        picked = [one[2] for part in parts if isinstance(part, ColumnTransformer) for one in part.transformers]
        by_name = any(callable(one) or any(_names_in(one)) for one in picked)
        is_pipeline = any(isinstance(part, Pipeline) for part in parts)
        form: Any = "own values" if by_name else "named" if is_pipeline and not picked else "array"
        return cls(form, Scaler.fit(sample.x), sample.layout)

    def __call__(self, x: np.ndarray, actions: np.ndarray | None = None) -> Any:
        """`actions` (n, k) are indicators, for a model of all the actions."""
        actions = x[:, :0] if actions is None else actions
        if self.form == "array":
            return np.hstack([self.scaler.transform(x), actions])
        import pandas as pd

        names = self._names(x.shape[1])
        if self.form == "named":
            gaps = [f"{names[column]} is missing" for column in self.scaler.gappy]
            columns = dict(zip(_distinct([*names, *gaps]), self.scaler.transform(x).T, strict=True))
        else:
            columns = self._own_values(x, names)
        return pd.DataFrame(columns | {f"(action {action})": one for action, one in enumerate(actions.T)})

    def refusal(self, error: Exception, frame: Any) -> InputError:
        """For a failure of the pipeline's fit, which most often names a column that is no feature."""
        cure = "It gets the log's features, with dates as days. With --step, it gets the history as unnamed numbers."
        if self.form == "named":
            cure = "If it needs an array, start it with FunctionTransformer(np.asarray)."
        return InputError(f"Your pipeline failed on the columns {quoted(frame.columns, 20)}: {error!s:.200}. {cure}")

    def _names(self, width: int) -> list[str]:
        """Further columns adjust for the time and for groups."""
        names = [
            feature.name
            if level is None and feature.width == 1 and feature.kind != "category"
            else f"{feature.name}={level or 'missing'}"
            for feature, level in self.layout.columns
        ]
        return _distinct([*names, *(f"(adjusts {place})" for place in range(width - len(names)))])

    def _own_values(self, x: np.ndarray, names: list[str]) -> dict[str, np.ndarray]:
        """A feature that this model may not read is the same in every row."""
        places: dict[str, list[int]] = {feature.name: [] for feature in self.layout.features}
        for place, (feature, _) in enumerate(self.layout.columns):
            places[feature.name].append(place)
        columns = {}
        for feature in self.layout.features:
            own = places[feature.name]
            if feature.kind == "category":
                levels = [*(feature.unmarked or [_OTHER_LEVEL]), *(self.layout.columns[place][1] for place in own)]
                labels = _typed(levels, self.layout.types.get(feature.name, pa.string()))
                columns[feature.name] = labels[(x[:, own] @ np.arange(1, len(own) + 1)).astype(int)]
            elif type(feature) is Feature:
                columns[feature.name] = x[:, own[0]] if own else np.zeros(len(x))
            else:
                columns |= {names[place]: x[:, place] for place in own}
        first = len(self.layout.columns)
        return columns | dict(zip(names[first:], np.nan_to_num(x[:, first:]).T, strict=True))


def _typed(levels: list[str | None], kind: pa.DataType) -> np.ndarray:
    """As the log's table held them, since a pipeline may list the levels. Rare numbers become one below the others."""
    kind, named = plain_type(kind), [level for level in levels if level and level != _OTHER_LEVEL]
    values: dict[str, Any]
    if pa.types.is_boolean(kind):
        values = {level: level.casefold() == "true" for level in named}
        values[_OTHER_LEVEL] = not any(values.values())
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind):
        values = {level: int(level) if pa.types.is_integer(kind) else float(level) for level in named}
        values[_OTHER_LEVEL] = min([0, *values.values()]) - 1
    else:
        return np.array([level or np.nan for level in levels], object)
    return np.array([values[level] if level else np.nan for level in levels])


def _names_in(picked: Any) -> Iterator[str]:
    ends = (picked.start, picked.stop) if isinstance(picked, slice) else np.atleast_1d(np.array(picked, object))
    return (one for one in ends if isinstance(one, str))


def _distinct(names: list[str]) -> list[str]:
    found: dict[str, None] = {}
    for name in names:
        while name in found:
            name += "'"
        found[name] = None
    return list(found)
