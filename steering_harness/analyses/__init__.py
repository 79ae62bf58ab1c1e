"""Analyses add figures that no single trial gives."""
