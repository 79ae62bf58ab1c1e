"""The result format, and the summaries and tables made from it."""
