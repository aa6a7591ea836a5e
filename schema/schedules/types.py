"""Schedules, as they are read."""

from collections.abc import Awaitable
from datetime import datetime
from typing import Annotated

import strawberry

from muster.model import changes, paging
from muster.model import schedules as model
from muster.model.cursors import Cursor
from muster.model.work import requests
from muster.schema.common import Change, Connection, First
from muster.schema.declarations import PERSONAL, about, argument, resolved, shows
from muster.schema.dispatch.types import Budget
from muster.schema.labels import Label
from muster.schema.lazy import LazyTask
from muster.schema.relations import Info
from muster.schema.scalars import JSON
from muster.schema.tasks.types import Escalation, Retry, Selector
from muster.schema.waits import ThrottleUse


@shows(requests.Submission, "What each task of a schedule is submitted with, beside `Schedule.body`.")
class TaskTemplate:
    selector: Selector = about("Who may take it.")
    title: str | None = about("A line for people. Null: none.")
    labels: list[Label] = about("Its labels, sorted by key.")
    pool: str | None = about("The name of the pool where each run leases a machine. Null: none.")
    priority: int | None = about("Higher is taken first. Null: 0.")
    expires_in_seconds: int | None = about("When it expires, counted from its submission. Null: ten years.")
    timeout_seconds: int | None = about("The longest that one run may take. Null: no limit.")
    retry: Retry = about("How it is retried.")
    escalations: list[Escalation] = about("The soonest first.")
    budget: Budget = about("Its ceilings.")
    fairness_key: str | None = about("Within one priority, keys take turns. Null: it has none.")
    throttles: list[ThrottleUse] = about("Those that its runs must pass, sorted by name.")
    workspace: str | None = about("The owner's name for the machine that its runs go to. Null: any.")
    choices: list[str] | None = about("The only results that complete it. Null: any.")


@shows(
    model.Schedule,
    "Submits a task, as its owner, at each time of a cron expression. If the clock is put back, it "
    "skips the times that have had their task, which are remembered for a day. It pauses once the "
    "token with which its owner last put it is revoked, and then only its owner can resume or trigger "
    "it. A token that only expires, or a JWT, leaves it running.",
)
class Schedule:
    id: strawberry.ID = about("Its name. `node` does not find it.")
    name: str = about("Unique within the tenant.")
    owner: str = about("The principal that made it, which is the submitter of its tasks.")
    cron: str = about("Minute, hour, day of month, month and day of week.")
    time_zone: str = about("The IANA zone in which `cron` is read.")
    overlap: model.Overlap = about("Whether it submits a task while its last is open.")
    paused: bool = about("Whether its times pass unused. It can still be triggered.")
    pause_reason: str | None = about("Why it paused by itself. Null if it runs, or a caller paused it.")
    next_at: datetime | None = about("The time that it is waiting for. Null while it is paused.")
    last_skip: str | None = about("Why its last time made no task. Null if it made one, or none has come.")
    template: TaskTemplate = about("What its tasks are submitted with.")

    @resolved(
        JSON | None, "The body of its tasks. Null except for its owner and MODERATE.", metadata=PERSONAL
    )
    @staticmethod
    def body(root: model.Schedule, info: Info) -> Awaitable[object]:
        return info.context.schedule_body(root)

    @resolved(
        list[datetime],
        "The coming times of `cron` in its zone, even while it is paused. Each counts toward "
        "`limits.objects`.",
    )
    @staticmethod
    def next_times(
        root: model.Schedule,
        info: Info,
        first: Annotated[int, argument(f"How many, up to {model.MOST_NEXT_TIMES}.")] = 5,
        after: Annotated[datetime | None, argument("Only later than this. By default, now.")] = None,
    ) -> Awaitable[object]:
        return info.context.next_times(root, first, after)

    @resolved(LazyTask | None, "The last that it submitted, on time or triggered. Null if none is retained.")
    @staticmethod
    def last_task(root: model.Schedule, info: Info) -> Awaitable[object] | None:
        return info.context.task(root.last_task_id) if root.last_task_id else None

    @resolved(list[Change], "The changes under its name, newest first. They lead to its tasks.")
    @staticmethod
    def history(
        root: model.Schedule,
        info: Info,
        after: Annotated[Cursor | None, argument("Only changes that follow this one in the list.")] = None,
        first: First = 50,
    ) -> Awaitable[object]:
        return info.context.history(changes.Topic.SCHEDULE, root.id, after, first, descending=True)


@shows(paging.Edge, "A schedule and its place in a list.")
class ScheduleEdge:
    cursor: str = about("Give this as `after` to list the schedules that follow.")
    node: Schedule = about("The schedule.")


@shows(paging.Page, "A page of schedules.")
class ScheduleConnection(Connection):
    edges: list[ScheduleEdge] = about("The schedules, each with its cursor.")
    nodes: list[Schedule] = about("The schedules.")


@shows(changes.ScheduleChanged, "A schedule was put, triggered or deleted, or one of its times came.")
class ScheduleChanged(Change):
    schedule_name: str = about("The schedule's name, which costs no lookup.")
    schedule_action: changes.ScheduleAction = about("What happened.")
    due_at: datetime | None = about(
        "The time that came: after an outage, the first missed. Null if none did."
    )
    reason: str | None = about(
        "Why that time made no task, or the schedule paused by itself. Otherwise null."
    )

    @resolved(Schedule | None, "The schedule as it is now. Null once it is deleted.")
    @staticmethod
    def schedule(root: changes.Change, info: Info) -> Awaitable[object]:
        return info.context.schedule(root.entity_id)

    @resolved(LazyTask | None, "The task that it submitted, as it is now. Null unless FIRED or TRIGGERED.")
    @staticmethod
    def submitted_task(root: changes.ScheduleChanged, info: Info) -> Awaitable[object] | None:
        return info.context.task(root.task_id) if root.task_id else None
