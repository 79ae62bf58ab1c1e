"""Commands replace and remove only the files that they wrote."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from places import RELEASED
from study_files import write_study_file

from steering_harness.base.errors import RunFailed
from steering_harness.base.folders import host_name, make_writable, write_whole
from steering_harness.files import replacing
from steering_harness.files.replacing import OwnFiles

NOTES = "My own notes.\n"
SITE = "leaderboard", "results", "--boards", "lengths.yaml", "-o", "site"
COMPARE = "compare", "results", "results", "-o", "site"


@pytest.fixture(autouse=True)
def _copied(write):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_refuses(cli, command, path):
    before = contents(path.parent)
    status, _, error = cli(*command)
    assert (status, path.name in error) == (2, True)
    assert contents(path.parent) == before


def renamed_board(write):
    write("lengths.yaml", Path("lengths.yaml").read_text().replace('"lengths"', '"notes"'))


@pytest.mark.slow
@pytest.mark.parametrize("is_released", [True, False])
@pytest.mark.parametrize(
    ("command", "name"),
    [(SITE, "lengths.md"), (SITE, "lengths.json"), (COMPARE, "comparison.md"), (COMPARE, "comparison.json")],
)
def test_a_users_file_under_one_of_our_names_is_kept(cli, write, command, name, is_released):
    assert is_released or cli(*command)[0] == 0
    assert_refuses(cli, command, Path(write(f"site/{name}", NOTES)))
    Path("site", name).unlink()
    assert cli(*command)[0] == 0


def test_a_users_own_page_is_kept(cli, write):
    assert_refuses(cli, (*SITE[:-1], "home"), Path(write("home/index.html", NOTES)))


def test_a_new_board_keeps_a_users_file(cli, write):
    assert cli(*SITE)[0] == 0
    renamed_board(write)
    assert_refuses(cli, SITE, Path(write("site/notes.md", NOTES)))


def test_a_table_that_was_edited_is_neither_replaced_nor_removed(cli, write):
    assert cli(*SITE)[0] == 0
    table = Path("site/lengths.tex")
    table.write_text(edited := table.read_text() + "% Mine\n")
    assert_refuses(cli, SITE, table)
    renamed_board(write)
    assert cli(*SITE)[0] == 0
    assert {path: path.read_text() for path in Path("site").glob("lengths.*")} == {table: edited}


@pytest.mark.slow
def test_a_report_and_its_plots_keep_a_users_files(cli):
    command = "report", "results", "--plots", "svg", "-o", "paper"
    assert cli(*command)[0] == cli(*command)[0] == 0
    (listing,) = Path("paper").rglob(".steer-eval-plots")
    listing.unlink()
    assert cli(*command)[0] == 0
    plot = min(Path("paper").rglob("*.svg"))
    plot.write_text(plot.read_text().replace("white", "ivory"))
    assert_refuses(cli, command, plot)
    (page,) = Path("paper").glob("*.html")
    page.write_text(NOTES)
    assert_refuses(cli, command[:2] + command[4:], page)


@pytest.mark.parametrize("name", ["report.html", "strength_only.json", "condition_only.json"])
def test_a_predictor_keeps_a_users_file(cli, write, name):
    command = "predictor", "train", write_study_file("data"), "-o", "p", "--trials", 1
    assert_refuses(cli, command, Path(write(f"p/{name}", NOTES)))


def test_a_write_that_stopped_halfway_can_be_repeated(monkeypatch):
    def build(content):
        OwnFiles(Path("out"), "site", lambda *_: False).write({"a": content, "b": content})

    def fails_at_b(path, parts):
        if path.name == "b":
            raise RunFailed("the disk is full")
        write_whole(path, parts)

    build(b"1")
    with monkeypatch.context() as patch:
        patch.setattr(replacing, "write_whole", fails_at_b)
        with pytest.raises(RunFailed):
            build(b"2")
    build(b"3")
    assert Path("out/a").read_bytes() == Path("out/b").read_bytes() == b"3"


def test_only_abandoned_partial_files_are_removed(write):
    with subprocess.Popen(["true"]) as ended:
        pass
    start, here = f"out/.{'a' * 32}", host_name()
    hours = {
        f"{start}.{ended.pid}@{here}.partial": (0, False),
        f"{start}.{os.getpid()}@{here}.partial": (0, True),
        f"{start}.{os.getppid()}@{here}.partial": (2, False),
        f"{start}.{ended.pid}@other.partial": (0, True),
        f"{start}.{ended.pid}@another.partial": (2, False),
        f"{start}.partial": (2, False),
        "out/.thesis.partial": (2, True),
    }
    for name, (age, _) in hours.items():
        os.utime(write(name, ""), (time.time() - 3600 * age,) * 2)

    def parts():
        yield b"begun"
        make_writable(Path("out"), "another run's results")
        yield b" and ended"

    write_whole(Path("out/live"), parts())
    assert Path("out/live").read_text() == "begun and ended"
    assert {name: Path(name).exists() for name in hours} == {name: kept for name, (_, kept) in hours.items()}
