"""`python -m steering_harness`, the same as `steer-eval`."""

import sys

from steering_harness.cli.main import program

sys.exit(program())
