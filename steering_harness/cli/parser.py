"""The parser of a command's arguments, and the options that several commands have."""

import argparse
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from steering_harness.base.errors import InputError, nearest
from steering_harness.steering.operators import OPERATORS


class _Once(argparse.Action):
    """argparse would keep only the last value of a repeated option."""

    is_given = False

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        _: str | None = None,
    ) -> None:
        # Two vectors would add up, even if they are the same.
        if self.is_given and (values != getattr(namespace, self.dest) or self.dest == "vector"):
            advice = ", with commas between its values" if str(self.metavar).endswith(",...") else ""
            parser.error(f"{self.option_strings[0]} is repeated: give it once{advice}")
        self.is_given = True
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str, epilog: str | None = None) -> None:
        super().__init__(
            f"steer-eval {command}".strip(),
            description=description,
            epilog=epilog,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        self.register("action", None, _Once)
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


def add_include_path(add: Callable[..., Any]) -> None:
    add("--include_path", action="append", type=Path, metavar="DIR", help="a folder of your own YAML files")


def add_model(add: Callable[..., Any]) -> None:
    add("--model", "-m", metavar="NAME", help="a hub id, a folder, or `hf` with --model_args pretrained=NAME")
    add("--model_args", "-a", metavar="K=V,...", help="pretrained, revision, peft, dtype, max_length, ...")
    add("--trust_remote_code", action="store_true", help="run the checkpoint's own modelling code")


def add_vector_key(add: Callable[..., Any]) -> None:
    add("--vector_key", metavar="KEY", help="which of the file's vectors: a name, a row or an SAE feature")


def add_judges(add: Callable[..., Any]) -> None:
    add("--judge", action="append", metavar="NAME", help="run this judge, or judge file, as well")
    add("--judge_model", metavar="NAME", help="for LLM judges: a hub id or folder, or openai:MODEL")
    add("--judge_model_args", metavar="K=V,...", help="base_url, api_key_env, concurrency, batch, dtype, ...")


def add_writer(add: Callable[..., Any]) -> None:
    add("--writer_model", metavar="NAME", help="writes a recipe's example replies; default: the model itself")
    add("--writer_model_args", metavar="K=V,...", help="as for --judge_model_args")


def add_output(add: Callable[..., Any]) -> None:
    add("--output_path", "-o", metavar="DIR", default="results", help="default: results")


def add_machine(add: Callable[..., Any]) -> None:
    add("--device", help="such as cpu, cuda:0 or mps; default: a GPU if there is one")
    add_cache(add)


def add_cache(add: Callable[..., Any]) -> None:
    add("--cache_dir", metavar="DIR", help="default: ~/.cache/steer-eval")
    add("--no_cache", action="store_true", help="neither read nor write the cache")


def add_run(parser: Parser) -> Callable[..., Any]:
    """Returns what adds to the last group of options."""
    add = parser.add_argument_group("model").add_argument
    add_model(add)
    add("--adapter", metavar="DIR", help="a PEFT adapter, local or on the hub")
    add("--adapter_scale", metavar="S,...", help="scales the adapter's weight change; 0 is the base model")
    add("--dtype", help="default: float32 on a CPU, the checkpoint's type on a GPU")

    add = parser.add_argument_group("tasks").add_argument
    add("--tasks", "-t", nargs="+", action="extend", help="ours or lm-eval's: names, wildcards or YAML files")
    add_include_path(add)
    add("--dataset_root", metavar="DIR", help="read the dataset owner/name from DIR/owner/name")
    add("--dataset", action="append", metavar="ID=FILE", help="read this hub dataset from a local file")
    add("--limit", "-L", metavar="N", help="documents per task, or a fraction of them (1.0 is all)")
    add("--num_fewshot", "-f", metavar="N", help="examples before each question")
    add("--apply_chat_template", action="store_true", help="set prompt_format: chat")
    add("--fewshot_as_multiturn", nargs="?", const=True, metavar="BOOL", help="examples as turns (default)")
    add("--system_instruction", metavar="TEXT", help="a system prompt")
    add(
        "--gen_kwargs",
        metavar="K=V,...",
        help="max_gen_toks, max_thinking_toks, until, temperature, top_p, ...",
    )
    add("--set", action="append", metavar="KEY=VALUE", help="override any task key, e.g. steering.layer=12")
    add("--seed", metavar="N", help="for sampling, noise, limits and few-shot examples; default: 1234")

    add = parser.add_argument_group("steering (overrides the task's; commas sweep)").add_argument
    add("--vector", metavar="FILE", help="a safetensors, GGUF, NumPy, torch or JSON file, or a recipe")
    add_vector_key(add)
    add_writer(add)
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
    add(
        "--positions",
        metavar="P,...",
        help="last_prompt, prompt, response, thinking, answer, all, after_first, or [2,10]",
    )

    add_judges(parser.add_argument_group("judges").add_argument)

    add = parser.add_argument_group("running").add_argument
    add_machine(add)
    add("--batch_size", "-b", metavar="N", help="the most rows in a batch; default: auto")
    add("--no_sharing", action="store_true", help="compute every row in full, as a check")
    return add
