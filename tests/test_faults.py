"""Running out of memory or disk, and a damaged cache."""

import errno
from pathlib import Path

import pytest
import torch
from tiny import engine_for, steering, tiny_model

from steering_harness.engine.batch import Batch
from steering_harness.engine.requests import Generate, Sampling
from steering_harness.errors import RunFailed


def run_out_of_memory(monkeypatch, most_rows):
    """Only in the midst of decoding, when some replies have ended."""
    extend = Batch.extend

    def limited(batch, rows, *arguments, **options):
        if len(batch.achieved) > most_rows and batch._lengths.max() > 8:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return extend(batch, rows, *arguments, **options)

    monkeypatch.setattr(Batch, "extend", limited)


def test_a_batch_that_does_not_fit_is_shrunk_and_gives_the_same_replies(monkeypatch):
    requests = [Generate((256, 9, n), 2 + n, (), Sampling(), n, intervention=steering(n)) for n in range(12)]
    with engine_for(tiny_model()) as engine:
        expected = engine.run(requests)
    run_out_of_memory(monkeypatch, most_rows=2)
    with engine_for(tiny_model()) as engine:
        assert (engine.run(requests), engine.computed) == (expected, 12)
    run_out_of_memory(monkeypatch, most_rows=0)
    with engine_for(tiny_model()) as engine, pytest.raises(RunFailed, match="even for one request"):
        engine.run(requests)


def test_a_damaged_cache_is_named(cli, one_question, tiny_folder):
    run = "--model", tiny_folder, "--tasks", "t.yaml", "--cache_dir", "c"
    assert cli(*run)[0] == 0
    file = Path("c/cache.sqlite")
    file.write_bytes(file.read_bytes()[:4096].ljust(file.stat().st_size, b"\xff"))
    status, _, error = cli(*run)
    assert (status, "c/cache.sqlite" in error, "Remove it" in error) == (2, True, True)


def test_a_full_disk_leaves_no_partial_result_and_the_rerun_computes_nothing(
    cli, one_question, tiny_folder, monkeypatch
):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    run = "--model", tiny_folder, "--tasks", "t.yaml"
    with monkeypatch.context() as patch:
        patch.setattr("steering_harness.results.samples.Sample.row", full)
        status, _, error = cli(*run)
    assert (status, "No space left on device" in error) == (1, True)
    assert [path for path in Path("results").rglob("*") if path.is_file()] == []
    status, _, error = cli(*run)
    assert (status, "Loading" in error) == (0, False)
