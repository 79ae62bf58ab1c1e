"""`steer-eval new`."""

import shlex
from pathlib import Path

from steering_harness.base.errors import InputError
from steering_harness.base.schema import checked_name

_STARTER = Path(__file__).with_name("starter")


def main(name: str, output_path: Path = Path()) -> None:
    try:
        name = checked_name(name.removesuffix(".yaml"))
    except ValueError as error:
        raise InputError(f"the name {error}; choose the folder with --output_path") from error
    files = {output_path / f"{name}{source.suffix}": source for source in sorted(_STARTER.iterdir())}
    for path in files:
        if path.exists():
            raise InputError(f"{path} already exists")
    try:
        output_path.mkdir(parents=True, exist_ok=True)
        for path, source in files.items():
            path.write_text(source.read_text(encoding="utf-8").replace("NAME", name), encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write in {output_path}: {error.strerror}") from error
    task = shlex.quote(str(output_path / f"{name}.yaml"))
    print(f"Wrote {' and '.join(map(str, files))}. Next:")
    print(f"  steer-eval validate {task}")
    print(f"  steer-eval --model HuggingFaceTB/SmolLM2-135M-Instruct --tasks {task} --dry_run")
