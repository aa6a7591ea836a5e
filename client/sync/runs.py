"""The `SyncRun` that a plain function is given."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, Self, TypeVar, overload

from muster.client import background
from muster.client.functions.calls import Call
from muster.client.functions.inbox import Inbox
from muster.client.functions.runs import Child, Run, RunRecord
from muster.client.sync.resources import SyncDelegations, SyncLease, SyncTask, SyncTasks
from muster.client.sync.wrappers import Wrapper, blocking, same
from muster.client.worker.runs import Message

T = TypeVar("T")


class SyncInbox(Wrapper[Inbox]):
    """The messages that came after `run.body`. Iterating waits for each, and keeps the run's slot."""

    pending = blocking(Inbox.pending, same)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Message:
        try:
            return self._block(self._wrapped.__anext__())
        except StopAsyncIteration:
            raise StopIteration from None


class SyncRun(RunRecord):
    """A `Run` whose calls block. Once the run is to stop, each of them raises `asyncio.CancelledError`."""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._wrapped, self._block = run, block = Run(call), call.blocker
        self.task = SyncTask.of(run.task, block) if run.task else None
        self.lease = SyncLease.of(run.lease, block) if run.lease else None
        self.inbox = SyncInbox(run.inbox, block)
        self.tasks = SyncTasks(run.tasks, block)
        self.delegations = SyncDelegations(run.delegations, block)

    report = blocking(Run.report, same)
    spend = blocking(Run.spend, same)
    map = blocking(Run.map, same)

    @overload
    def step(self, name: str, function: Callable[[], object]) -> Any: ...
    @overload
    def step(self, name: str, function: Callable[[], object], *, returns: type[T]) -> T: ...
    def step(self, name: str, function: Callable[[], object], *, returns: Any = None) -> Any:
        with self._call.steps.take(name, function) as step:
            if self._block(step.must_run()):
                with step.traced():
                    step.keep(function(), returns)
            return self._block(step.value(returns))

    @overload
    def wait_for(self, child: Child, /, *, returns: type[T]) -> T: ...
    @overload
    def wait_for(self, children: Iterable[Child], /, *, returns: type[T]) -> list[T]: ...
    @overload
    def wait_for(
        self, *children: Child | Iterable[Child], returns: Any = None, return_exceptions: bool = False
    ) -> Any: ...
    def wait_for(self, *children: Any, returns: Any = None, return_exceptions: bool = False) -> Any:
        return self._block(
            self._wrapped.wait_for(*children, returns=returns, return_exceptions=return_exceptions)
        )

    step.__doc__, wait_for.__doc__ = Run.step.__doc__, Run.wait_for.__doc__

    def suspend(self, result: Any = None) -> NoReturn:
        """Ends this run, and frees its slot. The next message calls the function again, from the top."""
        self._block(self._wrapped.suspend(result))

    def sleep(self, seconds: float = 0) -> None:
        """Like `time.sleep`, but it ends when the run is to stop. Call it now and then in a long loop."""
        self._block(_sleep(seconds))


async def _sleep(seconds: float) -> None:
    if seconds:
        await background.run(asyncio.sleep(seconds))
