"""An old path, until the tests that name it have changed."""

import sys

from steering_harness.judges.types import outcome

sys.modules[__name__] = outcome
