"""Trains a LoRA adapter to notice and name injected concepts."""
