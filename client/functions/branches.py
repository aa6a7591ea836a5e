"""Follows a function into the tasks and threads that it starts through its event loop."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from muster.client.concurrency import WaitGroup
from muster.client.worker.settlements import describe


@dataclass(eq=False)
class Branch:
    """One flow of control: the function itself, a task that it started, or a step."""

    busy: WaitGroup
    path: str = ""
    """Names the branch alike in every call, however the tasks interleave. Empty for the function itself."""
    steps: tuple[str, ...] = ()
    """The steps that it is within."""
    _tasks: Counter[str] = field(default_factory=Counter)

    def for_task(self, name: str) -> "Branch":
        # Counted by name, so that the tasks which a library starts only at times shift no others.
        self._tasks[name] += 1
        return Branch(self.busy, _short(f"{self.path}/{name}/{self._tasks[name]}"), self.steps)

    def for_step(self, name: str) -> "Branch":
        return Branch(self.busy, _short(f"step/{name}"), (*self.steps, name))


current: ContextVar[Branch | None] = ContextVar("muster.branch", default=None)


def _short(path: str) -> str:
    return hashlib.blake2b(path.encode(), digest_size=8).hexdigest()


def follow(loop: asyncio.AbstractEventLoop) -> None:
    """Installs the loop's hooks. They affect only code that a worker's function has started."""
    if not isinstance(loop.get_task_factory(), _TaskFactory):
        loop.set_task_factory(_TaskFactory(loop.get_task_factory()))
        loop.run_in_executor = partial(_run_in_executor, loop.run_in_executor)  # type: ignore[method-assign,assignment]


@dataclass(frozen=True)
class _TaskFactory:
    previous: Callable[..., Any] | None

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> Any:
        if not (parent := current.get()):
            return self._create(loop, coroutine, options)
        branch = parent.for_task(getattr(coroutine, "__qualname__", ""))
        task = self._create(loop, _as_branch(branch, coroutine), options)
        # A task that is cancelled before its first step never awaits the coroutine.
        task.add_done_callback(lambda _: coroutine.close())
        return task

    def _create(self, loop: asyncio.AbstractEventLoop, coroutine: Any, options: dict[str, Any]) -> Any:
        if self.previous:
            return self.previous(loop, coroutine, **options)
        return asyncio.Task(coroutine, loop=loop, **options)


async def _as_branch(branch: Branch, coroutine: Coroutine[Any, Any, Any]) -> Any:
    current.set(branch)
    try:
        return await coroutine
    except (SystemExit, KeyboardInterrupt) as error:  # Either would stop the loop, and with it the worker.
        raise RuntimeError(f"A task raised {describe(error)}") from error


def _run_in_executor(
    original: Callable[..., Any], executor: Executor | None, func: Callable[..., Any], *args: Any
) -> Any:
    branch = current.get()
    if branch and isinstance(executor, ThreadPoolExecutor | None):
        func = branch.busy.track()(func)
    return original(executor, func, *args)
