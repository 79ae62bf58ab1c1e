"""lm-eval's own tasks, and its way of laying out prompts and computing metrics."""
