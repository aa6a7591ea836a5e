"""Tasks: submitting them, finding them, steering them, and waiting for their results."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, Literal, TypeVar, Unpack, overload

from muster.client import inputs, tracing, updates
from muster.client.batcher import Batcher
from muster.client.connection import ERROR, PAGE_INFO, Connection
from muster.client.errors import NotCompleted, Outage
from muster.client.inputs import Json, Parent, Selector, ThrottleUse
from muster.client.results import ResultWatcher, WorkKind, unwrap
from muster.client.task_inputs import TaskFilter, TaskOptions, filter_input, task_input

T = TypeVar("T")

SELECTOR = "selector { ids kinds capabilities owners labels { key values } }"
TASK = """{
    id title state endReason priority failures body progress labels { key value }
    createdAt deadline endedAt parent { id } fairnessKey throttles { name key } workspace choices
}"""
_GET = f"query ($id: ID!) {{ task(id: $id) {TASK} }}"
_LIST = f"""query ($filter: TaskFilter, $orderBy: TaskOrder!, $after: String) {{
    tasks(filter: $filter, orderBy: $orderBy, first: 100, after: $after) {{ nodes {TASK} {PAGE_INFO} }}
}}"""
_WAITING_ON = """query ($id: ID!) {
    task(id: $id) {
        waitingOn {
            reason since until noCapacity machine { id } throttle { name key } refusals { reason count }
        }
    }
}"""
_SUBMIT = f"""mutation ($inputs: [SubmitTaskInput!]!) {{
    submitTasks(inputs: $inputs) {{ task {TASK} task {{ traceContext }} {ERROR} }}
}}"""
_UPDATE = f"mutation ($input: UpdateTaskInput!) {{ updateTask(input: $input) {{ task {TASK} {ERROR} }} }}"
_SEND = f"""mutation ($input: SendTaskMessageInput!) {{
    sendTaskMessage(input: $input) {{ task {TASK} {ERROR} }}
}}"""
_CANCEL = f"mutation ($input: CancelTaskInput!) {{ cancelTask(input: $input) {{ task {TASK} {ERROR} }} }}"
_CREATE_TOKEN = f"""mutation ($input: CreateTaskTokenInput!) {{
    createTaskToken(input: $input) {{ secret {ERROR} }}
}}"""
_COUNTS = f"{{ changed skipped {ERROR} }}"
_RETRY_ALL = f"mutation ($input: TasksInput!) {{ retryTasks(input: $input) {_COUNTS} }}"
_CANCEL_ALL = f"mutation ($input: TasksInput!) {{ cancelTasks(input: $input) {_COUNTS} }}"
# The gateway answers only when it has been through every match.
_BULK_TIMEOUT_SECONDS = 3600
_NOT_REPEATED = (
    "Some of the tasks may have been retried. A repeat would run those again that have failed since, "
    "unless it takes only the tasks that ended before this call."
)


@dataclass(frozen=True)
class BulkResult:
    """Counts of the matching tasks. A task that was already as asked is in neither."""

    changed: int
    skipped: int


@dataclass(frozen=True)
class Wait:
    """Why a task waits."""

    reason: str
    since: datetime
    until: datetime | None
    refusals: Mapping[str, int]
    no_capacity: str | None
    machine_id: str | None
    """Its workspace's machine, if it waits for a slot there."""
    throttle: ThrottleUse | None


@dataclass(frozen=True)
class TaskRecord:
    """A task as it was when it was read."""

    id: str
    title: str | None
    state: str
    end_reason: str | None
    priority: int
    failures: int
    body: Any
    progress: Any
    """The newest update of its runs, or None."""
    labels: Mapping[str, str]
    parent_id: str | None
    created_at: datetime
    deadline: datetime
    ended_at: datetime | None
    fairness_key: str | None
    throttles: tuple[ThrottleUse, ...]
    workspace: str | None
    choices: tuple[str, ...] | None
    """The only results that complete it. None if any does."""

    @property
    def has_result(self) -> bool:
        """Whether `result` would return or raise at once."""
        return self.ended_at is not None


