"""From an entry of a task's `analyses` to the analysis, whose faults name it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from inspect import signature
from typing import Any

from steering_harness.analyses.protocol import Analysis
from steering_harness.base.errors import InputError, about
from steering_harness.files.definition import Definition
from steering_harness.plugins.registry import Plugin, Registry

AnalysisForm = type[Analysis] | Analysis | Callable[..., Any]


def _form(value: Any) -> AnalysisForm:
    is_other_class = isinstance(value, type) and not issubclass(value, Analysis)
    if is_other_class or not (isinstance(value, Analysis) or callable(value)):
        raise InputError(f"it must be a function or a subclass of Analysis, not {value!r:.60}")
    form: AnalysisForm = value
    return form


ANALYSES = Registry("analysis", "steering_harness.analyses.kinds", _form)


@dataclass(frozen=True)
class LoadedAnalysis:
    plugin: Plugin[AnalysisForm]
    analysis: Analysis
    options: Mapping[str, Any]
    """With their defaults, as results record them."""

    @contextmanager
    def running(self) -> Iterator[Analysis]:
        with self.plugin.blamed(), about(self.plugin):
            yield self.analysis


def load_analysis(plugin: Plugin[AnalysisForm], options: Definition) -> LoadedAnalysis:
    form = plugin.value
    with plugin.blamed():
        if isinstance(form, Analysis):
            analysis = (
                Definition(dict(form) | options.data, options.places).parse(type(form))
                if options.data
                else form
            )
        elif isinstance(form, type):
            analysis = options.parse(form)
        else:
            return LoadedAnalysis(plugin, _of_function(plugin, form, options), options.data)
    return LoadedAnalysis(plugin, analysis, analysis.model_dump())


def _of_function(plugin: Plugin[AnalysisForm], function: Callable[..., Any], options: Definition) -> Analysis:
    # It brings SciPy, for which `ls` and `validate` should not wait.
    from steering_harness.analyses.function import FunctionAnalysis

    name, parameters = options.get("name") or plugin.name.rpartition(".")[2], signature(function)
    arguments = options.data if "name" in parameters.parameters else options.without("name").data
    try:
        parameters.bind([], **arguments)
    except TypeError as error:
        raise InputError(f"{options.place()}: {plugin} must take samples and its options: {error}") from None
    return FunctionAnalysis(function=function, name=str(name), options=arguments)


def reads_scores(form: AnalysisForm) -> bool:
    """Whether rescoring must run it again."""
    if not isinstance(form, type):
        return True
    return any(getattr(form, name) is not getattr(Analysis, name) for name in ("mask", "subset", "summarise"))
