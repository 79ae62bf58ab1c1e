"""Several processes, as `torchrun` and `accelerate launch` start them.

The first runs the job, so judges are asked and files are written once. The others hold a copy of its model,
and compute the share that they are sent.
"""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import timedelta
from functools import partial, wraps
from itertools import count
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, ParamSpec, TypeVar

from steering_harness.base.errors import InputError, RunFailed, first_line

if TYPE_CHECKING:
    from torch import Tensor

Arguments = ParamSpec("Arguments")
Member = TypeVar("Member")
Share = TypeVar("Share")
Result = TypeVar("Result")

_JOINING = timedelta(minutes=5)
_PATIENCE = timedelta(days=7)
"""The others wait while the first asks a judge, which through a batch API can take days."""

_group: Any = None
_is_helping = False
_size = 1
_crew_numbers = count()


class _Order(NamedTuple):
    replicas: int
    make: Callable[[], AbstractContextManager[Any]] | None
    action: Callable[[Any, Any], Any] | None
    """None dismisses the crew."""
    share: Any = None


def process_count() -> int:
    """How many processes the job in hand can use. One that helps cannot pass its share on."""
    return 1 if _is_helping else _size


def in_first_process(job: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Any other process helps until the job is done, and then returns None.

    A model that is passed in loaded is its caller's own, so such a job runs by itself.
    """

    @wraps(job)
    def led(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        is_loaded = kwargs.get("tokenizer") is not None
        if is_loaded or _size > 1 or not _join():
            return job(*args, **kwargs)
        with _together():
            return _serve() if _is_helping else _lead(partial(job, *args, **kwargs))

    return led


class ProcessReplicas(Generic[Member]):
    """One object in each process: `own` in this one, and in any others what `make` opens."""

    def __init__(self, own: Member, make: Callable[[], AbstractContextManager[Member]] | None = None) -> None:
        self._own, self._make, self._number = own, make, next(_crew_numbers)
        self._count = process_count() if make else 1

    def __len__(self) -> int:
        return self._count

    def each(self, action: Callable[[Member, Share], Result], shares: Sequence[Share]) -> list[Result]:
        """Do `action` everywhere at once, with one share for each process."""
        if self._count == 1:
            return [action(self._own, shares[0])]
        _send([None, *(_Order(self._number, self._make, action, share) for share in shares[1:])])
        results = _report(partial(action, self._own, shares[0]))
        for result in results:
            if isinstance(result, Exception):
                raise result
        return results

    def dismiss(self, error_type: type[BaseException] | None = None, *_: object) -> None:
        """Frees the others' memory. It has the form of `__exit__`."""
        if self._count > 1 and error_type is None:
            _send([_Order(self._number, None, None)] * _size)


def has_company() -> bool:
    return _size > 1


def summed(values: "Tensor") -> "Tensor":
    """Over all processes. Each calls this in the same `ProcessReplicas.each`, with a CPU tensor."""
    from torch import distributed

    with _connected():
        distributed.all_reduce(values, group=_group)
    return values


def _join() -> bool:
    global _group
    if "LOCAL_RANK" not in os.environ or os.environ.get("WORLD_SIZE", "1") == "1":
        return False
    import torch
    from torch import distributed

    from steering_harness.base.progress import notify

    # A script with a process group of its own, such as a training loop, may call from just one process.
    if not distributed.is_initialized():
        if torch.accelerator.is_available():
            torch.accelerator.set_device_index(
                int(os.environ["LOCAL_RANK"]) % torch.accelerator.device_count()
            )
        notify(f"Process {os.environ['RANK']} is joining a run of {os.environ['WORLD_SIZE']}")
        try:
            distributed.init_process_group("gloo", timeout=_JOINING)
        except RuntimeError as error:
            raise RunFailed(
                f"every process must make this call, and not all did: {first_line(error)}"
            ) from error
        atexit.register(distributed.destroy_process_group)
        _group = distributed.new_group(timeout=_PATIENCE)
    return _group is not None


@contextmanager
def _together() -> Iterator[None]:
    global _size, _is_helping
    from torch import distributed

    _size, _is_helping = distributed.get_world_size(), distributed.get_rank() > 0
    try:
        yield
    finally:
        _size = 1


def _lead(job: Callable[[], Result]) -> Result:
    try:
        result = job()
    # After any other error the rest may be busy, and the launcher ends them.
    except (InputError, RunFailed):
        with suppress(RunFailed):
            _send([None] * _size)
        raise
    _send([None] * _size)
    return result


def _serve() -> None:
    members: dict[int, tuple[ExitStack, Any]] = {}

    def obey(order: _Order) -> Any:
        assert order.make is not None
        assert order.action is not None
        if order.replicas not in members:
            own = everything.enter_context(ExitStack())
            members[order.replicas] = own, own.enter_context(order.make())
        return order.action(members[order.replicas][1], order.share)

    with ExitStack() as everything:
        while order := _send(None):
            if order.action is not None:
                _report(partial(obey, order))
            elif order.replicas in members:
                members.pop(order.replicas)[0].close()


def _send(orders: list[_Order | None] | None) -> _Order | None:
    """The first process gives one for each, and each gets its own."""
    from torch import distributed

    received: list[Any] = [None]
    with _connected():
        distributed.scatter_object_list(received, orders, src=0, group=_group)
    order: _Order | None = received[0]
    return order


def _report(work: Callable[[], Any]) -> list[Any]:
    """The first process gets each one's result, or the error that it has for the user."""
    from torch import distributed

    try:
        result = work()
    except (InputError, RunFailed) as error:
        result = error
    results = None if _is_helping else [None] * _size
    with _connected():
        distributed.gather_object(result, results, dst=0, group=_group)
    return results or []


@contextmanager
def _connected() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise RunFailed(f"another process of this run has stopped ({first_line(error)})") from error
