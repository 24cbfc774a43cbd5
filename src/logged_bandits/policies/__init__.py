"""Learned policies, and the forms in which they are kept: model.zip and SQL."""
