"""The regression gate: a new run against a baseline, document by document."""
