"""The examples of the README and the docs are run, page by page and in order, and their links lead somewhere.

A page's folder starts with the stand-ins of doc_stand_ins.py. Add one there if an example names a new file.
"""

import re
import shlex
import shutil
import sys
from contextlib import chdir
from functools import partial
from itertools import pairwise
from pathlib import Path
from string import Template
from urllib.parse import unquote

import pytest
from doc_stand_ins import AnyRubric, write_datasets, write_files, write_models
from markdown_it import MarkdownIt
from places import ROOT
from tiny import tiny_model, tiny_tokenizer

import steering_harness
from steering_harness.cli.arguments import parse_arguments
from steering_harness.cli.main import main
from steering_harness.files.catalog import SHIPPED, name_of
from steering_harness.files.definition import Definition

pytestmark = pytest.mark.slow

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "leaderboards" / "README.md"]

NOT_RUN = {
    "pip": "test_install.py installs",
    "make": "it builds an environment; the target must exist",
    "python": "benchmarks take minutes; the script must exist",
    "torchrun": "it starts several processes; our options are parsed",
    "accelerate": "likewise",
}
NEEDS_A_GPU = re.compile(r"load_in_|quantiz|bnb_|device_map|cuda|\bmps\b")

SHORT = ["--gen_kwargs", "max_gen_toks=2"]
# A predictor needs several concepts, prompts and strengths, and six tokens of each reply.
GRID = ["--set", "cross.limit=4", "--set", "where={rank: 1}"]
FEW_STRENGTHS = ["--strength", "0.5,2,8", "--gen_kwargs", "max_gen_toks=6"]
PLAIN_RECIPE = ["--set", "steering.vector={positive: '{{concept}}', negative: plain}"]

# A block is a file if the paragraph before it names one.
FILE_NAMED = {"csv": r"`([\w-]+\.csv)`", "python": r"`(\w+\.py)`:$"}

# What a fragment of YAML is a part of, by its first key.
AROUND = {
    "steering": "task: fragment\ninclude: cities.yaml\n",
    "tradeoff": f"include: {SHIPPED / 'tasks' / 'angle_norm' / 'angle_norm.yaml'}\ngroup: fragment\n",
}


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    return [token for token in parsed(page) if token.type == "fence"]


def named(page):
    return str(page.relative_to(ROOT))


