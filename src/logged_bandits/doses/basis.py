"""Smooth functions of a dose, from the straightest to the most wavy."""

import numpy as np

from logged_bandits.doses.grid import DoseGrid


def dose_basis(grid: DoseGrid, most: int) -> np.ndarray:
    """(k, r) centred and orthonormal over the logged doses: a line, a parabola, any spikes' steps, and then waves."""
    ranks = np.cumsum(grid.rows) - grid.rows / 2
    low, high = np.interp([0.01, 0.99], ranks / grid.rows.sum(), grid.amounts)
    sizes = grid.amounts.clip(2 * low - high, 2 * high - low) if low < high else grid.amounts
    sizes = (sizes - sizes[0]) / np.ptp(sizes)
    places = np.linspace(-1, 1, len(grid))
    steps = list(np.eye(len(grid))[grid.spikes])
    waves = list(np.polynomial.legendre.legvander(places, most).T[3:])
    columns = np.column_stack([sizes, sizes**2, *steps, *waves])[:, :most]
    return orthonormal(columns, grid)


def orthonormal(columns: np.ndarray, grid: DoseGrid) -> np.ndarray:
    """As many of these functions as the grid can hold, each less the constant and those before it."""
    shares = (grid.rows / grid.rows.sum() + 0.2 / len(grid)) / 1.2  # The even part keeps thin ends from swinging.
    root = np.sqrt(shares)[:, None]
    return np.linalg.qr(np.hstack([root, columns * root]))[0][:, 1:] / root
