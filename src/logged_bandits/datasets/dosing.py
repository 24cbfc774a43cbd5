"""A simulated dosing log. The sickest got the most, so more of the drug looks worse than it is."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

RANGE = (0.0, 100.0)  # In mg.


@dataclass(frozen=True, eq=False)
class Dosing:
    log: pa.Table
    severity: np.ndarray
    best_dose: np.ndarray

    def relief(self, dose: np.ndarray | float) -> np.ndarray:
        """Each patient's true mean at this dose, in points."""
        return 45 - 9 * self.severity + 24 * np.exp(-(((dose - self.best_dose) / 34) ** 2))


def dosing(rows: int = 5000, seed: int = 0) -> Dosing:
    rng = np.random.default_rng(seed)
    weight = rng.normal(76, 14, rows).clip(40, 140).round()
    severity = rng.normal(0, 1, rows).clip(-3, 3).round(1)
    kidneys = rng.choice(["normal", "impaired"], rows, p=[0.75, 0.25])
    best_dose = 60 + 0.7 * (weight - 76) - 24 * (kidneys == "impaired")
    usual = 0.44 + 0.07 * severity
    dose = (RANGE[1] * rng.beta(4.5 * usual, 4.5 * (1 - usual))).round(1)
    world = Dosing(pa.table({}), severity, best_dose)
    relief = (world.relief(dose) + rng.normal(0, 8, rows)).round(1)
    table = {"weight": weight.astype(int), "severity": severity, "kidneys": kidneys, "mg": dose, "relief": relief}
    return Dosing(pa.table(table), severity, best_dose)
