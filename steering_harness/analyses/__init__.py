"""Analyses that ask the model more than a task's trials do. Their samples give figures as usual."""
