"""Runs requests on a Hugging Face causal LM, computing once whatever they have in common."""
