"""The action space of a few unrelated labels. Other spaces start from it."""
