"""The records of what a question found, and how they are saved."""
