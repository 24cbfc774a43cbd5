"""Models of what each action changes for each case, one per module."""
