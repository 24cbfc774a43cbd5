"""The provably best shallow decision tree for a matrix of scores."""
