"""Whitening by a positive semi-definite matrix."""

import numpy as np
from scipy.linalg import cholesky, lapack


def inverse_root(matrix: np.ndarray, jitter: float = 1e-9) -> np.ndarray:
    """The inverse of the lower Cholesky factor, once `jitter` times its mean is added to the diagonal."""
    ridge = jitter * np.trace(matrix) / max(len(matrix), 1) * np.eye(len(matrix))
    return lapack.dtrtri(cholesky(matrix + ridge, lower=True), lower=True, overwrite_c=True)[0]
