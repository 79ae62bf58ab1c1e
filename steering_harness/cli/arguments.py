"""The command line's grammar. Values stay text here, and are checked by the code that takes them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from steering_harness.base.errors import InputError, unknown
from steering_harness.cli.parser import (
    Parser,
    add_cache,
    add_include_path,
    add_judges,
    add_machine,
    add_model,
    add_output,
    add_run,
    add_vector_key,
    add_writer,
)

_EXAMPLES = """\
other commands (each has its own --help):
  ls           list tasks, groups, tags, judges, recipes and boards
  validate     check task, group, judge, recipe and board files without a model
  new          write a task file to start from
  vectors      extract, show or convert vector files
  train        train an adapter that notices injected concepts
  predictor    train or test a predictor of whether steering will succeed
  search       find a strength for each prompt, without decoding the whole grid
  judge        rescore saved results, or measure a judge on labelled replies
  report       write a run's page again, and its plots as files
  leaderboard  rank runs, as a site and as tables
  compare      check a run against a baseline

examples:
  steer-eval --model HuggingFaceTB/SmolLM2-135M-Instruct --tasks awareness_ood
  steer-eval --model hf --model_args pretrained=NAME,peft=DIR --tasks awareness_ood
  steer-eval --model NAME --tasks mmlu,wikitext --vector happy.gguf --strength 0,1,2
  steer-eval --model NAME --tasks vector_audit --vector happy.gguf --concept happiness
  steer-eval --model NAME --tasks my_task.yaml --strength 0,2,4 --dry_run

