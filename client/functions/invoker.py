"""Calls the program's function, on its loop or in a thread, and catches whatever it raises."""

import asyncio
import contextvars
import inspect
import os
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, get_type_hints

from muster.client import background, values
from muster.client.errors import Failure, UnfitValue
from muster.client.functions import branches
from muster.client.functions.calls import Call
from muster.client.functions.runs import Run
from muster.client.sync.runs import SyncRun

Function = (
    Callable[[Run], Awaitable[Any]]
    | Callable[[Run, Any], Awaitable[Any]]
    | Callable[[SyncRun], Any]
    | Callable[[SyncRun, Any], Any]
)

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Signature:
    """Raises `TypeError` for a function that no run could call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        signature, code = inspect.signature(function), _underlying(function)
        if inspect.isgeneratorfunction(code) or inspect.isasyncgenfunction(code):
            raise TypeError("A worker's function returns its result. For what it yields, use `run.report`.")
        self.is_async = inspect.iscoroutinefunction(code)
        positional = [each for each in signature.parameters.values() if each.kind in _POSITIONAL]
        body = next((each for each in positional[1:2] if each.default is each.empty), None)
        self._takes_body = body is not None
        self._body_type = body and _type_of(body, code)
        try:
            signature.bind(*[None] * (1 + self._takes_body))
        except TypeError as error:
            raise TypeError(f"A worker's function takes a run, and may take the body: {error}.") from None

    def body_arguments(self, body: Any) -> list[Any]:
        """Raises `UnfitValue`."""
        return [values.decode(body, self._body_type, "body")] if self._takes_body else []


def _underlying(function: Callable[..., Any]) -> Callable[..., Any]:
    while isinstance(function, partial):
        function = function.func
    if inspect.isroutine(function) or inspect.iscoroutinefunction(function):
        return function
    return type(function).__call__


def _type_of(body: inspect.Parameter, function: Callable[..., Any]) -> Any:
    if body.annotation is body.empty:
        return None
    # Only this annotation is resolved: the others may name what is imported for type checkers alone.
    holder, names = SimpleNamespace(__annotations__={"body": body.annotation}), inspect.unwrap(function)
    try:
        kind = get_type_hints(holder, getattr(names, "__globals__", {}), include_extras=True)["body"]
    except NameError as error:
        raise TypeError(
            f"The type of `{body.name}` must be known to its module at run time: {error}."
        ) from None
    values.adapter(kind)  # A type that cannot be validated fails here, and not in each run.
    return kind


@dataclass
class CallResult:
    result: Any = None
    """The encoded return value, or the result of a `Failure`."""
    error: BaseException | None = None


@dataclass(frozen=True)
class Invocation:
    outcome: Future[CallResult]
    cancel: Callable[[], None]

    @property
    def has_result(self) -> bool:
        return self.outcome.done() and isinstance(self.outcome.result().error, Failure | None)


class Invoker:
    """The function runs with the event loop and the context variables under which this is made."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._signature = Signature(function)
        self._context = contextvars.copy_context()
        self._loop = asyncio.get_running_loop()
        self._to_function, self._to_worker = (
            background.CallbackQueue(self._loop),
            background.CallbackQueue(background.loop()),
        )
        if self._signature.is_async:
            branches.follow(self._loop)

    def start(self, call: Call) -> Invocation:
        context, outcome, ended = self._context.copy(), CallResult(), Future[CallResult]()
        end_busy = call.held.busy.begin()

        def end() -> None:
            end_busy()
            ended.set_result(outcome)

        if self._signature.is_async:
            context.run(branches.current.set, None)
            outcome.error = asyncio.CancelledError()  # Kept if the job is cancelled before it begins.
            job = context.run(background.Job, self._loop, self._await(call, outcome), self._to_function)
            job.outcome.add_done_callback(lambda _: self._to_worker.send(end))
            return Invocation(ended, job.cancel)
        # A daemon, so that a function which never returns cannot keep the process alive. The thread is never
        # interrupted, which could leave a lock held: the function is cancelled where it next calls its run.
        arguments = (self._call, call, outcome, end)
        try:
            threading.Thread(target=context.run, args=arguments, name=call.held.id, daemon=True).start()
        except RuntimeError as error:  # The process may have no more threads.
            outcome.error = error
            end()
        return Invocation(ended, call.blocker.cancel)

    async def let_tasks_run(self) -> None:
        """Returns once the function's loop has run what was ready."""
        if self._signature.is_async:
            await asyncio.shield(asyncio.wrap_future(background.Job(self._loop, asyncio.sleep(0)).outcome))

    async def _await(self, call: Call, outcome: CallResult) -> None:
        with _contained(call, outcome):
            body = self._signature.body_arguments(call.message.body)
            outcome.result = await self._function(Run(call), *body)

    def _call(self, call: Call, outcome: CallResult, end: Callable[[], None]) -> None:
        with _contained(call, outcome):
            body = self._signature.body_arguments(call.message.body)
            outcome.result = self._function(SyncRun(call), *body)
        end()


@contextmanager
def _contained(call: Call, outcome: CallResult) -> Iterator[None]:
    """The result is encoded here too, since a model's serializers are the program's code."""
    process, outcome.error = os.getpid(), None
    branches.current.set(branches.Branch(call.held.busy))
    call.held.span.make_current()
    try:
        yield
    except BaseException as error:
        outcome.error = _sole(error)
    if os.getpid() != process:
        _end_forked_child(outcome.error)
    try:
        outcome.result = _encoded(
            outcome.error.result if isinstance(outcome.error, Failure) else outcome.result
        )
    except BaseException as error:
        outcome.result, outcome.error = None, error


def _encoded(result: object) -> Any:
    if inspect.iscoroutine(result):
        result.close()
        raise UnfitValue("The function returned a coroutine. Is an `await` missing, or an `async`?")
    return values.encode(result, "result")


def _sole(error: BaseException) -> BaseException:
    """A `Failure` that is raised within a task group keeps its meaning."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error


def _end_forked_child(error: BaseException | None) -> None:
    """A forked child that leaves the function would otherwise go on as a copy of the worker."""
    code = error.code if isinstance(error, SystemExit) else error
    if isinstance(code, BaseException):
        traceback.print_exception(code)
    sys.stdout.flush()
    os._exit(code if isinstance(code, int) else int(code is not None))
