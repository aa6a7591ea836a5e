"""Claims, delegations, their messages and their runs, as they are read."""

import asyncio
from collections.abc import Awaitable
from datetime import datetime
from typing import Annotated

import orjson

from muster.model import budgets, claims, paging, waits
from muster.model.changes import Topic
from muster.model.cursors import Cursor
from muster.model.work import delegations, saved_steps, states
from muster.model.work import records as model
from muster.schema.common import Change, Connection, First, Node
from muster.schema.declarations import PERSONAL, SCAN, about, argument, resolved, shows
from muster.schema.lazy import LazyDelegation, LazyRun, LazyTask
from muster.schema.pools.types import Lease, Pool
from muster.schema.relations import Info
from muster.schema.scalars import JSON, BigInt
from muster.schema.waits import Wait
from muster.schema.workers.subjects import DefinitionPin
from muster.schema.workers.types import Worker

AUDIENCE = "Null but for the starter, whoever may run as the worker or as its parent's, and MODERATE."
OF_AUDIENCE = ["id", "submitter", "parent_id", "worker_id"]
"""The attributes of work that decide who sees its content."""
CAUSE = (
    "Why it ended, was told to stop, or had its run asked to abort: HANDED_BACK for a drain, and CANCELLED "
    "for a withdrawn message too. Null for any other change, or where an old record cannot tell."
)
AfterSequence = Annotated[int, argument("Only messages with a higher sequence.")]


@shows(claims.Claim, "One of a worker's slots, held for a time.")
class Claim(Node):
    state: claims.ClaimState = about("Whether it is held, or how it ended.")
    holder: str = about("The principal that won it.")
    definition: DefinitionPin | None = about("The pin that it was won under. Null where there was none.")
    capability_hash: str = about("The worker's capability hash when it was won.")
    settlement_account_ref: str | None = about("The worker's account when it was won. Null: none.")
    acquired_at: datetime = about("When it was won.")
    expires_at: datetime = about("When it may be expired unless renewed.")
    ended_at: datetime | None = about("When it ended. Null while ACTIVE.")

    @resolved(Worker, "The worker, as it is now.")
    @staticmethod
    def worker(root: claims.Claim, info: Info) -> Awaitable[object]:
        return info.context.worker(root.worker_id)

    @resolved(Lease | None, "The lease that was taken with it. Null where no pool was named.")
    @staticmethod
    def lease(root: claims.Claim, info: Info) -> Awaitable[object] | None:
        return info.context.lease(root.lease_id) if root.lease_id else None

    @resolved(LazyRun | None, "The run that holds or held it. Null where it came from `claimWorker`.")
    @staticmethod
    def run(root: claims.Claim, info: Info) -> Awaitable[object] | None:
        return info.context.run(root.run_id) if root.run_id else None


@shows(budgets.Grant, "What a delegation may do. Muster enforces the depth; the worker honours the tools.")
class Grant:
    tools: list[str] = about("The tools that it may use.")
    max_depth: int = about("The greatest depth at which it may start a child.")


@shows(budgets.Amounts, "The most that a delegation and its SUBTREE children may spend together.")
class Budget:
    tokens: BigInt | None = about("Model tokens. Null: no ceiling.")
    tool_calls: BigInt | None = about("Tool calls. Null: no ceiling.")
    cost_micros: BigInt | None = about("Millionths of a unit of money. Null: no ceiling.")


@shows(budgets.Usage, "What has been spent, as the worker reported it.")
class Usage:
    tokens: BigInt = about("Model tokens.")
    tool_calls: BigInt = about("Tool calls.")
    cost_micros: BigInt = about("Millionths of a unit of money.")


@shows(model.Message, "One input to a delegation, and the receipt for it.")
class Message(Node):
    sequence: int = about("Its place in the inbox, from 1.")
    kind: states.MessageKind = about("Who it is from.")
    state: states.MessageState = about("How far it has come.")

    @resolved(JSON | None, f"What was sent, or a child's update or result. {AUDIENCE}", metadata=PERSONAL)
    @staticmethod
    def body(root: model.Message, info: Info) -> Awaitable[object]:
        return info.context.body(root)

    @resolved(LazyRun | None, "The run that took it. Null while it is queued.")
    @staticmethod
    def run(root: model.Message, info: Info) -> Awaitable[object] | None:
        return info.context.run(root.run_id) if root.run_id else None

    @resolved(LazyRun | None, "The child's run that it reports on. Null for an INPUT, or where none ran.")
    @staticmethod
    def source_run(root: model.Message, info: Info) -> Awaitable[object] | None:
        return info.context.run(root.source_run_id) if root.source_run_id else None

    @resolved(
        LazyDelegation | None, "The child that it reports on. Null for an INPUT, or a task that never ran."
    )
    @staticmethod
    def source_delegation(root: model.Message, info: Info) -> Awaitable[object] | None:
        return info.context.as_delegation(root.source_id) if root.source_id else None

    @resolved(LazyTask | None, "The child task that it reports on. Null for any other.")
    @staticmethod
    def source_task(root: model.Message, info: Info) -> Awaitable[object] | None:
        return info.context.task(root.source_id) if root.source_id else None


