"""The one JAX training loop, and the blocks and losses that run on it."""
