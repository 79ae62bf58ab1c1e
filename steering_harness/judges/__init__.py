"""Judges turn replies into scores."""
