"""From counts to probabilities: one driver, and a small file for each method."""
