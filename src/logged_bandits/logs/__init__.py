"""A checked, encoded log of past decisions, held in memory or streamed."""
