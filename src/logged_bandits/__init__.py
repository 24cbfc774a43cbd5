"""Learn a better policy from a log of past decisions, with honest evidence."""
