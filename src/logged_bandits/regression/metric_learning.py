"""Stretch a kernel along the directions in which a fitted function changes (Radhakrishnan et al. 2024)."""

import numpy as np

from logged_bandits.predictors.bases import KernelBasis, gaussian_kernel
from logged_bandits.regression.designs import Metric

PROBE_ROWS = 400


def gradient_products(basis: KernelBasis, slopes: np.ndarray, z: np.ndarray) -> np.ndarray:
    """(c, c): the sum of g g' over scaled rows z and functions f, the columns of basis(z) @ slopes, where g = df/dz."""
    points = z[:, basis.columns] @ basis.stretch
    similarities = gaussian_kernel(points, basis.anchors)
    products = np.zeros(basis.stretch.shape)
    for coefficients in slopes.T:
        pulls = similarities * coefficients
        gradients = 2 * (pulls @ basis.anchors - pulls.sum(axis=1, keepdims=True) * points)
        products += gradients.T @ gradients
    return basis.stretch @ products @ basis.stretch.T


def learn_metric(basis: KernelBasis, slopes: np.ndarray, z: np.ndarray, *, oblique: bool) -> Metric:
    """The metric whose matrix is the average gradient outer product, or only its diagonal unless `oblique`."""
    products = gradient_products(basis, slopes, z[:PROBE_ROWS])
    if not products.trace() > 1e-18:
        return Metric(basis.columns, basis.stretch)
    if oblique:
        values, vectors = np.linalg.eigh(products)
        return Metric(basis.columns, vectors * np.sqrt(values.clip(0)))
    relevance = np.zeros(z.shape[1])
    relevance[basis.columns] = products.diagonal().clip(0)
    return Metric.weighted(relevance)
