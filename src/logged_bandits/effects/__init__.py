"""Each action's effects: their averages, the models of each case, and the evidence for those."""
