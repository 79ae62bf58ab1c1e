"""The `steer-eval` command. A subcommand's code is imported only once it is chosen."""

import gc
import importlib
import sys
from collections.abc import Sequence

from steering_harness.base.errors import InputError, RunFailed
from steering_harness.base.garbage_collection import rare_collections
from steering_harness.base.processes import in_first_process
from steering_harness.base.redaction import redacted
from steering_harness.cli.arguments import parse_arguments
from steering_harness.cli.streams import Stream


@rare_collections()
def main(argv: Sequence[str] | None = None) -> int:
    if hasattr(sys.stdout, "reconfigure"):
        # A terminal that lacks a character shows its escape, as stderr does.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command, arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
        in_first_process(importlib.import_module(f"steering_harness.cli.{command}").main)(**arguments)
    except (InputError, RunFailed) as error:
        print(f"steer-eval: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("steer-eval: interrupted. With the cache on, the same command resumes.", file=sys.stderr)
        return 130
    return 0


def program() -> int:
    """`main`, in a process of its own."""
    # Libraries' logs and tracebacks repeat the addresses and keys that they were given.
    sys.stdout, sys.stderr = sys.stdout and Stream(sys.stdout), sys.stderr and Stream(sys.stderr, redacted)
    status = main()
    # On the way out, the collector would scan everything once more.
    gc.freeze()
    return status
