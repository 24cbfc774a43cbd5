"""The nuisance models of a log: cross-fitted outcomes and propensities, and support."""
