"""steer-eval: an evaluation harness for activation steering."""
