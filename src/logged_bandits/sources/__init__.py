"""Where the rows of a question come from: a log in memory or streamed, its sample, and its holdout."""
