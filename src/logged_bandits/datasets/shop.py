"""A simulated shop whose recommender pushes its best sellers, and knows little of each visitor's taste."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import expit

from logged_bandits.base.softmax import softmax

_DEPARTMENTS = np.array(["books", "garden", "kitchen", "music", "sport", "toys"])
_ITEMS, _NEW_ITEMS, _CANDIDATES = 2000, 400, 12


class Shop(NamedTuple):
    log: pa.Table
    items: pa.Table  # Today's.
    tomorrow: pa.Table  # With some new ones.
    requests: pa.Table  # Tomorrow's visitors,
    truth: np.ndarray  # their chance of a click on each of their candidates,
    practice: np.ndarray  # and the recommender's chance of showing it.


def shop(rows: int = 30_000, seed: int = 0) -> Shop:
    rng = np.random.default_rng(seed)
    size = _ITEMS + _NEW_ITEMS
    ids = np.char.add("sku", np.arange(1, size + 1).astype(str))
    department = rng.integers(len(_DEPARTMENTS), size=size)
    price = np.exp(rng.normal(3, 0.7, size)).round(2)
    rating = rng.normal(4, 0.4, size).clip(1, 5).round(1)
    style = rng.normal(size=(size, 4)).round(2)
    charm = rng.normal(0, 0.4, size)
    sales = rng.normal(size=size) + charm
    features = {"department": _DEPARTMENTS[department], "price": price, "rating": rating, "style": style.tolist()}
    items = pa.table({"item": ids, **features})

    def visits(count: int, on_sale: int) -> tuple[dict[str, object], np.ndarray, np.ndarray, np.ndarray]:
        favourite = rng.integers(len(_DEPARTMENTS), size=count)
        spend = np.exp(rng.normal(3, 0.6, count)).round()
        taste = rng.normal(size=(count, 4)).round(2)
        offered = (
            rng.integers(on_sale, size=(count, 1)) + rng.integers(1, 150, (count, _CANDIDATES)).cumsum(1)
        ) % on_sale
        liked = department[offered] == favourite[:, None]
        too_dear = np.log(price[offered] / spend[:, None]).clip(min=0)
        match = np.einsum("ij,ikj->ik", taste, style[offered])
        truth = expit(-2.6 + liked - too_dear + 0.3 * match + 0.6 * (rating[offered] - 4) + charm[offered])
        practice = 0.7 * softmax(0.8 * sales[offered] + 0.5 * liked) + 0.3 / _CANDIDATES
        cases = {"favourite": _DEPARTMENTS[favourite], "usual_spend": spend, "taste": taste.tolist()}
        return cases | {"candidates": ids[offered].tolist()}, offered, truth, practice

    cases, offered, truth, practice = visits(rows, _ITEMS)
    shown = np.arange(rows), (rng.random((rows, 1)) > practice.cumsum(axis=1)[:, :-1]).sum(axis=1)
    clicked = (rng.random(rows) < truth[shown]).astype(int)
    log = pa.table(cases | {"item": ids[offered[shown]], "probability": practice[shown], "clicked": clicked})
    requests, _, truth, practice = visits(5000, size)
    return Shop(log, items[:_ITEMS], items, pa.table(requests), truth, practice)
