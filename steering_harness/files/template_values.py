"""A document's text inside a template: it prints as it was typed, and is tested as what it stands for."""

import operator
from collections.abc import Callable
from typing import Any, Self

from jinja2 import TemplateRuntimeError

from steering_harness.files.cells import (
    FlagCell,
    TypedCell,
    column_keys,
    flag_in,
    is_empty,
    is_figure,
    is_missing,
    number_in,
)


def _ordering(compare: Callable[[Any, Any], bool]) -> Callable[["FieldText", Any], bool]:
    def compared(self: "FieldText", other: Any) -> bool:
        if not isinstance(other, str):
            return compare(self.number(), other)
        if self.is_typed and number_in(other) is not None:
            return compare(self.number(), number_in(other))
        return compare(str(self), str(other))

    return compared


def _still_a_field(change: Callable[..., str]) -> Callable[..., str]:
    """For the filters `trim` and `lower`, and for `sort` and `max`, which compare in lower case."""

    def changed(self: "FieldText", *arguments: Any) -> str:
        return FieldText.of(self.field, self.cell_type(change(self, *arguments)))

    return changed


class FieldText(str):
    __slots__ = "cell_type", "field"
    field: str
    cell_type: type[str]

    @classmethod
    def of(cls, field: str, text: str) -> Self:
        made = cls(text)
        made.field, made.cell_type = field, type(text) if isinstance(text, TypedCell) else str
        return made

    @property
    def is_typed(self) -> bool:
        return self.cell_type is not str

    def value(self) -> int | float | None:
        number = number_in(self)
        return number if number is not None or (flag := flag_in(self)) is None else int(flag)

    def number(self) -> int | float:
        if (value := self.value()) is None:
            raise TemplateRuntimeError(f"the field {self.field!r} holds {self!r:.60}, which is not a number")
        return value

    def __bool__(self) -> bool:
        if not self.is_typed:
            return not is_empty(self)
        if (value := self.value()) is not None:
            return bool(value)
        if is_missing(self) or is_figure(self):
            return any(digit in self for digit in "123456789")
        if self.cell_type is not FlagCell:
            return True
        raise TemplateRuntimeError(
            f"the field {self.field!r} holds flags, but {self!r:.60} is neither true nor false. "
            f"To test for any text, write {self.field} != ''"
        )

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            is_same_text = str(other) in (str(self), str(self).strip())
            return is_same_text or (self.is_typed and len(set(column_keys([self], [other]))) == 1)
        if not isinstance(other, int | float):
            return False
        if self.is_typed and is_figure(self):
            return self.number() == other
        return (self.value() if self.is_typed or isinstance(other, bool) else number_in(self)) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __float__(self) -> float:
        """For the filters `int` and `float`, which would give 0 for TRUE or for 1,5."""
        if self.is_typed and not is_missing(self):
            return float(self.number())
        return float(str(self))

    __hash__ = str.__hash__
    lower, strip = _still_a_field(str.lower), _still_a_field(str.strip)
    __lt__, __le__ = _ordering(operator.lt), _ordering(operator.le)
    __gt__, __ge__ = _ordering(operator.gt), _ordering(operator.ge)


def for_template(name: str, value: Any) -> Any:
    if isinstance(value, str):
        return FieldText.of(name, value)
    if isinstance(value, dict):
        return {key: for_template(str(key), each) for key, each in value.items()}
    return None if is_empty(value) else value


def from_template(value: Any) -> Any:
    """Outside a template, text such as `0` must not be false."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(from_template, value))
    if isinstance(value, dict):
        return {key: from_template(each) for key, each in value.items()}
    return str(value) if isinstance(value, FieldText) else value


def operands(left: Any, right: Any) -> tuple[Any, Any]:
    """Cells of numbers are numbers in arithmetic, unless they are joined to other text."""
    is_number = [isinstance(each, FieldText) and each.is_typed for each in (left, right)]
    if any(isinstance(each, str) and not own for each, own in zip((left, right), is_number, strict=True)):
        return left, right
    return left.number() if is_number[0] else left, right.number() if is_number[1] else right
