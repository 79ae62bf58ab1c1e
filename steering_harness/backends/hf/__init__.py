"""The Hugging Face back end: a transformers model in this process, with shared work computed once."""

from steering_harness.backends.hf.checkpoint import Checkpoint

PLUGIN = Checkpoint
