"""From logits to probabilities."""

import numpy as np


def softmax(logits: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
    """Over each row's allowed actions."""
    logits = logits if allowed is None else np.where(allowed, logits, -np.inf)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
