"""Multinomial logistic regression of the action on a design matrix, with its penalty chosen by marginal likelihood."""

import numpy as np
import scipy


def log_loss(logits: np.ndarray, action: np.ndarray, weight: np.ndarray) -> tuple[float, np.ndarray]:
    """The summed loss and its gradient. Logits are (k, n): sums over few actions are far faster that way round."""
    logged = action, np.arange(len(action))
    shifted = logits - logits.max(axis=0)
    gradient = np.exp(shifted)
    total = gradient.sum(axis=0)
    gradient *= weight / total
    gradient[logged] -= weight
    return float(np.sum(weight * (np.log(total) - shifted[logged]), dtype=float)), gradient


def fit_softmax(
    design: np.ndarray, offset: np.ndarray, action: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes (m, k) and intercepts (k,) that, added to the (n, k) offset, minimise loss + penalty |slopes|^2 / 2."""
    offset, k = np.ascontiguousarray(offset.T), offset.shape[1]
    centre = weight @ design / weight.sum()
    centred = design - centre
    spread, axes = np.linalg.eigh((centred.T * weight) @ centred)
    kept = spread > 1e-9 * spread[-1] + 1e-12
    spread, axes = spread[kept], axes[:, kept]
    rotated = np.vstack([axes.T @ centred.T, np.ones(len(design))])

    chance = np.exp(offset - offset.max(axis=0))
    chance /= chance.sum(axis=0)
    variance = (chance * (1 - chance)) @ weight / weight.sum() * k / max(k - 1, 1) + 1e-12
    information = variance[:, None] * np.r_[spread, weight.sum()]
    score = log_loss(offset, action, weight)[1] @ rotated.T
    # The marginal likelihood of each penalty, were the loss quadratic about the offset.
    grid = np.logspace(-3, 6, 28)[:, None, None]
    fit_term = (score[:, :-1] ** 2 / (information[:, :-1] + grid)).sum(axis=(1, 2))
    size_term = np.log1p(information[:, :-1] / grid).sum(axis=(1, 2)) * (k - 1) / k
    penalty = np.r_[np.full(len(spread), grid.ravel()[np.argmax(fit_term - size_term)]), 1.0]
    # In these units the Hessian starts near the identity, so a few steps suffice.
    unit = 1 / np.sqrt(information + penalty)
    rotated, offset, weight = (np.asarray(one, np.float32) for one in (rotated, offset, weight))

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = flat.reshape(k, -1) * unit
        loss, gradient = log_loss(offset + slopes.astype(np.float32) @ rotated, action, weight)
        return loss + (penalty * slopes**2).sum() / 2, ((gradient @ rotated.T + penalty * slopes) * unit).ravel()

    options = {"maxiter": 30, "gtol": 0.03}
    found = scipy.optimize.minimize(
        objective, np.zeros(unit.size), jac=True, method="L-BFGS-B", options=options
    ).x.reshape(k, -1)
    slopes = axes @ (found * unit)[:, :-1].T
    return slopes, (found * unit)[:, -1] - centre @ slopes


def fit_sparse_softmax(
    design: np.ndarray, offset: np.ndarray, action: np.ndarray, weight: np.ndarray, *, blocks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`fit_softmax`, repeated with each block of columns scaled by the size of its slopes, so that idle ones fade."""
    slopes, _ = fit_softmax(design, offset, action, weight)
    sizes = np.bincount(blocks, slopes.var(axis=1)) / np.bincount(blocks)
    scale = np.sqrt(sizes / (sizes.max() or 1))[blocks]
    slopes, intercepts = fit_softmax(design * scale, offset, action, weight)
    return slopes * scale[:, None], intercepts
