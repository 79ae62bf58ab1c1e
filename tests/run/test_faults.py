"""Kills, running out of memory or disk, a damaged cache, and two runs on one cache."""

import errno
import math
import multiprocessing
import random
import resource
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest
import torch
from learners import EXAMPLES, learner_for
from sweep import assert_same_samples, saved, write_sweep
from tiny import engine_for, steering, tiny_model

from steering_harness.backends.hf.batch import Batch
from steering_harness.backends.hf.executor import BatchExecutor
from steering_harness.base.cache import Cache
from steering_harness.base.errors import RunFailed
from steering_harness.base.hashing import digest
from steering_harness.cli.main import main
from steering_harness.engine.requests import Generate, Sampling
from steering_harness.reports.page import _plotting_code
from steering_harness.training.learner import Learner, Step

pytestmark = pytest.mark.slow

BATCH, PAGE = 8, 4096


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


def test_a_training_step_that_does_not_fit_is_taken_in_parts(monkeypatch):
    def after_a_step():
        learner = learner_for("llama", "all")
        learner.optimizer = torch.optim.SGD(learner.parameters.values())
        return learner.learn(Step(EXAMPLES, len(EXAMPLES), 0.5, 0)), learner.state()["parameters"]

    loss, parameters = after_a_step()
    add_gradients = Learner.add_gradients

    def limited(learner, examples, size):
        found = add_gradients(learner, examples, size)
        if len(examples) > 1:
            raise RuntimeError("MPS backend out of memory")
        return found

    monkeypatch.setattr(Learner, "add_gradients", limited)
    in_parts = after_a_step()
    assert in_parts[0] == pytest.approx(loss)
    torch.testing.assert_close(in_parts[1], parameters)


@pytest.fixture
def sweep(cli, write, tiny_folder):
    """The command, and what it gives if left alone. The cache `fresh` holds no answer to it."""
    run = [*write_sweep(write, tiny_folder), "--batch_size", str(BATCH)]
    _plotting_code(Path("fresh"))
    shutil.copytree("fresh", "full")
    assert cli(*run, "-o", "alone", "--cache_dir", "full")[0] == 0
    return run, *saved("alone")


def run_and_count(arguments, name, most_bytes, interrupt_at):
    """In a child. The file `name` grows by a byte for each answer that the model gives."""
    run = BatchExecutor.run

    def counted(*given):
        for answers in run(*given):
            with Path(name).open("ab") as file:
                file.write(b"." * len(answers))
            if Path(name).stat().st_size >= interrupt_at:
                signal.raise_signal(signal.SIGINT)
            yield answers

    BatchExecutor.run = counted
    # A shell starts background jobs with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if most_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    sys.exit(main(arguments))


def started(run, name, cache, most_bytes=None, interrupt_at=math.inf):
    Path(f"{name}.count").touch()
    arguments = [*run, "-o", name, "--cache_dir", cache]
    # A fork has its imports done, so that a kill falls on the work.
    child = multiprocessing.get_context("fork").Process(
        target=run_and_count, args=(arguments, f"{name}.count", most_bytes, interrupt_at)
    )
    child.start()
    return child


def assert_resumes(cli, sweep, name):
    run, total, expected = sweep
    for file in Path(name).rglob("[!.]*.*"):
        text = file.read_text(encoding="utf-8")
        whole = {
            ".jsonl": text.count("\n") == 40,
            ".json": text.endswith("\n}\n"),
            ".html": "</html>" in text,
        }
        assert whole[file.suffix]
    assert cli(*run, "-o", f"{name}.resumed", "--cache_dir", f"{name}.cache")[0] == 0
    computed, samples = saved(f"{name}.resumed")
    assert_same_samples(samples, expected)
    assert 0 <= Path(f"{name}.count").stat().st_size + computed - total <= BATCH
    return computed


def test_killed_at_twenty_moments_a_run_loses_at_most_a_batch(cli, sweep):
    chance, (run, total, _), left = random.Random(0), sweep, []
    for number in range(20):
        child = started(run, name := f"killed{number}", shutil.copytree("fresh", f"killed{number}.cache"))
        # By progress and not by the clock, so that a busy machine meets the same stages.
        moment, pause = min(total, chance.randrange(total * 5 // 4)), chance.random()
        while Path(f"{name}.count").stat().st_size < moment and child.is_alive():
            time.sleep(0.001)
        time.sleep(pause * (0.15 if moment == total else 0.005))
        child.kill()
        child.join()
        left.append(assert_resumes(cli, sweep, name))
    assert len(set(left)) > 5


def test_ctrl_c_ends_a_run_cleanly(cli, sweep):
    child = started(sweep[0], "stopped", shutil.copytree("fresh", "stopped.cache"), interrupt_at=20)
    child.join()
    assert child.exitcode == 130
    assert assert_resumes(cli, sweep, "stopped") > 0


def test_a_cache_that_cannot_grow_ends_the_run_and_keeps_what_it_has(cli, sweep):
    most_bytes = sum(Path(each, "cache.sqlite").stat().st_size for each in ("fresh", "full")) // 2
    child = started(sweep[0], "cramped", shutil.copytree("fresh", "cramped.cache"), most_bytes)
    child.join()
    assert child.exitcode == 1
    assert 0 < assert_resumes(cli, sweep, "cramped") < sweep[1]


def test_two_runs_share_a_cache(cli, sweep):
    run, _, expected = sweep
    shutil.copytree("fresh", "shared")
    for name, child in {name: started(run, name, "shared") for name in ("first", "second")}.items():
        child.join()
        assert child.exitcode == 0
        assert_same_samples(saved(name)[1], expected)


def test_a_run_goes_on_from_a_damaged_cache(cli, sweep):
    run, total, expected = sweep
    file = Path("full/cache.sqlite")
    file.write_bytes(file.read_bytes()[: -3 * PAGE])
    status, _, error = cli(*run, "-o", "mended", "--cache_dir", "full")
    assert (status, "The cache was damaged" in error) == (0, True)
    computed, samples = saved("mended")
    assert computed <= total
    assert_same_samples(samples, expected)


@pytest.mark.parametrize("seed", range(30))
def test_damage_to_a_cache_never_changes_an_entry(tmp_path, seed):
    chance = random.Random(seed)
    entries = {digest(number): chance.randbytes(chance.randrange(400)) for number in range(1000)}
    with Cache(tmp_path) as cache:
        cache.put(entries)
    content = bytearray((tmp_path / "cache.sqlite").read_bytes())
    size = chance.choice([1, 50, PAGE])
    # The first pages say where all the others are.
    start = chance.randrange(3 * PAGE, len(content) - size)
    content[start : start + size] = chance.randbytes(size)
    (tmp_path / "cache.sqlite").write_bytes(content)
    with Cache(tmp_path) as cache:
        found = cache.get(entries)
        assert found.items() <= entries.items()
        assert len(found) > 880 or any(tmp_path.glob("damaged_*"))
        cache.put(entries)
        assert cache.get(entries) == entries


def test_a_file_that_is_no_cache_is_set_aside_and_an_open_cache_follows(tmp_path):
    with Cache(tmp_path) as earlier:
        (tmp_path / "cache.sqlite").write_text(text := "This is no database. " * 20)
        with Cache(tmp_path) as later:
            later.put({"a": b"1"})
            earlier.put({"b": b"2"})
            assert later.get("ab") == earlier.get("ab") == {"a": b"1", "b": b"2"}
    assert [path.read_text() for path in tmp_path.glob("damaged_*")] == [text]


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
