"""From per-row terms to estimates of a policy's value, with intervals and bounds."""
