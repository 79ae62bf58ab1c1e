"""Judges that ask a language model to fill in a verdict under a rubric."""
