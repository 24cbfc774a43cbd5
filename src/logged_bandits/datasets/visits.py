"""Simulated blood-pressure visits. A high pressure brings treatment, which lowers the next visit's pressure."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from scipy.special import expit

TREATMENTS = ("intensive", "usual care")
VISITS = 3

# From the rows so far, as columns, whether each patient's latest visit gets intensive treatment.
Doctor = Callable[[dict[str, np.ndarray]], np.ndarray]


def clinic_visits(patients: int = 3000, seed: int = 0, doctor: Doctor | None = None) -> pa.Table:
    """A row for each patient and visit. Without a `doctor`, the clinic's own choose."""
    rng = np.random.default_rng(seed)
    age = rng.normal(64, 10, patients).clip(35, 90).round()
    pressure = rng.normal(148, 14, patients)
    log: dict[str, np.ndarray] = {}
    for visit in range(1, VISITS + 1):
        blank = {"treatment": np.full(patients, TREATMENTS[1], object), "good_days": np.zeros(patients)}
        rows = {
            "patient": np.arange(patients) + 1,
            "visit": np.full(patients, visit),
            "age": age,
            "pressure": pressure.round(),
        }
        log = {name: np.append(log.get(name, values[:0]), values) for name, values in (rows | blank).items()}
        intensive = rng.random(patients) < expit((pressure - 148) / 12)
        if doctor:
            intensive = doctor(log)
        pressure = 148 + 0.8 * (pressure - 148) - 9 * intensive + rng.normal(0, 6, patients)
        # High pressure costs good days, and intensive treatment makes the old dizzy.
        days = 80 - 0.5 * (pressure - 125).clip(min=0) - intensive * 16 * expit((age - 70) / 3)
        log["treatment"][-patients:] = np.where(intensive, *TREATMENTS)
        log["good_days"][-patients:] = rng.normal(days, 4).round()
    return pa.table(log).sort_by([("patient", "ascending"), ("visit", "ascending")])


def mean_good_days(doctor: Doctor, seed: int) -> float:
    """Per patient, on new ones."""
    return VISITS * float(np.mean(clinic_visits(20_000, seed, doctor)["good_days"]))
