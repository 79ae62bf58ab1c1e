"""The keys of task, group and vector recipe files."""
