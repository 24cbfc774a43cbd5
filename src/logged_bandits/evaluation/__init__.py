"""Estimators of a policy's value, as pure functions of per-row terms."""
