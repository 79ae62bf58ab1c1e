"""From checked tasks to trials, and from their answers to samples."""
