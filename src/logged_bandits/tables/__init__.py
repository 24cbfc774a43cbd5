"""Cells as people write them: labels, numbers and dates."""
