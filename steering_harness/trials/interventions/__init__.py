"""From a task's steering block to each trial's intervention."""
