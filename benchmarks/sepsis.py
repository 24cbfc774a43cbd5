"""ICU-Sepsis (Choudhary, Gupta and Thomas 2024): a decision process whose values can be solved for exactly."""

from pathlib import Path

import numpy as np
import pandas as pd

import logged_bandits as lb

_STATES = 713  # The rest are death, survival and an absorbing state.
_SURVIVAL = 714


class Sepsis:
    def __init__(self, dynamics: Path) -> None:
        arrays = np.load(dynamics)
        self.moves, self.start, self.clinicians = arrays["tx_mat"], arrays["d_0"], arrays["expert_policy"][:_STATES]
        self.features = pd.DataFrame(arrays["state_cluster_centers"]).add_prefix("x")

    def episodes(self, count: int, seed: int) -> pd.DataFrame:
        rng = np.random.default_rng(seed)

        def drawn(chances: np.ndarray) -> np.ndarray:
            return (chances.cumsum(axis=1) > rng.random((len(chances), 1)) * chances.sum(axis=1, keepdims=True)).argmax(
                1
            )

        unit, state, parts = np.arange(count), rng.choice(len(self.start), count, p=self.start), []
        while len(unit):
            action = drawn(self.clinicians[state])
            after = drawn(self.moves[state, action])
            columns = {"unit": unit, "step": len(parts) + 1, "action": action, "p": self.clinicians[state, action]}
            parts.append(self.features.iloc[state].assign(**columns, y=1 * (after == _SURVIVAL)))
            unit, state = unit[after < _STATES], after[after < _STATES]
        return pd.concat(parts, ignore_index=True)

    def worth(self, chances: np.ndarray) -> float:
        """Of a policy with these (states, actions) chances."""
        moves = np.einsum("sa,sat->st", chances, self.moves[:_STATES])
        return float(self.start[:_STATES] @ np.linalg.solve(np.eye(_STATES) - moves[:, :_STATES], moves[:, _SURVIVAL]))

    def chances_of(self, policy: lb.Policy) -> np.ndarray:
        """For a regime that reads the present state alone."""
        assert policy.method == "state-table"
        first_rows = self.features[:_STATES].assign(unit=np.arange(_STATES), step=1)
        return np.eye(self.clinicians.shape[1])[policy.predict(first_rows)]
