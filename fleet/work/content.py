"""Reads bodies, results, updates and steps, for a caller who may see them."""

from collections.abc import Awaitable, Callable
from typing import Any

import orjson
import sqlalchemy as sa

from muster.fleet.fleet import Fleet
from muster.fleet.work.read import WorkReader
from muster.model import permissions
from muster.model.callers import Caller
from muster.model.content import Content
from muster.model.work.records import Message, Run, Work
from muster.model.work.saved_steps import Step
from muster.model.work.states import WorkState
from muster.store.queries.work import MESSAGES, RUNS, UPDATES, WORK, step_sizes, steps_in_order
from muster.store.queries.workers import WORKERS


async def _has_room(_size: int) -> None:
    pass


class ContentReader(WorkReader):
    """Content that the caller may not see is None, or an empty list."""

    def __init__(self, fleet: Fleet, caller: Caller) -> None:
        super().__init__(fleet, caller)
        self.make_room: Callable[[int], Awaitable[None]] = _has_room
        """Call this before reading so many bytes for the answer. It raises if they would not fit."""

    async def sees_content_of(self, work: Work) -> bool:
        if permissions.oversees(self.caller, work):
            return True
        parent = await self.work(work.parent_id) if work.parent_id else None
        worker = await self._get(WORKERS, work.worker_id) if work.worker_id else None
        of_parent = await self._get(WORKERS, parent.worker_id) if parent and parent.worker_id else None
        return permissions.may_see_content(self.caller, work, worker, of_parent)

    def task_body(self, task: Work) -> object:
        """Returns an awaitable only if something must be read."""
        if task.body and task.body.text and permissions.oversees(self.caller, task):
            return orjson.Fragment(task.body.text)
        return task.body and self._task_body(task)

    async def _task_body(self, task: Work) -> object:
        is_shown = await self.sees_content_of(task) or await self._sees_question(task)
        return await self._json(task.body if is_shown else None, WORK.c.body, task.id)

    async def _sees_question(self, task: Work) -> bool:
        worker_id = self.caller.worker_id
        worker = await self._get(WORKERS, worker_id) if worker_id and task.choices else None
        return worker is not None and permissions.may_see_question(self.caller, task, worker)

    async def task_result(self, task: Work) -> object:
        shows_failure = task.state is WorkState.FAILED and permissions.may_see_failure(self.caller)
        has_result = task.state is WorkState.COMPLETED or shows_failure
        run = await self.run(task.run_id) if task.run_id and has_result else None
        return run and await self.result(run)

    async def body(self, message: Message) -> object:
        is_shown = message.body and await self._sees_content(message.work_id, message.run_id)
        source = (WORK.c.body, message.work_id) if message.sequence == 1 else (MESSAGES.c.body, message.id)
        return await self._json(message.body if is_shown else None, *source)

    async def result(self, run: Run) -> object:
        is_shown = run.result and await self._sees_content(run.work_id, run.id)
        return await self._json(run.result if is_shown else None, RUNS.c.result, run.id)

    async def update(self, work_id: str | None, run_id: str | None, update_id: str) -> object:
        """With no `work_id`, the work is that of the run."""
        update = await self._get(UPDATES, update_id)
        if work_id is None and run_id and (run := await self.run(run_id)):
            work_id = run.work_id
        if update is None or work_id is None or not await self._sees_content(work_id, run_id):
            return None
        return await self._json(update.body, UPDATES.c.body, update_id)

    async def steps(self, run: Run, prefix: str) -> list[Step]:
        self.fleet.limits.check_text("prefix", prefix)
        size = await self.fleet.store.related(self.tenant, step_sizes, run.work_id)
        # Later runs add to the steps, so having held this run is enough only while it is open.
        if not size or not await self._sees_content(run.work_id, run.id if run.is_open else None):
            return []
        await self.make_room(size)
        return await steps_in_order(self.fleet.store.reader(self.tenant), run.work_id, prefix)

    async def _sees_content(self, work_id: str, run_id: str | None) -> bool:
        """`run_id` is the run that took or produced the content."""
        work = await self.work(work_id)
        if work and await self.sees_content_of(work):
            return True
        run = await self.run(run_id) if run_id else None
        claim = await self.claim(run.claim_id) if run and self.caller.is_confined else None
        return run is not None and permissions.may_see_content_of(self.caller, run, claim)

    async def _json(self, content: Content | None, column: sa.Column[Any], key: str) -> object:
        text = content and content.text
        if content and text is None:
            await self.make_room(content.size)
            text = await self.fleet.store.long_text(self.tenant, column, key)  # None if pruned since.
        return orjson.Fragment(text) if text else None