exit status: 0 done, 1 failed or regressed, 2 bad input"""


def _run() -> Parser:
    parser = Parser("", "Evaluate a language model under activation steering.", _EXAMPLES)
    parser.usage = "steer-eval --model NAME --tasks TASKS [options]"
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    add = add_run(parser)
    add_output(add)
    add("--log_samples", "-s", action="store_true", help="always on")
    add("--dry_run", action="store_true", help="show trial counts and a steered prompt; load no weights")
    return parser


def _ls() -> Parser:
    parser = Parser("ls", "List what can be run.")
    kinds = ["groups", "tasks", "tags", "judges", "vectors", "recipes", "boards"]
    parser.add_argument("kind", nargs="?", default=None, choices=kinds, help="default: all of them")
    add_include_path(parser.add_argument)
    return parser


def _validate() -> Parser:
    parser = Parser("validate", "Check definitions, and their local data and vectors, without a model.")
    parser.add_argument("targets", nargs="+", metavar="FILE", help="a YAML file, a folder, or a task's name")
    add_include_path(parser.add_argument)
    return parser


def _new() -> Parser:
    parser = Parser("new", "Write NAME.yaml, a task that runs as it is, and its documents.")
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--output_path", "-o", type=Path, metavar="DIR", help="default: the current folder")
    return parser


def _judge() -> Parser:
    parser = Parser("judge", "Rescore saved samples, or measure a judge on labelled replies.")
    parser.usage = "steer-eval judge RESULTS --judge NAME\n       steer-eval judge --check NAME"
    add = parser.add_argument
    add("results", nargs="*", default=[], type=Path, metavar="RESULTS", help="results files or folders")
    add_judges(add)
    add("--check", metavar="NAME", help="give this judge's accuracy, precision and recall")
    add(
        "--labelled", action="append", type=Path, metavar="FILE", help="for --check; default: the judge's own"
    )
    add_include_path(add)
    add_output(add)
    add_machine(add)
    return parser


def _train() -> Parser:
    parser = Parser("train", "Train a LoRA adapter to notice and name injected concepts.")
    parser.usage = "steer-eval train --model NAME --output_path DIR [options]"
    add = parser.add_argument
    add_model(add)
    add(
        "--output_path",
        "-o",
        metavar="DIR",
        required=True,
        help="the adapter's folder; training resumes there",
    )
    add("--recipe", metavar="NAME", help="quick (default), paper, or your own name or file")
    add("--layer", metavar="L", help="the block (12) or depth (67%%) at which to inject")
    add("--set", action="append", metavar="KEY=VALUE", help="override any key of the recipe")
    add("--seed", metavar="N", help="default: 1234")
    add("--dtype", help="default: bfloat16 where the hardware has it")
    add("--dataset_root", metavar="DIR", help="a mirror of hub datasets")
    add_include_path(add)
    add_machine(add)
    return parser


def _extract() -> Parser:
    parser = Parser("vectors extract", "Extract a vector from a model, and save it.")
    add = parser.add_argument
    add("target", type=Path, metavar="FILE", help="a new .safetensors or .gguf file")
    add_model(add)
    add("--layer", metavar="L", required=True, help="a block (12), a depth (67%%), several (10-20) or all")
    add("--recipe", dest="vector", metavar="NAME", help="a vector recipe's name or file")
    add("--field", action="append", metavar="NAME=TEXT", help="fills the recipe's templates")
    add("--positive", action="append", metavar="TEXT", help="a text with the concept, in place of a recipe")
    add("--negative", action="append", metavar="TEXT", help="a text without it")
    add("--apply_chat_template", action="store_true", help="make each text a user's turn")
    add("--set", action="append", metavar="KEY=VALUE", help="such as steering.vector.method=svm")
    add_writer(add)
    add("--dataset", action="append", metavar="ID=FILE", help="read this dataset from a local file")
    add("--adapter", metavar="DIR", help="for a recipe with adapter: true")
    add("--dtype", help="default: float32 on a CPU, the checkpoint's type on a GPU")
    add("--seed", metavar="N", help="default: 1234")
    add("--dataset_root", metavar="DIR", help="a mirror of hub datasets")
    add_include_path(add)
    add_machine(add)
    return parser


def _show() -> Parser:
    parser = Parser("vectors show", "Say what a vector file holds, and which layers it steers.")
    parser.add_argument("file", type=Path, metavar="FILE")
    add_vector_key(parser.add_argument)
    return parser


def _convert() -> Parser:
    parser = Parser("vectors convert", "Save a vector in another format. Only some files need --model.")
    add = parser.add_argument
    add("file", type=Path, metavar="FILE")
    add("target", type=Path, metavar="NEW_FILE", help="a new .safetensors or .gguf file")
    add_vector_key(add)
    add("--layer", metavar="L", help="the layers to keep; default: those that the file gives")
    add_model(add)
    return parser


def _add_features(add: Callable[..., Any]) -> None:
    add(
        "results",
        nargs="+",
        metavar="RESULTS",
        help="results files or folders, or the study's features__*.npz",
    )
    add("--judge", metavar="NAME", help="whose labels to use, if a run has several judges'")
    add("--method", metavar="NAME", help="only the vectors of this extraction method")


def _predictor_train() -> Parser:
    parser = Parser("predictor train", "Learn the outcome of steering from a reply's first few tokens.")
    add = parser.add_argument
    _add_features(add)
    add("--output_path", "-o", metavar="DIR", default="predictor", help="a new folder; default: predictor")
    add("--layer", metavar="L", help="the steered block, if a run has several")
    add("--trials", metavar="N", help="of the random search; default: 20")
    add("--seed", metavar="N", help="for the split and the search; default: 1234")
    return parser


def _predictor_eval() -> Parser:
    parser = Parser("predictor eval", "Test a predictor, and ranked search, on prompts that it has not met.")
    add = parser.add_argument
    _add_features(add)
    add("--predictor", metavar="DIR", required=True)
    add("--output_path", "-o", metavar="DIR", help="a new folder for the metrics; default: only print them")
    return parser


def _search() -> Parser:
    parser = Parser("search", "Find, for each prompt, a strength that shows a concept in a coherent reply.")
    parser.usage = "steer-eval search --model NAME --concept TEXT --prompt TEXT [options]"
    add = parser.add_argument_group("search").add_argument
    add("--prompt", action="append", metavar="TEXT", help="may be repeated")
    add("--prompts", metavar="FILE", help="one on each line, or a table with a column `prompt`")
    add("--pattern", metavar="REGEX", help="what a reply that shows the concept matches")
    add("--metric", metavar="NAME", help="which of a --judge's scores is a success")
    add("--predictor", metavar="DIR", help="ranks the strengths; with none, the search is a bisection")
    add("--top_k", metavar="K", help="the most replies to finish; default: the predictor's own, or 10")
    add(
        "--threshold",
        metavar="P",
        help="the least chance of success worth a try; default: the predictor's own",
    )
    add("--output_path", "-o", metavar="DIR", help="also write every try there, as JSON")
    add_run(parser)
    return parser


def _report() -> Parser:
    parser = Parser("report", "Write the page of each run or predictor, and its plots as files.")
    add = parser.add_argument
    add("results", nargs="+", metavar="RESULTS", help="results files or folders")
    add("--output_path", "-o", metavar="DIR", help="default: beside each results file")
    add("--plots", metavar="KIND,...", help="also save each plot as svg, png or pdf")
    add_cache(add)
    return parser


def _leaderboard() -> Parser:
    parser = Parser("leaderboard", "Rank runs, as a static site and as Markdown, CSV, JSON and LaTeX.")
    add = parser.add_argument
    add("results", nargs="+", metavar="RESULTS", help="results files or folders")
    add("--output_path", "-o", metavar="DIR", default="site", help="default: site")
    add("--boards", metavar="NAME,...", help="names or YAML files; default: all that have a row")
    add_include_path(add)
    add_cache(add)
    return parser


def _compare() -> Parser:
    parser = Parser("compare", "Check a run against a baseline. The status is 1 if it has regressed.")
    add = parser.add_argument
    add("baseline", metavar="BASELINE", help="a results file or folder")
    add("new", metavar="NEW", help="likewise")
    add(
        "--tolerance",
        action="append",
        metavar="[METRIC=]X",
        help="default: 0.02; relative for figures above 1",
    )
    add("--any_change", action="store_true", help="fail on any change beyond the tolerance")
    add("--markdown", action="store_true", help="print Markdown for a pull request")
    add("--output_path", "-o", metavar="DIR", help="also write comparison.md and comparison.json there")
    return parser


_ACTIONS = {
    "vectors": {"extract": _extract, "show": _show, "convert": _convert},
    "predictor": {"train": _predictor_train, "eval": _predictor_eval},
}
_COMMANDS = {
    "run": _run,
    "ls": _ls,
    "validate": _validate,
    "new": _new,
    "judge": _judge,
    "train": _train,
    "search": _search,
    "report": _report,
    "leaderboard": _leaderboard,
    "compare": _compare,
}


def parse_arguments(argv: Sequence[str]) -> tuple[str, dict[str, Any]]:
    command, *rest = argv or ["--help"]
    if command.startswith("-"):
        command, rest = "run", [command, *rest]
    if command in _ACTIONS:
        parser = Parser(command, "Each action has its own --help.")
        parser.add_argument("action", choices=list(_ACTIONS[command]))
        chosen = parser.parse(rest[:1])
        return command, chosen | _ACTIONS[command][chosen["action"]]().parse(rest[1:])
    if command not in _COMMANDS:
        raise InputError(unknown("command", command, [*_COMMANDS, *_ACTIONS]))
    return command, _COMMANDS[command]().parse(rest)
