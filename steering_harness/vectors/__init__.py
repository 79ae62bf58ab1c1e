"""Where steering vectors come from: extraction, files and random controls."""