@shows(saved_steps.Step, "A named value that a run kept for the later runs of the same work.")
class Step:
    name: str = about("Its name, which is unique within the work.")

    @resolved(JSON | None, "The first value that was saved under that name. Null if that was null.")
    @staticmethod
    def value(root: saved_steps.Step) -> object:
        return orjson.Fragment(root.value)


@shows(model.Run, "One attempt by the worker at a delegation's messages.")
class Run(Node):
    attempt: int = about("1, or more if its messages were delivered before.")
    usage: Usage = about("What it has spent.")
    abort_requested: bool = about("Whether the worker should stop, and settle it as ABORTED.")
    budget_exhausted: bool = about("Whether the delegation passed its budget during it.")
    is_new_workspace: bool | None = about(
        "Whether it is its workspace's first run on this machine. Null: its work names no workspace."
    )
    outcome: states.RunOutcome | None = about("How it ended. Null while it is open.")
    disposition: states.Disposition | None = about(
        "The worker's word on the work as a whole. Null: none given."
    )
    ended_at: datetime | None = about("When it ended. Null while it is open.")
    end_reason: states.EndReason | None = about(
        "Why. Null while it is open, or where an old record cannot tell."
    )

    @resolved(datetime, "When it began.")
    @staticmethod
    def started_at(root: model.Run) -> datetime:
        return root.began_at

    @resolved(LazyDelegation, "Its delegation.")
    @staticmethod
    def delegation(root: model.Run, info: Info) -> Awaitable[object]:
        return info.context.as_delegation(root.work_id)

    @resolved(Claim, "The claim that it holds or held, and through that its machine.")
    @staticmethod
    def claim(root: model.Run, info: Info) -> Awaitable[object]:
        return info.context.claim(root.claim_id)

    @resolved(Worker, "The worker that it runs or ran on, as that is now.")
    @staticmethod
    def worker(root: model.Run, info: Info) -> Awaitable[object]:
        return info.context.worker_of_run(root)

    @resolved(LazyTask | None, "Its task. Null where its delegation was started by itself.")
    @staticmethod
    def task(root: model.Run, info: Info) -> Awaitable[object]:
        return info.context.task(root.work_id)

    @resolved(
        list[Step],
        "All that its work's runs have saved, oldest first. Empty for those who may not see the work's body.",
        metadata=PERSONAL,
    )
    @staticmethod
    def steps(
        root: model.Run,
        info: Info,
        prefix: Annotated[str, argument("Only those whose names begin with this.")] = "",
    ) -> Awaitable[object]:
        return info.context.steps(root, prefix)

    @resolved(list[Message], "Every message that it was given, in order.")
    @staticmethod
    def messages(root: model.Run, info: Info) -> Awaitable[object]:
        return info.context.messages_of_run(root)

    @resolved(JSON | None, f"What it was settled with. {AUDIENCE}", metadata=PERSONAL)
    @staticmethod
    def result(root: model.Run, info: Info) -> Awaitable[object] | None:
        return None if root.result is None else info.context.result(root)


@shows(waits.ChildWait, "The children that suspended work waits for, as its last run's `waitFor` named them.")
class ChildWait:
    count: int = about("How many must still answer. With `any` it is 1, however many are listed.")
    tasks: list[LazyTask] = about("The tasks that have yet to answer, oldest first.")

    @resolved(list[LazyDelegation], "The delegations that have yet to answer, oldest first.")
    @staticmethod
    async def delegations(root: waits.ChildWait, info: Info) -> object:
        found = await asyncio.gather(*map(info.context.as_delegation, root.delegation_ids))
        return [each for each in found if each]


