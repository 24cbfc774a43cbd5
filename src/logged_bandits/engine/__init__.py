"""Running independent pieces of work, and showing their progress."""
