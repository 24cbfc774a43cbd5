"""Fitted functions of the encoded features. They hold arrays and text only, and score without JAX."""
