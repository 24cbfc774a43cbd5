"""Demo logs whose truth is known."""
