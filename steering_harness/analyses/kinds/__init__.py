"""The shipped analyses, one in each module."""
