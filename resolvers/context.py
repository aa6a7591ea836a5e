"""What one execution knows: who is asking, and how to follow relations for them."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from functools import partial

import orjson
import strawberry

from muster.fleet.claims import reading as claim_reading
from muster.fleet.delegations import reading as delegation_reading
from muster.fleet.delegations import steps
from muster.fleet.feed.waiters import Parking, unattended
from muster.fleet.fleet import Fleet
from muster.fleet.pools import queue as pool_queue
from muster.fleet.pools import reading as pool_reading
from muster.fleet.tasks import reading as task_reading
from muster.fleet.tasks import waiting
from muster.fleet.workers import reading as worker_reading
from muster.model import permissions
from muster.model.budgets import Usage
from muster.model.callers import Caller, Scope
from muster.model.changes import Change
from muster.model.claims import Claim
from muster.model.content import Content
from muster.model.cursors import Cursor
from muster.model.delegations import Delegation, Message, Run, Summary, Update
from muster.model.eligibility import Eligibility
from muster.model.errors import Error, Refusal
from muster.model.paging import Page
from muster.model.pools import Lease, LeaseState, Machine, NoCapacityReason, Pool
from muster.model.selectors import Selector
from muster.model.spend import Spend
from muster.model.steps import Step
from muster.model.subjects import Definition
from muster.model.tasks import Task, TaskState
from muster.model.tunnels import Tunnel
from muster.model.waits import Wait
from muster.model.workers import Worker, WorkerStats
from muster.schema.loaders import Loaders
from muster.subjects import catalogue


async def _has_room(_size: int) -> None:
    pass


class Context(Loaders):
    """Its loads are batched by the store and never cached, so nothing here can go stale."""

    def __init__(self, fleet: Fleet, caller: Caller) -> None:
        self.fleet = fleet
        self.caller = caller
        self.tenant = caller.tenant
        self.head: Cursor | None = None
        """Read before execution starts, where the document selects `Query.cursor` or `asOf`."""
        self.parking: Parking = unattended
        self.make_room: Callable[[int], Awaitable[None]] = _has_room
        """Comes before reading so many bytes for the answer. It raises if they would not fit."""

    def refused(self, refusal: Refusal) -> Error:
        for observer in self.fleet.refusal_observers:
            observer(refusal.error)
        return refusal.error

    def worker(self, worker_id: str) -> Awaitable[Worker | None]:
        return worker_reading.worker(self.fleet, self.tenant, worker_id)

    def worker_history(
        self, worker_id: str, first: int, before: Cursor | None
    ) -> Awaitable[Sequence[Change]]:
        return worker_reading.history(self.fleet, self.tenant, worker_id, first, before)

    def eligibility_at(self, worker_id: str, time: datetime) -> Awaitable[Eligibility | None]:
        return worker_reading.eligibility_at(self.fleet, self.tenant, worker_id, time)

    def pool(self, name: str) -> Awaitable[Pool | None]:
        return pool_reading.pool(self.fleet, self.tenant, name)

    def machine(self, machine_id: str) -> Awaitable[Machine | None]:
        return pool_reading.machine(self.fleet, self.tenant, machine_id)

    def lease(self, lease_id: str) -> Awaitable[Lease | None]:
        return pool_reading.lease(self.fleet, self.tenant, lease_id)

    def queue_position(self, lease: Lease) -> Awaitable[int | None]:
        return pool_queue.position(self.fleet, self.tenant, lease)

    def claim(self, claim_id: str) -> Awaitable[Claim | None]:
        return claim_reading.claim(self.fleet, self.tenant, claim_id)

    def open_claims(self, worker_id: str, first: int, after: str | None) -> Awaitable[Sequence[Claim]]:
        return claim_reading.open_claims(self.fleet, self.tenant, worker_id, first, after)

    def open_runs(self, worker_id: str, first: int) -> Awaitable[Sequence[Run]]:
        return delegation_reading.open_runs(self.fleet, self.tenant, worker_id, first)

    def delegation(self, delegation_id: str) -> Awaitable[Summary | None]:
        return delegation_reading.delegation(self.fleet, self.tenant, delegation_id)

    def delegation_history(
        self, delegation_id: str, after: Cursor | None, first: int, *, descending: bool
    ) -> Awaitable[Sequence[Change]]:
        return delegation_reading.history(
            self.fleet, self.tenant, delegation_id, after, first, descending=descending
        )

    def message(self, message_id: str) -> Awaitable[Message | None]:
        return delegation_reading.message(self.fleet, self.tenant, message_id)

    def messages(self, delegation_id: str, after_sequence: int, first: int) -> Awaitable[Sequence[Message]]:
        return delegation_reading.messages(self.fleet, self.tenant, delegation_id, after_sequence, first)

    def messages_of_run(self, run: Run) -> Awaitable[Sequence[Message]]:
        return delegation_reading.messages_of_run(self.fleet, self.tenant, run)

    def run(self, run_id: str) -> Awaitable[Run | None]:
        return delegation_reading.run(self.fleet, self.tenant, run_id)

    def task(self, task_id: str) -> Awaitable[Task | None]:
        return task_reading.task(self.fleet, self.tenant, task_id)

    def task_history(self, task_id: str, after: Cursor | None, first: int) -> Awaitable[Sequence[Change]]:
        return task_reading.history(self.fleet, self.tenant, task_id, after, first)

    def runs_of_task(self, task: Task, first: int, after: str | None) -> Awaitable[Sequence[Run]]:
        return task_reading.runs(self.fleet, self.tenant, task, first, after)

    def children_of_task(self, task: Task, first: int, after: str | None) -> Awaitable[Page[Task]]:
        return task_reading.children(self.fleet, self.tenant, task, first, after, self.head)

    def usage_of_task(self, task: Task) -> Awaitable[Usage]:
        return task_reading.usage(self.fleet, self.tenant, task)

    def task_of_delegation(self, delegation_id: str) -> Awaitable[Task | None]:
        return task_reading.task_of_delegation(self.fleet, self.tenant, delegation_id)

    def wait_of_task(self, task: Task) -> Awaitable[Wait | None]:
        return waiting.of_task(self.fleet, self.tenant, task)

    def wait_of_delegation(self, delegation: Delegation) -> Awaitable[Wait | None]:
        return waiting.of_delegation(self.fleet, self.tenant, delegation)

    def workers_matching(self, selector: Selector) -> Awaitable[WorkerStats]:
        return worker_reading.stats_of_selector(self.fleet, self.tenant, selector)

    def source_delegation(self, message: Message) -> Awaitable[Summary | None]:
        return delegation_reading.source_of(self.fleet, self.tenant, message)

    def delegation_of_lease(self, lease: Lease) -> Awaitable[Summary | None]:
        return task_reading.delegation_of_lease(self.fleet, self.tenant, lease)

    def task_of_lease(self, lease: Lease) -> Awaitable[Task | None]:
        return task_reading.task_of_lease(self.fleet, self.tenant, lease)

    async def claimed_at(self, claim_id: str) -> datetime | None:
        claim = await self.claim(claim_id)
        return claim.acquired_at if claim else None

    async def worker_of_run(self, run: Run) -> Worker | None:
        claim = await self.claim(run.claim_id)
        return await self.worker(claim.worker_id) if claim else None

    def steps(self, run: Run) -> Awaitable[Sequence[Step]]:
        return steps.of_run(self.fleet, self.caller, run, self.make_room)

    def sees_content_of(self, delegation: Delegation) -> Awaitable[bool]:
        work = permissions.Work.of(delegation)
        return delegation_reading.is_in_audience(self.fleet, self.caller, work, delegation.worker_id)

    def sees_content_of_task(self, task: Task) -> Awaitable[bool]:
        return task_reading.may_see_content(self.fleet, self.caller, task)

    async def task_body(self, task: Task) -> object:
        if task.body is None or not await self.sees_content_of_task(task):
            return None
        return await self._whole(task.body, partial(task_reading.long_body, self.fleet, self.tenant, task))

    async def task_result(self, task: Task) -> object:
        has_result = task.state in (TaskState.COMPLETED, TaskState.FAILED)
        run = await self.run(task.run_id) if task.run_id and has_result else None
        return run and await self.result(run)

    def body(self, message: Message) -> Awaitable[object]:
        return self._json(message.delegation_id, message.run_id, message, message.body)

    def result(self, run: Run) -> Awaitable[object]:
        return self._json(run.delegation_id, run.id, run, run.result)

    async def update(self, delegation_id: str, run_id: str | None, update_id: str) -> object:
        update = await delegation_reading.update(self.fleet, self.tenant, update_id)
        return update and await self._json(delegation_id, run_id, update, update.body)

    async def definition_text(self, definition: Definition) -> str:
        if definition.content.text is not None:
            return definition.content.text
        await self.make_room(definition.content.size)
        return await catalogue.long_text(self.fleet.store, self.tenant, definition)

    async def _json(
        self, delegation_id: str, run_id: str | None, holder: Message | Run | Update, content: Content | None
    ) -> object:
        """None where it is not for this caller's eyes."""
        if content is None or not await delegation_reading.may_see_content(
            self.fleet, self.caller, delegation_id, run_id
        ):
            return None
        return await self._whole(
            content, partial(delegation_reading.long_text, self.fleet, self.tenant, holder)
        )

    async def _whole(self, content: Content, read_long: Callable[[], Awaitable[str | None]]) -> object:
        text = content.text
        if text is None:
            await self.make_room(content.size)
            text = await read_long()
        return text and orjson.Fragment(text)

    def machines(self, pool: str) -> Awaitable[Sequence[Machine]]:
        return pool_reading.machines(self.fleet, self.tenant, pool)

    def tunnels(self, machine: Machine) -> Awaitable[Sequence[Tunnel]]:
        return pool_reading.tunnels(self.fleet, self.tenant, machine)

    def leases(
        self,
        pool: str,
        states: tuple[LeaseState, ...] | None,
        machine_id: str | None,
        first: int,
        after: str | None,
    ) -> Awaitable[Page[Lease]]:
        return pool_reading.leases(self.fleet, self.tenant, pool, states, machine_id, first, after, self.head)

    def queue(self, pool: str, first: int, after: str | None) -> Awaitable[Page[Lease]]:
        return pool_queue.page(self.fleet, self.tenant, pool, first, after, self.head)

    def spend(self, pool: str) -> Awaitable[Spend]:
        return pool_reading.spend(self.fleet, self.tenant, pool)

    def refusing(self, pool: str) -> Awaitable[NoCapacityReason | None]:
        return pool_reading.refusing(self.fleet, self.tenant, pool)


Info = strawberry.Info[Context, None]


def allowed(info: Info, *any_of: Scope) -> Context:
    """The context, if its caller has one of these scopes."""
    context = info.context
    context.caller.require(*any_of)
    return context


def allowed_on_lease(info: Info, lease_id: str | None, *any_of: Scope) -> Context:
    """Like `allowed`, but the token of this very lease will also do."""
    return info.context if permissions.is_token_of(info.context.caller, lease_id) else allowed(info, *any_of)


def allowed_on_worker(info: Info, worker_id: str, *any_of: Scope) -> Context:
    """Like `allowed`, but the token of this very worker will also do."""
    return info.context if info.context.caller.worker_id == worker_id else allowed(info, *any_of)


def allowed_or_confined(info: Info, *any_of: Scope) -> Context:
    """Like `allowed`, but any confined token that can reach the field will also do."""
    return info.context if info.context.caller.is_confined else allowed(info, *any_of)
