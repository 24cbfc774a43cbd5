"""Records as the plain lists, dicts and numbers of JSON."""

import math
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from logged_bandits.base.errors import Notice


def as_json(item: Any) -> Any:
    """Plain lists, dicts and numbers that are finite or None. Fields marked `compare=False` stay out."""
    if isinstance(item, Notice):
        return {"code": item.code, "level": item.level, "message": item.message.replace(*item.withheld, 1)}
    if is_dataclass(item):
        return {field.name: as_json(getattr(item, field.name)) for field in fields(item) if field.compare}
    if isinstance(item, dict):
        return {str(key): as_json(value) for key, value in item.items()}
    if isinstance(item, list | tuple | np.ndarray):
        return [as_json(value) for value in item]
    if isinstance(item, np.generic):
        item = item.item()
    return None if isinstance(item, float) and not math.isfinite(item) else item
