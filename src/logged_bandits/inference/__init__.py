"""From per-unit terms to estimates and their limits. It knows nothing of actions or models."""
