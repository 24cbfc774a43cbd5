"""The default models of the outcome and of the propensities: stacks of regressions."""
