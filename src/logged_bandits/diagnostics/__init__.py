"""Checks of whether a log can answer the questions put to it, one per module."""
