"""From samples to estimates, paired differences, verdicts and trade-offs."""
