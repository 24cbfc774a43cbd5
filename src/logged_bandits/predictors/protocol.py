"""What every fitted model can do."""

from typing import Protocol

import numpy as np


class Predictor(Protocol):
    def predict(self, x: np.ndarray) -> np.ndarray:
        """Map (n, d) encoded features, NaN where missing, to (n, k) numbers: one per action."""
