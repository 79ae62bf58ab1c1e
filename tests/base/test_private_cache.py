"""The cache and sensitive replies are their owner's alone, and no two machines write one database."""

import os
import shutil
import socket
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest
from scripted import chat_task, scripted_model

from steering_harness import evaluate
from steering_harness.base.cache import Cache
from steering_harness.base.cache_files import default_cache_dir
from steering_harness.predictor.search_results import SearchResult, write_search


@pytest.fixture(autouse=True)
def _usual_umask(write):
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.fixture
def on_host(monkeypatch):
    return lambda name: monkeypatch.setattr(socket, "gethostname", lambda: name)


@pytest.mark.slow
def test_only_the_owner_can_read_a_file_that_holds_a_sensitive_reply(cli):
    tasks = f"{chat_task('harmful', sensitive=True, judges=['length'])},{chat_task('harmless')}"
    assert cli("--model", scripted_model("It is 7."), "--tasks", tasks)[0] == 0
    assert cli("judge", "results", "--judge", "upper_case", "-o", "results")[0] == 0
    assert [mode(path) for path in Path("results").rglob("samples_harmful_*")] == [0o600] * 2
    assert [mode(path) for path in Path("results").rglob("samples_harmless_*")] == [0o644] * 2
    assert (mode(default_cache_dir()), mode(default_cache_dir() / "cache.sqlite")) == (0o700, 0o600)


def test_a_sensitive_search_is_private():
    write_search(Path(), [SearchResult.model_construct(sensitive=True, reply="harm", tries=[])])
    assert [mode(path) for path in Path().glob("search_*")] == [0o600]


@pytest.mark.parametrize("is_default", [True, False])
def test_a_released_cache_becomes_private_and_other_things_stay_as_they_are(write, is_default):
    with Cache(Path("first")) as cache:
        cache.put({"a": b"1"})
    folder = default_cache_dir() if is_default else Path("project")
    ours = [write(folder / name, "") for name in ("cache.sqlite-journal", "damaged_0123abcd.sqlite")]
    ours.append(shutil.copyfile("first/cache.sqlite", folder / "cache.sqlite"))
    users = [write(folder / name, "") for name in ("notes.md", "damaged_goods.sqlite")]
    with Cache(folder) as cache:
        assert {mode(path) for path in ours if path.exists()} == {0o600}
        assert cache.get("a") == {"a": b"1"}
    assert {mode(path) for path in users} == {0o644}
    assert mode(folder) == (0o700 if is_default else 0o755)
    assert [path.name for path in folder.glob("cache*.sqlite")] == ["cache.sqlite"]


def test_a_rebuilt_cache_is_private(write):
    write("old/cache.sqlite", "This is no database. " * 20)
    with Cache(Path("old")):
        assert [mode(path) for path in Path("old").glob("*.sqlite")] == [0o600] * 2


def test_a_machine_neither_writes_nor_locks_the_file_of_another(on_host):
    folder = Path("home #1?")
    on_host("first")
    with Cache(folder) as cache:
        cache.put({"a": b"1"})
    before = (folder / "cache.sqlite").read_bytes()
    on_host("second")
    with closing(sqlite3.connect(folder / "cache.sqlite")) as writing, Cache(folder) as cache:
        writing.execute("BEGIN EXCLUSIVE")
        cache.put({"b": b"2"})
        assert cache.get("abc") == {"a": b"1", "b": b"2"}
    assert (folder / "cache.sqlite").read_bytes() == before
    on_host("first")
    with Cache(folder) as cache:
        assert cache.get("abc") == {"a": b"1", "b": b"2"}


def test_nodes_of_one_name_write_apart(monkeypatch):
    for node in "012":
        monkeypatch.setenv("GROUP_RANK", node)
        with Cache(Path("home")) as cache:
            cache.put({node: b""})
    assert len(list(Path("home").glob("*.sqlite"))) == 3


def test_a_torn_file_of_another_machine_gives_misses_and_is_left_alone(on_host):
    entries = {str(number): bytes([number]) * 300 for number in range(200)}
    on_host("first")
    with Cache(Path("home")) as cache:
        cache.put(entries)
    file = Path("home/cache.sqlite")
    file.write_bytes(torn := file.read_bytes()[:-8192] + bytes(8192))
    on_host("second")
    with Cache(Path("home")) as cache:
        assert cache.get(entries).items() < entries.items()
    assert file.read_bytes() == torn


@pytest.mark.slow
def test_a_job_resumes_on_another_machine(on_host):
    model, task, computed = scripted_model("It is 7."), chat_task(), []
    for name in "first", "second":
        on_host(name)
        computed.append(evaluate(model, task)["run"]["requests_computed"])
    assert computed == [1, 0]
