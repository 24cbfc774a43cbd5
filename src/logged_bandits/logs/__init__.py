"""A checked, encoded log, with its features chosen."""
