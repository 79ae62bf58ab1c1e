"""Predicts the outcome of steering from the first few tokens, and searches for a strength with that."""
