"""A function as a worker, and the `Run` that it is given."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NoReturn, Unpack

from muster.client import messages
from muster.client.delegations import Delegation, Delegations
from muster.client.errors import Failure
from muster.client.inputs import Amounts
from muster.client.messages import Message
from muster.client.parents import Parent
from muster.client.tasks import Task, Tasks
from muster.client.working.performing import Performer
from muster.client.working.runs import HeldRun, Settlement
from muster.model.errors import SetupError

Function = Callable[["Run"], Awaitable[Any]]


class _Suspension:
    """Branches of a function may each ask for it, before the function has been cancelled."""

    def __init__(self) -> None:
        self.asked: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._awaited: dict[str | None, None] = {}

    async def until(self, child_id: str | None, result: Any = None) -> NoReturn:
        """With no child, any message ends it."""
        self._awaited[child_id] = None
        if not self.asked.done():
            self.asked.set_result(result)
        while True:  # Until it is cancelled.
            await asyncio.Event().wait()

    @property
    def settlement(self) -> Settlement:
        children = () if None in self._awaited else tuple(filter(None, self._awaited))
        return Settlement("COMPLETED", self.asked.result(), "WAITING", wait_for=children)


class Run:
    """One turn of work on a task or a delegation."""

    def __init__(self, held: HeldRun, newest_input: Message, parent: Parent, suspension: _Suspension) -> None:
        self._held = held
        self._suspension = suspension
        self.id = held.id
        self.worker_id = held.worker_id
        self.delegation_id = held.delegation_id
        self.attempt = held.attempt
        self.lease = held.lease
        self.token = held.token
        """Acts for this run alone, so it may be given to a tool or a model."""
        self.body: Any = newest_input.body
        """What there is to do: the task's body, or the newest message that is not a child's."""
        self.messages = [Message.decode(each) for each in held.messages]
        """Those that began this run."""
        self.tasks = Tasks(held.own, parent)
        """What is submitted here is a child of this run."""
        self.delegations = Delegations(held.own, parent)
        self.task: Task | None = self.tasks.decode(held.task) if held.task else None

    async def report(self, update: Any = None, **usage: Unpack[Amounts]) -> None:
        """Records a note of progress, and what this run has spent so far."""
        await self._held.carry_on(update, usage)

    async def wait_for(self, child: Task | Delegation) -> Any:
        """Returns the child's result, or raises `NotCompleted`. While the child is open, it suspends."""
        if not isinstance(child, Task | Delegation):
            raise TypeError(
                f"`wait_for` takes what `await run.tasks.submit` gives, not {type(child).__name__}."
            )
        if child.parent_id != self.delegation_id:
            raise SetupError(f"{child.id} is no child of this run. Submit it with `run.tasks.submit`.")
        if not child.has_result:
            await self._suspension.until(child.id)
        return await child.result()

    async def suspend(self, result: Any = None) -> NoReturn:
        """Ends this run, and frees its slot. The next message calls the function again, from the top."""
        await self._suspension.until(None, result)


def performer(function: Function) -> Performer:
    if not inspect.iscoroutinefunction(function):
        raise TypeError(
            "A worker's function must be an `async def`. Call blocking code with `asyncio.to_thread`."
        )
    return partial(_perform, function)


async def _perform(function: Function, held: HeldRun) -> Settlement:
    newest_input = await _newest_input(held)
    parent = Parent(held.id, newest_input.id)
    suspension = _Suspension()
    calling = asyncio.ensure_future(function(Run(held, newest_input, parent, suspension)))
    # A cancellation, unlike an exception of our own, passes through `except Exception` and task groups.
    suspension.asked.add_done_callback(lambda _: calling.cancel())
    try:
        result = await calling
    except Failure as failure:
        return Settlement("FAILED", failure.result, retryable=failure.retryable)
    except asyncio.CancelledError:
        if not suspension.asked.done():
            raise
        return suspension.settlement
    if inspect.iscoroutine(result):
        result.close()
        raise TypeError("The function returned a coroutine. Is an `await` missing?")
    return await held.completion_with_children(result) if parent.started else Settlement.completion(result)


async def _newest_input(held: HeldRun) -> Message:
    """A run that only a child's report began works on an earlier message."""
    page = [Message.decode(each) for each in held.messages]
    newest = page[-1].sequence
    while True:
        if found := [each for each in page if each.kind == "INPUT" and each.sequence <= newest]:
            return found[-1]
        after = max(0, page[0].sequence - 1 - messages.PAGE_SIZE)
        page = await messages.page_after(held.own, held.delegation_id, after)
