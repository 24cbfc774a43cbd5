"""Smooth functions of a dose, from the straightest to the most wavy."""

import numpy as np

from logged_bandits.logs.dose_grid import DoseGrid


def dose_basis(grid: DoseGrid, most: int) -> np.ndarray:
    """(k, r) centred and orthonormal over the logged doses: a line, a parabola, any spikes' steps, and then waves."""
    shares = (grid.rows / grid.rows.sum() + 0.2 / len(grid)) / 1.2  # The even part keeps thin ends from swinging.
    ranks = np.cumsum(grid.rows) - grid.rows / 2
    low, high = np.interp([0.01, 0.99], ranks / grid.rows.sum(), grid.amounts)
    sizes = grid.amounts.clip(2 * low - high, 2 * high - low) if low < high else grid.amounts
    sizes = (sizes - sizes[0]) / np.ptp(sizes)
    places = np.linspace(0, 1, len(grid))
    steps = [] if grid.has_levels else list(np.eye(len(grid))[grid.exact])
    waves = [np.cos(np.pi * order * places) for order in range(3, most + 1)]
    columns = np.column_stack([np.ones(len(grid)), sizes, sizes**2, *steps, *waves])[:, : min(most + 1, len(grid))]
    root = np.sqrt(shares)[:, None]
    return np.linalg.qr(columns * root)[0][:, 1:] / root
