"""Logs that follow each unit through several decisions: reading them, valuing regimes, and learning one."""
