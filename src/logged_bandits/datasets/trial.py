"""A simulated cancer trial. The frail drop out of the intensive arm before they relapse, which flatters it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import expit

ARMS = ("intensive", "standard", "targeted")
HORIZON = 24  # Months.
MOST_TOXICITY = 0.18


class Trial(NamedTuple):
    log: pa.Table
    relapse_free: np.ndarray  # (n, 3) each patient's true chance at the horizon, under each of ARMS,
    toxicity: np.ndarray  # and that of severe toxicity.


def trial(rows: int = 4000, seed: int = 0) -> Trial:
    rng = np.random.default_rng(seed)
    age = rng.normal(62, 11, rows).clip(25, 90).round()
    stage = rng.choice([1, 2, 3], rows, p=[0.3, 0.45, 0.25])
    marker = rng.random(rows) < 0.4
    heart_failure = rng.random(rows) < 0.08
    old = (age - 62) / 11
    frail = 0.6 * (stage - 2) + 0.35 * old

    benefit = np.column_stack([np.full(rows, 0.55), np.zeros(rows), 1.2 * marker - 0.25])
    hazard = np.exp(-3.5 + frail[:, None] - benefit)
    toxicity = expit(np.column_stack([-0.7 + 1.1 * old + 2 * heart_failure, -2.6 + 0.3 * old, -2.2 + 0.3 * old]))
    arm = rng.integers(3, size=rows)
    logged = np.arange(rows), arm
    relapse = rng.exponential(1 / hazard[logged])
    dropout = rng.exponential(1 / np.exp(-4.8 + (arm == 0) * (1.2 + 0.8 * frail.clip(max=0.6))))
    left = np.minimum(dropout, rng.uniform(20, 48, rows))
    table = {
        "age": age.astype(int),
        "stage": stage,
        "marker": np.where(marker, "positive", "negative"),
        "allowed_intensive": np.where(heart_failure, "no", "yes"),
        "arm": np.array(ARMS)[arm],
        "months": np.minimum(relapse, left).round(2),
        "relapsed": (relapse <= left).astype(int),
        "toxicity": (rng.random(rows) < toxicity[logged]).astype(int),
    }
    return Trial(pa.table(table), np.exp(-HORIZON * hazard), toxicity)
