"""Outcome and propensity models, and their cross-fitting."""