@shows(
    delegations.Delegation,
    "A durable conversation with one worker: an ordered inbox, and at most one open run.",
)
class Delegation(Node):
    # A delegation is a view of work, so `reads` here names attributes of `Work`.
    depth: int = about("0 for a root, and one more than its parent's for a child.")
    lifecycle: states.DelegationLifecycle = about("Whether finishing its work ends it.")
    state: states.DelegationState = about("Where it stood at `watermark`.")
    definition: DefinitionPin | None = about(
        "The worker's pin when it started. Null where there was none. If a newer version takes a run, that "
        "run's `claim.definition` names it."
    )
    grant: Grant = about("What it may do.")
    budget: Budget = about("What it may spend.")
    usage: Usage = about("The sum over its own runs.")
    workspace: str | None = about("Its runs go to the one machine of its pool with this name. Null: to any.")
    trace_context: str | None = about("The W3C `traceparent` of its task, or else its parent's. Null: none.")
    accepted_message: Message | None = about("Its newest message. Null only once that has been pruned.")
    applied_message: Message | None = about("The newest message that a run has taken. Null: none yet.")
    pending_message: Message | None = about("The oldest message that is still queued. Null: none.")
    run: Run | None = about("Its newest run. Null: none yet.")
    watermark: Cursor = about("The position at which `state`, those three messages and `run` were all true.")
    expires_at: datetime = about(
        "When it will be stopped, if it is idle until then. For a task's, the deadline."
    )
    starter: str = about("The principal that started it, or submitted its task.")
    end_reason: states.EndReason | None = about(
        "Why it ended. Null while open, or where an old record cannot tell."
    )
    committed: Usage = about("What counts against its budget: its own usage, and what its children hold.")
    created_at: datetime = about("When it was started.")

    @resolved(
        bool,
        "False where its bodies, updates and results are hidden from this caller.",
        metadata=PERSONAL,
        reads=OF_AUDIENCE,
    )
    @staticmethod
    def content_visible(root: delegations.Delegation, info: Info) -> Awaitable[bool]:
        return info.context.sees_content_of(root.work)

    @resolved(
        LazyTask | None, "The task that it carries. Null where it was started by itself.", reads=["is_task"]
    )
    @staticmethod
    def task(root: delegations.Delegation) -> model.Work | None:
        return root.work if root.work.is_task else None

    @resolved(Pool | None, "Where each run leases a machine. Null: none.", reads=["pool_name"])
    @staticmethod
    def pool(root: delegations.Delegation, info: Info) -> Awaitable[object] | None:
        return info.context.pool(root.work.pool_name) if root.work.pool_name else None

    @resolved(Wait | None, "Why it is not running. Null unless STARTING.")
    @staticmethod
    def waiting_on(root: delegations.Delegation, info: Info) -> Awaitable[object] | None:
        return info.context.waiting_on(root.work)

    @resolved(
        ChildWait | None, "The children that it waits for. Null unless IDLE by `waitFor`.", metadata=SCAN
    )
    @staticmethod
    def waiting_for(root: delegations.Delegation, info: Info, first: First = 50) -> Awaitable[object]:
        return info.context.waiting_for(root.work, first)

    @resolved(
        datetime | None,
        "When the gateway ends a task's run that was asked to abort. Null: no such time is set.",
        reads=["abort_by"],
    )
    @staticmethod
    def abort_by(root: delegations.Delegation) -> datetime | None:
        return root.work.abort_by

    @resolved(Worker, "Its worker. For a task, the one that has it or had it last.", reads=["worker_id"])
    @staticmethod
    def worker(root: delegations.Delegation, info: Info) -> Awaitable[object]:
        return info.context.worker(str(root.work.worker_id))

    @resolved(
        LazyDelegation | None, "The delegation whose run started it. Null for a root.", reads=["parent_id"]
    )
    @staticmethod
    def parent(root: delegations.Delegation, info: Info) -> Awaitable[object] | None:
        return info.context.as_delegation(root.work.parent_id) if root.work.parent_id else None

    @resolved(list[Message], "Its inbox, in order.", reads=["first_message", "sequence"])
    @staticmethod
    def messages(
        root: delegations.Delegation,
        info: Info,
        after_sequence: AfterSequence = 0,
        first: First = 50,
        inputs_only: Annotated[
            bool, argument("Whether to leave out the reports of children. `first` then counts inputs alone.")
        ] = False,
    ) -> Awaitable[object]:
        return info.context.messages(root.work, after_sequence, first, inputs_only=inputs_only)

    @resolved(
        list[Change], "Its changes, oldest first. Those of a task's are in the task's history.", reads=["id"]
    )
    @staticmethod
    def history(
        root: delegations.Delegation,
        info: Info,
        after: Annotated[Cursor | None, argument("Only changes that follow this one in the list.")] = None,
        first: First = 50,
        descending: Annotated[bool, argument("The newest first.")] = False,
    ) -> Awaitable[object]:
        return info.context.history(Topic.DELEGATION, root.id, after, first, descending=descending)


@shows(paging.Edge, "A delegation and its place in a list.")
class DelegationEdge:
    cursor: str = about("Give this as `after` to list the delegations that follow.")
    node: Delegation = about("The delegation.")


@shows(paging.Page, "A page of delegations, in order of id, which is that of their age.")
class DelegationConnection(Connection):
    edges: list[DelegationEdge] = about("The delegations, each with its cursor.")
    nodes: list[Delegation] = about("The delegations.")
