"""A simulated clinic that sends mild cases to physiotherapy and the sickest to surgery, so averages mislead."""

import numpy as np
import pyarrow as pa
from scipy.special import expit

from logged_bandits.base.softmax import softmax

TREATMENTS = ("medication", "physiotherapy", "surgery")


def clinic(rows: int = 6000, seed: int = 0) -> tuple[pa.Table, np.ndarray]:
    """The log, and each patient's true (n, 3) chance of recovery under each of TREATMENTS."""
    rng = np.random.default_rng(seed)
    age = rng.normal(58, 14, rows).clip(18, 95).round()
    severity = (rng.beta(2, 2, rows) * 10).round(1)
    inflamed, smoker = rng.random(rows) < 0.35, rng.random(rows) < 0.25
    bmi = rng.normal(27, 4, rows).round(1)
    old, ill = (age - 58) / 14, (severity - 5) / 2.2

    prognosis = 0.2 - 1.1 * ill - 0.3 * old - 0.4 * smoker
    benefit = [1.6 * inflamed - 0.7, -0.1 - 0.5 * ill - 0.5 * inflamed, 0.3 + 0.5 * ill - 0.7 * old]
    recovery = expit(prognosis[:, None] + np.column_stack(benefit))
    habit = softmax(np.column_stack([0.3 * old, -0.6 * ill, 0.9 * ill - 0.2]))
    habit = 0.85 * habit + 0.05
    treatment = (rng.random((rows, 1)) > habit.cumsum(axis=1)[:, :-1]).sum(axis=1)
    table = {
        "age": age.astype(int),
        "severity": severity,
        "inflammation": np.where(inflamed, "high", "low"),
        "smoker": np.where(smoker, "yes", "no"),
        "bmi": pa.array(bmi, mask=rng.random(rows) < 0.08),
        "treatment": np.array(TREATMENTS)[treatment],
        "recovered": (rng.random(rows) < recovery[np.arange(rows), treatment]).astype(int),
    }
    return pa.table(table), recovery
