"""Runs a user's operator, and refuses a result that is broken or that depends on the rest of its batch.

Trials share batches and tokens, so such a result would change with whatever else is run.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakSet

import torch
from torch import Tensor

from steering_harness.base.errors import InputError
from steering_harness.base.progress import notify
from steering_harness.plugins.fingerprint import watch_for_change
from steering_harness.plugins.registry import Plugin
from steering_harness.steering.intervention import Intervention
from steering_harness.steering.operators import Operator

_TOLERANCE = 1e-4
"""As a share of a state's norm."""
_OVERFLOWING = 1e15
_NUDGES = 16
_MOST_SUSPECTS = 4

_has_been_called: WeakSet[Plugin[Operator]] = WeakSet()


class Rows(NamedTuple):
    """An operator's arguments."""

    states: Tensor
    vectors: Tensor
    strengths: Tensor

    def at(self, index: Tensor | slice) -> "Rows":
        return Rows(*(part[index] for part in self))

    def after_an_unlike_row(self) -> "Rows":
        """A batch's own rows may all be alike, or be just one."""
        state, vector, strength = self.at(slice(1))
        unlike = -2 * state.flip(1), vector.flip(1), strength / 2
        return Rows(*map(torch.cat, zip(unlike, self, strict=True)))


class CheckedOperator:
    """Every row of every call is computed a second time, in other company, and the two must agree."""

    def __init__(self, plugin: Plugin[Operator]) -> None:
        self._plugin = plugin
        self._earlier: tuple[Rows, Tensor] | None = None

    def __call__(self, states: Tensor, vectors: Tensor, strengths: Tensor, **tensors: Tensor) -> Tensor:
        rows = Rows(states, vectors, strengths)
        result = self.called(rows, tensors)
        # A model that overflows is no fault of the operator's.
        sound = (states.abs().amax(1) < _OVERFLOWING).nonzero()[:, 0]
        if len(sound):
            self._check(rows.at(sound), result[sound], tensors)
        return result

    def called(self, rows: Rows, tensors: Mapping[str, Tensor]) -> Tensor:
        """It gets copies, and so may edit them in place."""
        arguments, named = [part.clone() for part in rows], {k: each.clone() for k, each in tensors.items()}
        try:
            with _noting_state(self._plugin), self._plugin.blamed():
                result: object = self._plugin.value(*arguments, **named)
        except InputError as error:
            # The engine answers this by halving the batch.
            if isinstance(error.__cause__, RuntimeError) and is_out_of_memory(error.__cause__):
                raise error.__cause__ from None
            raise
        if not isinstance(result, Tensor) or not result.is_floating_point():
            kind = result.dtype if isinstance(result, Tensor) else type(result).__name__
            raise InputError(f"{self._plugin} returned {kind}, not a tensor of floats")
        if result.shape != rows.states.shape:
            raise InputError(
                f"{self._plugin} returned shape {list(result.shape)} "
                f"for states of shape {list(rows.states.shape)}"
            )
        return result.to(rows.states, copy=True)

    def _check(self, rows: Rows, result: Tensor, tensors: Mapping[str, Tensor]) -> None:
        if len(broken := rows.strengths[~result.isfinite().all(1)]):
            raise InputError(f"{self._plugin} returned NaN or infinity, at strength {float(broken[0]):g}")

        # Small states apart from large ones, so that any statistic of a batch changes.
        order = rows.states.norm(dim=1).argsort()
        small, large = order[: len(order) // 2], order[len(order) // 2 :]
        again = torch.empty_like(result)
        again[large] = self.called(rows.at(large).after_an_unlike_row(), tensors)[1:]
        if len(small):
            again[small] = self.called(rows.at(small), tensors)
        self._compare(rows, result, again, tensors)

        # A row by itself. One from the call before also shows any state that is kept between calls.
        most_changed = (result - rows.states).norm(dim=1).argmax()[None]
        if self._earlier is None:
            indices = torch.stack(
                [most_changed[0], rows.strengths.argmin(), rows.strengths.argmax()]
            ).unique()
            singles = [(rows.at(index), result[index]) for index in indices.split(1)]
        else:
            singles = [self._earlier]
        for row, expected in singles:
            self._compare(row, expected, self.called(row, tensors), tensors)
        self._earlier = rows.at(most_changed), result[most_changed]

    def _compare(self, rows: Rows, first: Tensor, second: Tensor, tensors: Mapping[str, Tensor]) -> None:
        gaps = (first - second).norm(dim=1).nan_to_num(torch.inf)
        allowed = _TOLERANCE * torch.maximum(rows.states.norm(dim=1), first.norm(dim=1))
        suspects = (gaps > allowed).nonzero()[:, 0]
        if not len(suspects):
            return
        if ((self.called(rows, tensors) - self.called(rows, tensors)).norm(dim=1) > allowed).any():
            raise InputError(
                f"{self._plugin} gives different results for the same states. "
                "It must not be random (as dropout is before .eval()) or keep state between calls"
            )
        for index in suspects[gaps[suspects].argsort(descending=True)][:_MOST_SUSPECTS].split(1):
            if not gaps[index] <= self._reach_of_rounding(rows.at(index), tensors):
                raise InputError(
                    f"{self._plugin} mixes rows: a token's result changes with the rest of its batch, "
                    "its place in it or earlier calls. Trials share batches, so each row must depend "
                    "only on its own state, vector and strength: reduce over the last dimension alone"
                )

    def _reach_of_rounding(self, row: Rows, tensors: Mapping[str, Tensor]) -> Tensor:
        """How far the result moves when its state is nudged. On a threshold, that is the whole step."""
        noise = torch.randn(_NUDGES, 1, row.states.shape[1], generator=torch.Generator().manual_seed(0))
        nudged = row.states * (1 + _rounding(row.states.device) * torch.cat([noise, -noise]).to(row.states))
        results = torch.cat([self.called(row._replace(states=each), tensors) for each in nudged])
        spread: Tensor = (results - results[0]).norm(dim=1).max()
        return 2 * spread


@contextmanager
def _noting_state(plugin: Plugin[Operator]) -> Iterator[None]:
    """No later call can show what a first call has kept. But that may be a mere log, so it is no error."""
    if plugin in _has_been_called:
        yield
        return
    _has_been_called.add(plugin)
    has_changed = watch_for_change(plugin.value)
    yield
    if has_changed():
        notify(
            f"Note: {plugin} changed its own attributes or globals when it was called. "
            "If its results depend on what it keeps, they are wrong"
        )


@torch.inference_mode()
def defined_strengths(steering: Intervention, strengths: Sequence[float], state_norm: float) -> list[float]:
    """Those at which the operator gives finite results on made-up states, or all if there is none."""
    layer, vector = next(iter(steering.vectors.items()))
    tensors = {name: torch.tensor(each) for name, each in steering.tensors.get(layer, {}).items()}
    noise = torch.randn(4, len(vector), generator=torch.Generator().manual_seed(0))
    states, operator = noise * state_norm / len(vector) ** 0.5, CheckedOperator(steering.plugin)
    vectors = torch.tensor(vector, dtype=torch.float32).expand_as(states)

    def is_defined(strength: float) -> bool:
        try:
            return bool(
                operator.called(Rows(states, vectors, torch.full((4, 1), strength)), tensors).isfinite().all()
            )
        except InputError:
            return False

    with steering.plugin.blamed():
        allowed = [each for each in strengths if not steering.plugin.value.fault(each)]
    return list(filter(is_defined, allowed)) or allowed or list(strengths)


def _rounding(device: torch.device) -> float:
    """Well above the relative error of a float32 matrix product, which with TF32 has only 10 bits."""
    return 2e-3 if device.type == "cuda" and torch.backends.cuda.matmul.fp32_precision == "tf32" else 3e-5


def is_out_of_memory(error: RuntimeError) -> bool:
    # Only CUDA has an error class for it. Apple's GPUs and the CPU say so in words.
    return isinstance(error, torch.OutOfMemoryError) or bool(
        re.search("out of memory|allocate memory", str(error))
    )