def anchors(page):
    tokens = parsed(page)
    titles = [tokens[i + 1].content for i, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_links_lead_to_a_file_and_a_heading(page):
    inline = [child for token in parsed(page) for child in token.children or []]
    broken = []
    for link in filter(None, (token.attrs.get("href") or token.attrs.get("src") for token in inline)):
        file, _, anchor = unquote(link).partition("#")
        target = page.parent / file if file else page
        if "://" not in link and not (target.exists() and (not anchor or anchor in anchors(target))):
            broken.append(link)
    assert broken == []


def smaller(words):
    """The options that make a command small."""
    command, options = parse_arguments(words)
    if command == "train":
        recipe = Definition.read(SHIPPED / "tasks" / "training" / "quick.yaml")
        counts = [f"{key}.{kind}.count=0" for key in ("examples", "replay") for kind in recipe.get(key)]
        counts[counts.index("examples.positive.count=0")] = "examples.positive.count=2"
        changes = [*counts, "vocabulary.count=0", "concepts.limit=4"]
        changes.append("steering.vector.negative=plain")
        return ["--dtype", "float32", *(word for change in changes for word in ("--set", change))]
    if command == "predictor" and options["action"] == "train":
        return ["--trials", "1"]
    if command == "search":
        return FEW_STRENGTHS + (PLAIN_RECIPE if "concept" in options else [])
    if command == "run" and "steerability" in str(options.get("tasks")):
        return GRID + FEW_STRENGTHS + PLAIN_RECIPE
    return ["--limit", "1", *SHORT] if command == "run" else []


def run(*words):
    words, small = list(words), smaller(words)
    for option, value in zip(small[::2], small[1::2], strict=True):
        if option in words and option != "--set":
            words[words.index(option) + 1] = value
        else:
            words += [option, value]
    assert main(words) == 0, shlex.join(["steer-eval", *words])


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand_ins")
    write_models(folder, "\n".join(page.read_text(encoding="utf-8") for page in PAGES))
    write_files(folder)
    (folder / "cities.yaml").write_text(blocks(ROOT / "docs" / "tasks.md")[0].content, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch, AnyRubric() as server:
        # The pages share a cache, so that an example that several give is computed once.
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("STEER_EVAL_DATASET_ROOT", str(write_datasets(tmp_path_factory.mktemp("mirror"))))
        patch.setenv("OPENAI_BASE_URL", server.url)
        patch.delenv("OPENAI_API_KEY", raising=False)
        # A random model writes only gibberish, which would reach no judge and give a predictor one label.
        patch.setattr("steering_harness.judges.runner.incoherence", lambda _: None)
        patch.setattr("steering_harness.judges.types.outcome.incoherence", lambda text: "odd" * (text < "a"))
        yield folder, server.url


@pytest.fixture(scope="module")
def earlier(stand_ins, tmp_path_factory):
    """Makes, once, a folder that a page takes from an earlier command."""
    folder = tmp_path_factory.mktemp("earlier") / "work"
    shutil.copytree(stand_ins[0], folder, symlinks=True)
    grid = "--model", "NAME", "--tasks", "steerability_small"
    commands = {
        "results": ["--model", "NAME", "--tasks", "cities.yaml"],
        "other_results": ["--model", "NAME", "--tasks", "awareness_ood"],
        "grid": grid,
        "other_grid": [*grid, "--seed", "1"],
        "predictor": ["predictor", "train", "grid"],
    }

    def made(name):
        if not (folder / name).exists():
            if name == "predictor":
                made("grid")
            with chdir(folder):
                run(*commands[name], "--output_path", name)
        return folder / name

    return made


class PageReader:
    """Does what one page says, in the current folder."""

    def __init__(self, url, earlier):
        self._url, self._earlier, self._variables = url, earlier, {}

    def sh(self, text):
        for line in text.replace("\\\n", " ").splitlines():
            line = Template(line).safe_substitute(self._variables)
            words = shlex.split(re.sub(r"(?<=base_url=)[^\s,]+", self._url, line), comments=True)
            while words and (variable := re.fullmatch(r"([A-Z_]+)=(.*)", words[0])):
                self._variables[variable[1]] = variable[2]
                words.pop(0)
            if words:
                self._command(*words)

    def _command(self, program, *words):
        if program != "steer-eval":
            check_without_running(program, words)
            return
        command, options = parse_arguments(words)
        if NEEDS_A_GPU.search(shlex.join(words)):
            return
        if "my_task.yaml" in options.get("tasks", []) and not Path("my_task.yaml").exists():
            run("new", "my_task")
        # Folders that the page takes for granted are only lent, since it may go on to make them.
        needed = map(str, [*options.get("results", []), *filter(None, [options.get("predictor")])])
        lent = [name for name in needed if not Path(name).exists()]
        for name in lent:
            source = name.replace("results", "grid") if command == "predictor" else name
            shutil.copytree(self._earlier(source), name)
        run(*map(one_subject, words))
        for name in lent:
            shutil.rmtree(name)

    def python(self, text):
        exec(text, {"model": tiny_model(), "tokenizer": tiny_tokenizer()})

    def yaml(self, text):
        text = AROUND.get(text.partition(":")[0], "") + one_subject(text)
        Path("example.yaml").write_text(text, encoding="utf-8")
        kind, name = name_of(Definition.read(Path("example.yaml")))
        file = Path("example.yaml").replace(f"{name}.yaml")
        run("validate", str(file))
        # A trade-off needs a large group around it, which test_concept_tasks.py runs.
        if kind in ("task", "group") and "\ntradeoff:" not in text:
            run("--model", "NAME", "--tasks", str(file), "--output_path", "examples")


def check_without_running(program, words):
    assert program in NOT_RUN
    if program == "make":
        assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text(encoding="utf-8")
    assert all((ROOT / word).is_file() for word in words if word.startswith("benchmarks/"))
    for index, word in enumerate(words):
        if program != "pip" and word in ("steering_harness", "steer-eval"):
            parse_arguments(words[index + 1 :])


def one_subject(text):
    """The mirror has few of MMLU's 57 subjects."""
    return re.sub(r"\bmmlu\b", "mmlu_anatomy", text)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=named)
def test_the_examples_of_a_page_run(page, stand_ins, earlier, tmp_path, monkeypatch):
    folder, url = stand_ins
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "work", symlinks=True))
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    small = partial(steering_harness.evaluate, limit=1, gen_kwargs="max_gen_toks=2")
    monkeypatch.setattr(steering_harness, "evaluate", small)
    if "import lm_eval" in page.read_text(encoding="utf-8"):
        import lm_eval
        from lm_eval.tasks import TaskManager

        own = TaskManager(include_path="lm_eval_tasks", include_defaults=False)
        monkeypatch.setattr(lm_eval, "simple_evaluate", partial(lm_eval.simple_evaluate, task_manager=own))

    reader = PageReader(url, earlier)
    for before, token in pairwise(token for token in parsed(page) if token.content):
        if token.type == "fence" and token.info != "text":
            print(f"Running {named(page)}:{token.map[0] + 1}")
            assert token.info in ("sh", "python", "yaml", "csv"), "mark a block that is no example as `text`"
            if file := re.search(FILE_NAMED.get(token.info, "^$"), before.content):
                Path(file[1]).write_text(token.content, encoding="utf-8")
            else:
                getattr(reader, token.info)(token.content)