@dataclass(frozen=True)
class Task(TaskRecord):
    _tasks: "Tasks" = field(repr=False, compare=False)

    @overload
    async def result(self) -> Any: ...
    @overload
    async def result(self, returns: type[T]) -> T: ...
    async def result(self, returns: Any = None) -> Any:
        """Waits for its end, through any outage. Raises `NotCompleted` unless it completed.

        `returns` is the type to validate the result as. Bound the wait with `asyncio.timeout`.
        """
        if not self.has_result:
            await self._tasks.watcher.wait(self.id)
        [result] = await self._tasks.watcher.results([self.id])
        if isinstance(result, NotCompleted):
            result.blames[self.parent_id] = [self.id]
        return unwrap(result, returns)

    async def send(self, body: Any, *, key: str | None = None) -> "Task":
        """Queues a message for its open run, or its next."""
        return await self._tasks.send(self.id, body, key=key)

    async def updates(self) -> AsyncGenerator[Any]:
        """Yields each progress update once, from the first that is retained, until the task has ended."""
        async with aclosing(updates.read(self._tasks.connection, self.id, follow=True)) as changes:
            async for change in changes:
                yield change["update"]

    async def create_token(self, *, expires_in: int | None = None) -> str:
        """A token with which an end user follows this task alone. It lasts an hour, or so many seconds."""
        fields = {"taskId": self.id, "expiresInSeconds": inputs.seconds("expires_in", expires_in)}
        return str((await self._tasks.connection.write(_CREATE_TOKEN, inputs.without_none(fields)))["secret"])

    async def waiting_on(self) -> Wait | None:
        """Why it waits now. None unless it is queued."""
        wait = (await self._tasks.connection.read(_WAITING_ON, {"id": self.id}))["waitingOn"]
        if wait is None:
            return None
        return Wait(
            reason=wait["reason"],
            since=datetime.fromisoformat(wait["since"]),
            until=wait["until"] and datetime.fromisoformat(wait["until"]),
            refusals={each["reason"]: each["count"] for each in wait["refusals"]},
            no_capacity=wait["noCapacity"],
            machine_id=wait["machine"] and wait["machine"]["id"],
            throttle=wait["throttle"] and ThrottleUse(**wait["throttle"]),
        )


def _result_of(task: Json) -> Any:
    if task["state"] == "COMPLETED":
        return task["result"]
    return NotCompleted(task["id"], task["state"], task["endReason"], task["result"])


KIND = WorkKind(
    "task", "{ endedAt }", lambda task: bool(task["endedAt"]), "{ id state endReason result }", _result_of
)


