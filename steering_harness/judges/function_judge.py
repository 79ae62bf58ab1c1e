"""The short form of a user's judge: a function that scores one reply."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from inspect import Parameter, signature
from typing import Any, TypeVar

from steering_harness.base.errors import InputError
from steering_harness.base.hashing import digest
from steering_harness.judges.checked_judge import checked_scores
from steering_harness.judges.protocol import CASE_VARIABLES, Case, Judge, Judgement

Scorer = TypeVar("Scorer", bound=Callable[..., Any])

_OF_TARGET = "target", "aliases"


@dataclass(frozen=True)
class DeclaredMetrics:
    rates: tuple[str, ...] = ()
    scales: tuple[str, ...] = ()
    coherent_only: bool = True


def judge_metrics(
    *, rates: str | Sequence[str] = (), scales: str | Sequence[str] = (), coherent_only: bool = True
) -> Callable[[Scorer], Scorer]:
    """Declares what a judging function returns. One that returns a dictionary needs this.

    A rate is 0 or 1, and a scale is any other number. An incoherent reply is 0 on each rate and unscored on
    each scale, unless `coherent_only` is False, which leaves it to the function.
    """
    own_rates, own_scales = ((each,) if isinstance(each, str) else tuple(each) for each in (rates, scales))

    def declare(function: Scorer) -> Scorer:
        vars(function)["judge_metrics"] = DeclaredMetrics(own_rates, own_scales, coherent_only)
        return function

    return declare


def parameters_of(function: Callable[..., Any]) -> Mapping[str, Parameter]:
    try:
        return signature(function).parameters
    except (TypeError, ValueError):
        raise InputError("its parameters cannot be read: wrap it in a function of `reply`") from None


@dataclass(frozen=True)
class Call:
    """Equal for cases that the function cannot tell apart."""

    identity: tuple[Any, ...]
    variables: Mapping[str, Any] = field(compare=False)


class FunctionJudge(Judge[Call | None]):
    def __init__(self, function: Callable[..., Any], metric: str, options: Mapping[str, Any]) -> None:
        """`metric` names its score, unless it declares its own. `options` are further arguments."""
        self._function, self._options = function, options
        parameters = parameters_of(function)
        self._positional_only = [each for each in parameters.values() if each.kind is each.POSITIONAL_ONLY]
        self._variable_of = _variables_by_parameter(parameters, options)

        # A `functools.partial` does not pass attributes on.
        declared = getattr(getattr(function, "func", function), "judge_metrics", DeclaredMetrics())
        self._is_declared = bool(declared.rates or declared.scales)
        self._rates, self.scales = list(declared.rates), list(declared.scales)
        self.metrics = [*declared.rates, *declared.scales] or [metric]
        self.coherent_only = declared.coherent_only
        if any(name in parameters and parameters[name].default is Parameter.empty for name in _OF_TARGET):
            self.metrics_needing_target = self.metrics

    @property
    def rates(self) -> Sequence[str]:
        return self._rates

    def query(self, case: Case) -> Call | None:
        if self.metrics_needing_target and not case.targets:
            return None
        known = case.variables()
        variables = {
            name: known[variable] for name, variable in self._variable_of.items() if variable in known
        }
        identity = tuple(each if isinstance(each, str) else digest(each) for each in variables.values())
        return Call(identity, variables)

    def decide(self, queries: Sequence[Call | None]) -> Iterator[tuple[Call | None, Judgement]]:
        judgements = [self._judgement(call) for call in queries]
        if not self._is_declared:
            self._tell_rate_from_scale({each.scores[self.metrics[0]] for each in judgements} - {None})
        yield from zip(queries, judgements, strict=True)

    def _judgement(self, call: Call | None) -> Judgement:
        unscored = dict.fromkeys(self.metrics)
        if call is None:
            return Judgement(unscored, "there is no target")
        # A copy, since the document is the sample's own.
        arguments = {**deepcopy(call.variables), **self._options}
        positional = [arguments.pop(each.name, each.default) for each in self._positional_only]
        returned = self._function(*positional, **arguments)
        scores = unscored | checked_scores(self._by_metric(returned), self.metrics)
        shown = (f"{name}: {'unscored' if score is None else f'{score:g}'}" for name, score in scores.items())
        return Judgement(scores, "; ".join(shown))

    def _by_metric(self, returned: object) -> Mapping[str, Any]:
        if returned is None:
            return {}
        if not isinstance(returned, Mapping):
            if len(self.metrics) > 1:
                raise InputError(f"it must return a dictionary of {', '.join(self.metrics)}, or None")
            return {self.metrics[0]: returned}
        if not self._is_declared and returned.keys() - self.metrics:
            rates = [name for name, score in returned.items() if isinstance(score, bool)]
            scales = [name for name in returned if name not in rates]
            raise InputError(
                "a function that returns a dictionary must declare its metrics, as in "
                f"@steering_harness.judges.judge_metrics(rates={rates}, scales={scales})"
            )
        return returned

    def _tell_rate_from_scale(self, scores: set[float | None]) -> None:
        """By the values and not by their types, since `1.0 if found else 0.0` is as common as `found`."""
        if not scores or self.scales:
            return
        if scores <= {0, 1}:
            self._rates = list(self.metrics)
        elif self._rates:
            raise InputError(
                "its first scores were all 0 or 1, so it was taken for a rate. "
                f"Declare it with @steering_harness.judges.judge_metrics(scales={self.metrics[0]!r})"
            )
        else:
            self.scales = self.metrics


def _variables_by_parameter(
    parameters: Mapping[str, Parameter], options: Mapping[str, Any]
) -> dict[str, str]:
    """A parameter gets the variable of its name. Without `reply`, the first that is left gets the reply."""
    takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values())
    left = [
        each
        for name, each in parameters.items()
        if name not in (*CASE_VARIABLES, *options)
        and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    required = [each.name for each in left if each.default is Parameter.empty]
    variables = {name: name for name in CASE_VARIABLES if takes_any or name in parameters}
    if "reply" not in parameters and required:
        variables.pop("reply", None)
        variables[required.pop(0)] = "reply"
    elif "reply" not in variables:
        if not left:
            raise InputError("it needs a parameter for the reply")
        variables[left[0].name] = "reply"
    if required:
        raise InputError(
            f"nothing is given for its parameter {required[0]!r}. It can take "
            f"{', '.join(CASE_VARIABLES)}, and the keys of a judge file"
        )
    return variables
