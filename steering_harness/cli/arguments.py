"""The command line's grammar. Values stay text here, and are checked by the code that takes them."""

import argparse
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from steering_harness.errors import InputError, nearest, unknown
from steering_harness.steering.operators import OPERATORS

_EXAMPLES = """\
other commands (each has its own --help):
  ls         list tasks, groups, tags, judges and recipes
  validate   check task, group, judge and recipe files without a model
  new        write a task file to start from
  vectors    extract, show or convert vector files
  train      train an adapter that notices injected concepts
  predictor  train or test a predictor of whether steering will succeed
  search     find a strength for each prompt, without decoding the whole grid
  judge      rescore saved results, or measure a judge on labelled replies

examples:
  steer-eval --model HuggingFaceTB/SmolLM2-135M-Instruct --tasks awareness_ood
  steer-eval --model hf --model_args pretrained=NAME,peft=DIR --tasks awareness_ood
  steer-eval --model NAME --tasks mmlu,wikitext --vector happy.gguf --strength 0,1,2
  steer-eval --model NAME --tasks vector_audit --vector happy.gguf --concept happiness
  steer-eval --model NAME --tasks my_task.yaml --strength 0,2,4 --dry_run

exit status: 0 done, 1 failed, 2 bad input"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str, epilog: str | None = None) -> None:
        super().__init__(
            f"steer-eval {command}".strip(),
            description=description,
            epilog=epilog,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        # argparse would take the sweep in `--strength -1,0,1` for an option.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")

    def parse(self, argv: Sequence[str]) -> dict[str, Any]:
        arguments, extra = self.parse_known_args([_with_underscores(word) for word in argv])
        if extra:
            match = nearest(extra[0].partition("=")[0], self._option_string_actions, cutoff=0.75)
            self.error(f"unknown argument {extra[0]!r}" + (f"; did you mean {match}?" if match else ""))
        return vars(arguments)


def _with_underscores(word: str) -> str:
    return re.sub(r"^--[a-z][\w-]*(?==|$)", lambda flag: "--" + flag[0][2:].replace("-", "_"), word)


def _add_include_path(add: Callable[..., Any]) -> None:
    add("--include_path", action="append", type=Path, metavar="DIR", help="a folder of your own YAML files")


def _add_model(add: Callable[..., Any]) -> None:
    add("--model", "-m", metavar="NAME", help="a hub id, a folder, or `hf` with --model_args pretrained=NAME")
    add("--model_args", "-a", metavar="K=V,...", help="pretrained, revision, peft, dtype, max_length, ...")
    add("--trust_remote_code", action="store_true", help="run the checkpoint's own modelling code")


def _add_vector_key(add: Callable[..., Any]) -> None:
    add("--vector_key", metavar="KEY", help="which of the file's vectors: a name, a row or an SAE feature")


def _add_judges(add: Callable[..., Any]) -> None:
    add("--judge", action="append", metavar="NAME", help="run this judge, or judge file, as well")
    add("--judge_model", metavar="NAME", help="for LLM judges: a hub id or folder, or openai:MODEL")
    add("--judge_model_args", metavar="K=V,...", help="base_url, api_key_env, concurrency, batch, dtype, ...")


def _add_writer(add: Callable[..., Any]) -> None:
    add("--writer_model", metavar="NAME", help="writes a recipe's example replies; default: the model itself")
    add("--writer_model_args", metavar="K=V,...", help="as for --judge_model_args")


def _add_output(add: Callable[..., Any]) -> None:
    add("--output_path", "-o", metavar="DIR", default="results", help="default: results")


def _add_machine(add: Callable[..., Any]) -> None:
    add("--device", help="such as cpu, cuda:0 or mps; default: a GPU if there is one")
    add("--cache_dir", metavar="DIR", help="default: ~/.cache/steer-eval")
    add("--no_cache", action="store_true", help="neither read nor write the cache")


def _run() -> _Parser:
    parser = _Parser("", "Evaluate a language model under activation steering.", _EXAMPLES)
    parser.usage = "steer-eval --model NAME --tasks TASKS [options]"
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    add = _add_run(parser)
    _add_output(add)
    add("--log_samples", "-s", action="store_true", help="always on")
    add("--dry_run", action="store_true", help="show trial counts and a steered prompt; load no weights")
    return parser


def _add_run(parser: _Parser) -> Callable[..., Any]:
    """Returns what adds to the last group of options."""
    add = parser.add_argument_group("model").add_argument
    _add_model(add)
    add("--adapter", metavar="DIR", help="a PEFT adapter, local or on the hub")
    add("--adapter_scale", metavar="S,...", help="scales the adapter's weight change; 0 is the base model")
    add("--dtype", help="default: float32 on a CPU, the checkpoint's type on a GPU")

    add = parser.add_argument_group("tasks").add_argument
    add("--tasks", "-t", nargs="+", action="extend", help="ours or lm-eval's: names, wildcards or YAML files")
    _add_include_path(add)
    add("--dataset_root", metavar="DIR", help="read the dataset owner/name from DIR/owner/name")
    add("--dataset", action="append", metavar="ID=FILE", help="read this hub dataset from a local file")
    add("--limit", "-L", metavar="N", help="documents per task, or a fraction of them")
    add("--num_fewshot", "-f", metavar="N", help="examples before each question")
    add("--apply_chat_template", action="store_true", help="set prompt_format: chat")
    add("--fewshot_as_multiturn", nargs="?", const=True, metavar="BOOL", help="examples as turns (default)")
    add("--system_instruction", metavar="TEXT", help="a system prompt")
    add("--gen_kwargs", metavar="K=V,...", help="max_gen_toks, until, do_sample, temperature, top_p, top_k")
    add("--set", action="append", metavar="KEY=VALUE", help="override any task key, e.g. steering.layer=12")
    add("--seed", metavar="N", help="for sampling, noise, shuffles and few-shot examples; default: 1234")

    add = parser.add_argument_group("steering (overrides the task's; commas sweep)").add_argument
    add("--vector", metavar="FILE", help="a safetensors, GGUF, NumPy or torch file, or a recipe")
    _add_vector_key(add)
    _add_writer(add)
    add("--concept", metavar="TEXT", help="what the vector stands for, in words, for vector_audit")
    add("--layer", metavar="L,...", help="a block (12), a depth (67%%), several (10-20, 10+14) or all")
    add(
        "--strength", metavar="A,...", help="numbers; or what to calibrate to, as kl=0.1 or concept_score=0.3"
    )
    add(
        "--scale",
        metavar="NAME",
        help="the vector's length: raw, unit, or residual (the layer's typical norm)",
    )
    add("--operator", metavar="NAME,...", help=", ".join(OPERATORS))
    add("--norm_scale", metavar="B,...", help="multiplies the norm after rotate_to_score")
    add("--site", metavar="S,...", help="output, attention, mlp, embedding, every_write or {head: N}")
    add("--positions", metavar="P,...", help="last_prompt, prompt, response, all, after_first, or [2,10]")

    _add_judges(parser.add_argument_group("judges").add_argument)

    add = parser.add_argument_group("running").add_argument
    _add_machine(add)
    add("--batch_size", "-b", metavar="N", help="the most rows in a batch; default: auto")
    add("--no_sharing", action="store_true", help="compute every row in full, as a check")
    return add


def _ls() -> _Parser:
    parser = _Parser("ls", "List what can be run.")
    kinds = ["groups", "tasks", "tags", "judges", "vectors", "recipes"]
    parser.add_argument("kind", nargs="?", default=None, choices=kinds, help="default: all of them")
    _add_include_path(parser.add_argument)
    return parser


def _validate() -> _Parser:
    parser = _Parser("validate", "Check definitions, and their local data and vectors, without a model.")
    parser.add_argument("targets", nargs="+", metavar="FILE", help="a YAML file, a folder, or a task's name")
    _add_include_path(parser.add_argument)
    return parser


def _new() -> _Parser:
    parser = _Parser("new", "Write NAME.yaml, a task that runs as it is, and its documents.")
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--output_path", "-o", type=Path, metavar="DIR", help="default: the current folder")
    return parser


def _judge() -> _Parser:
    parser = _Parser("judge", "Rescore saved samples, or measure a judge on labelled replies.")
    parser.usage = "steer-eval judge RESULTS --judge NAME\n       steer-eval judge --check NAME"
    add = parser.add_argument
    add("results", nargs="*", default=[], type=Path, metavar="RESULTS", help="results files or folders")
    _add_judges(add)
    add("--check", metavar="NAME", help="give this judge's accuracy, precision and recall")
    add(
        "--labelled", action="append", type=Path, metavar="FILE", help="for --check; default: the judge's own"
    )
    _add_include_path(add)
    _add_output(add)
    _add_machine(add)
    return parser


def _train() -> _Parser:
    parser = _Parser("train", "Train a LoRA adapter to notice and name injected concepts.")
    parser.usage = "steer-eval train --model NAME --output_path DIR [options]"
    add = parser.add_argument
    _add_model(add)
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
    _add_include_path(add)
    _add_machine(add)
    return parser


def _extract() -> _Parser:
    parser = _Parser("vectors extract", "Extract a vector from a model, and save it.")
    add = parser.add_argument
    add("target", type=Path, metavar="FILE", help="a new .safetensors or .gguf file")
    _add_model(add)
    add("--layer", metavar="L", required=True, help="a block (12), a depth (67%%), several (10-20) or all")
    add("--recipe", dest="vector", metavar="NAME", help="a vector recipe's name or file")
    add("--field", action="append", metavar="NAME=TEXT", help="fills the recipe's templates")
    add("--positive", action="append", metavar="TEXT", help="a text with the concept, in place of a recipe")
    add("--negative", action="append", metavar="TEXT", help="a text without it")
    add("--apply_chat_template", action="store_true", help="make each text a user's turn")
    add("--set", action="append", metavar="KEY=VALUE", help="such as steering.vector.method=svm")
    _add_writer(add)
    add("--dataset", action="append", metavar="ID=FILE", help="read this dataset from a local file")
    add("--adapter", metavar="DIR", help="for a recipe with adapter: true")
    add("--dtype", help="default: float32 on a CPU, the checkpoint's type on a GPU")
    add("--seed", metavar="N", help="default: 1234")
    add("--dataset_root", metavar="DIR", help="a mirror of hub datasets")
    _add_include_path(add)
    _add_machine(add)
    return parser


def _show() -> _Parser:
    parser = _Parser("vectors show", "Say what a vector file holds, and which layers it steers.")
    parser.add_argument("file", type=Path, metavar="FILE")
    _add_vector_key(parser.add_argument)
    return parser


def _convert() -> _Parser:
    parser = _Parser("vectors convert", "Save a vector in another format. Only some files need --model.")
    add = parser.add_argument
    add("file", type=Path, metavar="FILE")
    add("target", type=Path, metavar="NEW_FILE", help="a new .safetensors or .gguf file")
    _add_vector_key(add)
    add("--layer", metavar="L", help="the layers to keep; default: those that the file gives")
    _add_model(add)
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


def _predictor_train() -> _Parser:
    parser = _Parser("predictor train", "Learn the outcome of steering from a reply's first few tokens.")
    add = parser.add_argument
    _add_features(add)
    add("--output_path", "-o", metavar="DIR", default="predictor", help="a new folder; default: predictor")
    add("--layer", metavar="L", help="the steered block, if a run has several")
    add("--trials", metavar="N", help="of the random search; default: 20")
    add("--seed", metavar="N", help="for the split and the search; default: 1234")
    return parser


def _predictor_eval() -> _Parser:
    parser = _Parser("predictor eval", "Test a predictor, and ranked search, on prompts that it has not met.")
    add = parser.add_argument
    _add_features(add)
    add("--predictor", metavar="DIR", required=True)
    add("--output_path", "-o", metavar="DIR", help="a new folder for the metrics; default: only print them")
    return parser


def _search() -> _Parser:
    parser = _Parser("search", "Find, for each prompt, a strength that shows a concept in a coherent reply.")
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
    _add_run(parser)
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
}


def parse_arguments(argv: Sequence[str]) -> tuple[str, dict[str, Any]]:
    command, *rest = argv or ["--help"]
    if command.startswith("-"):
        command, rest = "run", [command, *rest]
    if command in _ACTIONS:
        parser = _Parser(command, "Each action has its own --help.")
        parser.add_argument("action", choices=list(_ACTIONS[command]))
        chosen = parser.parse(rest[:1])
        return command, chosen | _ACTIONS[command][chosen["action"]]().parse(rest[1:])
    if command not in _COMMANDS:
        raise InputError(unknown("command", command, [*_COMMANDS, *_ACTIONS]))
    return command, _COMMANDS[command]().parse(rest)
