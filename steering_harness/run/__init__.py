"""The stages of an evaluation, which `evaluate` calls in order."""
