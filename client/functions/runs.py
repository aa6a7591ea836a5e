"""The `Run` that a worker's function is given."""

import asyncio
import inspect
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeVar, Unpack, overload

from muster.client import background, values
from muster.client.delegations import DelegationRecord
from muster.client.errors import NotCompleted
from muster.client.functions.calls import Call
from muster.client.functions.inbox import Inbox
from muster.client.functions.maps import CONCURRENCY, Map
from muster.client.inputs import Amounts
from muster.client.results import ResultWatcher, unwrap
from muster.client.task_inputs import TaskOptions, task_input
from muster.client.tasks import Task, TaskRecord
from muster.client.worker.runs import Message
from muster.model.errors import SetupError

T = TypeVar("T")

Child = TaskRecord | DelegationRecord


class RunRecord:
    """The attributes that `Run` and `SyncRun` share."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.id = call.held.id
        self.worker_id = call.held.worker_id
        self.delegation_id = call.held.delegation_id
        self.attempt = call.held.attempt
        self.workspace = call.held.workspace
        self.is_new_workspace = call.held.is_new_workspace
        """Whether no earlier run of its workspace was on this machine. None with no workspace."""
        self.body: Any = call.message.body
        """The task's body, or the delegation's INPUT."""

    @property
    def token(self) -> str:
        """Acts for this run alone, so it may be given to a tool or a model."""
        return self._call.held.token

    @property
    def messages(self) -> list[Message]:
        """The messages that began this run."""
        self._call.has_read_messages = True
        return [Message.decode(each) for each in self._call.held.messages]


class Run(RunRecord):
    """One attempt at a task or a delegation. Any thread or event loop may use it."""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self.task: Task | None = call.tasks.decode(call.held.task) if call.held.task else None
        self.lease = call.held.lease
        self.inbox = Inbox(call.reader)
        self.tasks = call.tasks
        """A task that is submitted here is a child of this run."""
        self.delegations = call.delegations

    async def report(self, update: Any = None, **totals: Unpack[Amounts]) -> None:
        """Records a note of progress, and the totals that this call has spent so far, which cannot fall."""
        update = values.encode(update, "update")
        self._call.usage.raise_to(totals)
        await background.run(self._call.held.continue_run(update))

    async def spend(self, **amounts: Unpack[Amounts]) -> None:
        """Adds to what this run has spent."""
        self._call.usage.add(amounts)
        await self.report()

    @overload
    async def step(self, name: str, function: Callable[[], object]) -> Any: ...
    @overload
    async def step(self, name: str, function: Callable[[], object], *, returns: type[T]) -> T: ...
    async def step(self, name: str, function: Callable[[], object], *, returns: Any = None) -> Any:
        """Calls `function` and saves its value, unless an earlier call has. A `Run` awaits an awaitable.

        The value goes through JSON, the first time too, and `returns` gives it back as that type. A step
        that raises, or whose value does not fit that type, saves nothing.
        """
        with self._call.steps.take(name, function) as step:
            if await step.must_run():
                with step.traced():
                    value = function()
                    step.keep(await value if inspect.isawaitable(value) else value, returns)
            return await step.value(returns)

    @overload
    async def wait_for(self, child: Child, /, *, returns: type[T]) -> T: ...
    @overload
    async def wait_for(self, children: Iterable[Child], /, *, returns: type[T]) -> list[T]: ...
    @overload
    async def wait_for(
        self, *children: Child | Iterable[Child], returns: Any = None, return_exceptions: bool = False
    ) -> Any: ...
    async def wait_for(self, *children: Any, returns: Any = None, return_exceptions: bool = False) -> Any:
        """Returns a child's result, or a list of results for several children or a list of them.

        While a child is open, this ends the run with `asyncio.CancelledError`. When all of its waits are
        over, the function is called again from the top, perhaps in another process. That call must submit
        its children with the same arguments. No timer runs meanwhile: to bound the wait, give the child
        `expires_in`.

        A child that did not complete raises `NotCompleted`, or with `return_exceptions` gives that error in
        place of its result. To try it afresh, submit it under a new `key`. If the task fails with that error,
        or with one raised `from` it, `tasks.retry` retries the children that failed or expired too.
        """
        is_list = (
            len(children) == 1 and isinstance(children[0], Iterable) and not isinstance(children[0], str)
        )
        listed = list(children[0] if is_list else children)
        kinds = {child.id: self._watcher_of(child) for child in map(self._own_child, listed)}
        if still_open := {child.id: kinds[child.id] for child in listed if not child.has_result}:
            await self._call.suspension.until(still_open)
        found: dict[str, Any] = {}
        with self._call.suspension.deferred():
            for watcher in set(kinds.values()):
                ids = [each for each, kind in kinds.items() if kind is watcher]
                found.update(zip(ids, await watcher.results(ids), strict=True))
        results = self._unwrap_all([found[child.id] for child in listed], returns, return_exceptions)
        return results if is_list or len(results) != 1 else results[0]

    async def map(
        self,
        items: Iterable[Any],
        *,
        concurrency: int = CONCURRENCY,
        returns: Any = None,
        return_exceptions: bool = False,
        key: str | None = None,
        **options: Unpack[TaskOptions],
    ) -> list[Any]:
        """Submits a child task for each item, suspends until all have ended, and returns their results.

        The children go in waves of `concurrency`, and the function is called again after each wave. Every
        item is tried, whatever becomes of the others. `returns` and `return_exceptions` are as in `wait_for`.
        """
        if isinstance(items, str | bytes | dict):
            raise TypeError(f"`map` takes a list of bodies, not {type(items).__name__}.")
        bodies = values.encode(items if isinstance(items, set | frozenset) else list(items), "items")
        children = Map(self._call, bodies, values.encode(task_input(options), ""), concurrency, key)
        return self._unwrap_all(await children.results(), returns, return_exceptions)

    async def suspend(self, result: Any = None) -> NoReturn:
        """Ends this run, and frees its slot. The next message calls the function again, from the top."""
        await self._call.suspension.until(None, values.encode(result, "result"))
        raise asyncio.CancelledError

    def _own_child(self, child: object) -> Child:
        if not isinstance(child, Child):
            raise TypeError(
                f"`wait_for` takes what `await run.tasks.submit` gives, not {type(child).__name__}."
            )
        if child.parent_id != self.delegation_id:
            raise SetupError(f"{child.id} is no child of this run. Submit it with `run.tasks.submit`.")
        return child

    def _watcher_of(self, child: Child) -> ResultWatcher:
        return self.tasks.watcher if isinstance(child, TaskRecord) else self.delegations.watcher

    def _unwrap_all(self, results: list[Any], returns: Any, return_exceptions: bool) -> list[Any]:
        errors = [each for each in results if isinstance(each, NotCompleted)]
        all_ids = [error.work_id for error in errors]
        for error in errors:
            # A function that is given every error may deal with some, and raise another.
            error.blames[self.delegation_id] = [error.work_id] if return_exceptions else all_ids
        return [
            each
            if return_exceptions and isinstance(each, NotCompleted)
            else unwrap(each, returns, f"results[{index}]" if len(results) > 1 else "result")
            for index, each in enumerate(results)
        ]
