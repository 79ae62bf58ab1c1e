"""Reading the files that users write: YAML definitions and local data."""
