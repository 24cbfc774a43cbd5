"""Policy learners, one per module."""
