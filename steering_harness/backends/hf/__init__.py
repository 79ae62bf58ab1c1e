"""The Hugging Face back end, which computes once whatever the rows of a batch have in common."""
