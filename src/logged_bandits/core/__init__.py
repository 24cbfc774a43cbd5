"""The types that every other package shares."""
