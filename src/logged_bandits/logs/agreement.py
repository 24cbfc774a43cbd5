"""How far the rows of a group agree in their actions."""

from typing import NamedTuple, Self

import numpy as np
import scipy

from logged_bandits.logs.sample import Sample


class Agreement(NamedTuple):
    correlation: float  # Intraclass: 0 by chance, and 1 if whole groups got one action.
    z: float  # In standard errors.

    @classmethod
    def of(cls, residuals: np.ndarray, group: np.ndarray, unit: np.ndarray | None = None) -> Self:
        """`residuals` are (n, k) indicators of the action less its chances. Rows of one `unit` count as one."""
        group = np.unique(group, return_inverse=True)[1]
        if unit is not None:
            unit = np.unique(unit, return_inverse=True)[1]
            _, first_row, cell = np.unique(group * (unit.max() + 1) + unit, return_index=True, return_inverse=True)
            residuals = group_sums(residuals, cell) / np.bincount(cell)[:, None]
            group = group[first_row]
        sizes = np.bincount(group)
        squares = np.einsum("ij,ij->i", residuals, residuals)
        own = np.bincount(group, squares)
        # Over the pairs of each group: the sum of their products, and its variance were they independent.
        products = np.sum(group_sums(residuals, group) ** 2, axis=1) - own
        covariance = residuals.T @ residuals
        if not np.any(own[sizes > 1]):
            return cls(0.0, 0.0)
        variances = 2 * (own**2 - np.bincount(group, squares**2)) * np.sum(covariance**2) / np.trace(covariance) ** 2
        together = np.sum(products / sizes)
        error = np.sqrt(max(np.sum(variances / sizes**2), 1e-300))
        return cls(float(together / np.sum(own * (sizes - 1) / sizes)), float(together / error))


def group_sums(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """(groups, m) from (n, m), for groups numbered from 0."""
    return scipy.sparse.csr_array((np.ones(len(group)), (group, np.arange(len(group))))) @ values


def plain_residuals(sample: Sample) -> np.ndarray:
    """(n, k) indicators of the logged action, less its share."""
    taken = np.zeros(sample.available.shape)
    taken[sample.logged] = 1
    return taken - taken.mean(axis=0)


def rows_per_choice(sample: Sample) -> np.ndarray:
    """(n,) the design effect for the choice of action: from 1, up to the cluster's size if it got a single action."""
    _, cluster, sizes = np.unique(sample.group, return_inverse=True, return_counts=True)
    if len(sizes) == len(sample):
        return np.ones(len(sample))
    return 1 + (sizes[cluster] - 1) * np.clip(Agreement.of(plain_residuals(sample), cluster).correlation, 0, 1)
