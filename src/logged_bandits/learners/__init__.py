"""Learning a policy: the learners, the choice among them, constraints, and the test on held-out rows."""