class Tasks:
    def __init__(self, connection: Connection, parent: Parent) -> None:
        self.connection = connection
        self.watcher = ResultWatcher(connection, KIND)
        self._parent = parent
        self._submissions = Batcher(connection, _SUBMIT, patience=connection.patience)

    async def submit(self, body: Any, *, key: str | None = None, **options: Unpack[TaskOptions]) -> Task:
        """Returns once the task is durable. A repeat with the same `key` returns the same task.

        Calls that are made together share requests of up to 100 tasks or 512 KiB. A lone call is sent at
        once. While two requests are unanswered, a call waits up to 5 ms for others to join it.
        """
        fields = {"parentRunId": self._parent.run_id, "body": body, **task_input(options)}
        return self.decode((await self._parent.start(fields, key, self._submit))["task"])

    async def get(self, task_id: str) -> Task:
        return self.decode(await self.connection.read(_GET, {"id": task_id}))

    def list(
        self, *, order: Literal["NEWEST", "OLDEST", "QUEUE"] = "NEWEST", **only: Unpack[TaskFilter]
    ) -> AsyncIterator[Task]:
        found = self.connection.nodes(_LIST, {"filter": filter_input(only), "orderBy": order})
        return (self.decode(task) async for task in found)

    async def send(self, task_id: str, body: Any, *, key: str | None = None) -> Task:
        """Queues a message for the task's open run, or its next."""
        write = partial(self.connection.write, _SEND)
        return self.decode((await self._parent.start({"id": task_id, "body": body}, key, write))["task"])

    async def update(
        self,
        task_id: str,
        *,
        title: str | None = None,
        labels: Mapping[str, str] | None = None,
        priority: int | None = None,
        not_before: datetime | None = None,
        deadline: datetime | None = None,
        **selector: Unpack[Selector],
    ) -> Task:
        """Changes what is given. Any condition on workers replaces the whole selector."""
        fields = {
            "id": task_id,
            "selector": inputs.selector_input(selector) if selector else None,
            "title": title,
            "labels": inputs.labels_input(labels),
            "priority": priority,
            "notBefore": inputs.instant("not_before", not_before),
            "deadline": inputs.instant("deadline", deadline),
        }
        return self.decode((await self.connection.write(_UPDATE, inputs.without_none(fields)))["task"])

    async def cancel(self, task_id: str) -> Task:
        """A running task ends when its run has aborted, or 10 seconds later."""
        return self.decode((await self.connection.write(_CANCEL, {"id": task_id}))["task"])

    async def cancel_all(self, *, dry_run: bool = False, **only: Unpack[TaskFilter]) -> BulkResult:
        """Cancels every task that matches. The filter must have a condition."""
        return await self._bulk(_CANCEL_ALL, only, dry_run, self.connection.transport.patience)

    async def retry(self, *task_ids: str, dry_run: bool = False, **only: Unpack[TaskFilter]) -> BulkResult:
        """Queues the failed, expired and cancelled tasks that match again. Takes ids or conditions.

        Raises `Outage` if the answer is lost, since a repeat could run a task twice. Repeat it only with
        `ended_before`.
        """
        if task_ids and only:
            # Otherwise `retry(*ids, states=...)` would widen to every match on the day that `ids` is empty.
            raise TypeError("Give ids or conditions. To combine them, pass the ids as `ids=`.")
        only, patience = {"ids": task_ids} if task_ids else only, self.connection.transport.patience
        if dry_run:
            return await self._bulk(_RETRY_ALL, only, dry_run, patience)
        # `retryTasks` has no key, so it is sent once. A harmless call first waits out any outage.
        await self.connection.execute("{ __typename }", patience=patience)
        try:
            return await self._bulk(_RETRY_ALL, only, dry_run, patience=0)
        except Outage as outage:
            raise Outage(f"{outage} {_NOT_REPEATED}", outage.retry_after) from None

    async def _bulk(self, document: str, only: TaskFilter, dry_run: bool, patience: float) -> BulkResult:
        fields = {"filter": filter_input(only), "dryRun": dry_run}
        payload = await self.connection.mutate(
            document, fields, patience=patience, timeout=_BULK_TIMEOUT_SECONDS
        )
        return BulkResult(payload["changed"], payload["skipped"])

    async def _submit(self, fields: Json) -> Json:
        """The trace is added last, since a child is found again by a digest of its other fields."""
        parent = self._parent
        if parent.is_replay(fields["key"]):
            return await self._submissions.write(fields | {"traceContext": parent.traceparent})
        # A child with a key of its own is known for a replay only by the answer. Its span is then
        # discarded, so no other may nest under it.
        is_child = parent.run_id is not None
        with tracing.submission(parent.traceparent, fields).block(is_current=not is_child) as span:
            payload = await self._submissions.write(fields | {"traceContext": span.traceparent})
            span.set_attribute("messaging.message.id", payload["task"]["id"])
            if is_child and payload["task"]["traceContext"] != span.traceparent:
                span.discard()
        return payload

    def decode(self, task: Json) -> Task:
        return Task(
            id=task["id"],
            title=task["title"],
            state=task["state"],
            end_reason=task["endReason"],
            priority=task["priority"],
            failures=task["failures"],
            body=task["body"],
            progress=task["progress"],
            labels={each["key"]: each["value"] for each in task["labels"]},
            parent_id=task["parent"] and task["parent"]["id"],
            created_at=datetime.fromisoformat(task["createdAt"]),
            deadline=datetime.fromisoformat(task["deadline"]),
            ended_at=task["endedAt"] and datetime.fromisoformat(task["endedAt"]),
            fairness_key=task["fairnessKey"],
            throttles=tuple(ThrottleUse(each["name"], each["key"]) for each in task["throttles"]),
            workspace=task["workspace"],
            choices=task["choices"] and tuple(task["choices"]),
            _tasks=self,
        )
