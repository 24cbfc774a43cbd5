"""Readers, writers and model.zip."""
