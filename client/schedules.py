"""Schedules: putting them, finding them, and operating them."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self, Unpack

from muster.client import inputs
from muster.client.connection import ERROR, PAGE_INFO, Connection
from muster.client.inputs import Json
from muster.client.task_inputs import TemplateOptions, edited_template, template_input
from muster.client.tasks import SELECTOR, TASK, Task, Tasks

_SCHEDULE = "{ name owner cron timeZone overlap paused pauseReason nextAt lastSkip lastTask { id } body }"
_GET = f"query ($id: String!) {{ schedule(name: $id) {_SCHEDULE} }}"
_LIST = f"""query ($after: String) {{
    schedules(first: 100, after: $after) {{ nodes {_SCHEDULE} {PAGE_INFO} }}
}}"""
_TASK = f"""query ($id: String!) {{ schedule(name: $id) {{
    body
    template {{
        {SELECTOR} title labels {{ key value }} pool priority expiresInSeconds timeoutSeconds
        retry {{ maxAttempts backoffMs maxBackoffMs }} escalations {{ afterSeconds priority {SELECTOR} }}
        budget {{ tokens toolCalls costMicros }} fairnessKey throttles {{ name key }} workspace choices
    }}
}} }}"""
_NEXT_TIMES = """query ($id: String!, $first: Int!, $after: DateTime) {
    schedule(name: $id) { nextTimes(first: $first, after: $after) }
}"""
_PUT = f"""mutation ($input: PutScheduleInput!) {{
    putSchedule(input: $input) {{ schedule {_SCHEDULE} {ERROR} }}
}}"""
_TRIGGER = f"""mutation ($input: TriggerScheduleInput!) {{
    triggerSchedule(input: $input) {{ task {TASK} {ERROR} }}
}}"""
_DELETE = f"mutation ($input: NameInput!) {{ deleteSchedule(input: $input) {{ {ERROR} }} }}"


@dataclass(frozen=True)
class Schedule:
    """A schedule as it was when it was read."""

    name: str
    owner: str
    cron: str
    time_zone: str
    overlap: str
    paused: bool
    pause_reason: str | None
    """Why it paused by itself."""
    next_at: datetime | None
    last_task_id: str | None
    last_skip: str | None
    """Why its last time made no task."""
    body: Any

    @classmethod
    def decode(cls, schedule: Json) -> Self:
        return cls(
            name=schedule["name"],
            owner=schedule["owner"],
            cron=schedule["cron"],
            time_zone=schedule["timeZone"],
            overlap=schedule["overlap"],
            paused=schedule["paused"],
            pause_reason=schedule["pauseReason"],
            next_at=schedule["nextAt"] and datetime.fromisoformat(schedule["nextAt"]),
            last_task_id=schedule["lastTask"] and schedule["lastTask"]["id"],
            last_skip=schedule["lastSkip"],
            body=schedule["body"],
        )


class Schedules:
    def __init__(self, connection: Connection, tasks: Tasks) -> None:
        self._connection = connection
        self._tasks = tasks

    async def put(
        self,
        name: str,
        body: Any = None,
        *,
        cron: str | None = None,
        time_zone: str | None = None,
        overlap: Literal["SKIP", "ALLOW"] | None = None,
        paused: bool | None = None,
        replace: bool = False,
        **options: Unpack[TemplateOptions],
    ) -> Schedule:
        """Makes a schedule, or changes what is given. `replace` drops the task's other options."""
        fields = {
            "name": name,
            "cron": cron,
            "timeZone": time_zone,
            "overlap": overlap,
            "paused": paused,
            "task": await self._task_input(name, body, options, replace=replace),
        }
        return Schedule.decode((await self._connection.write(_PUT, inputs.without_none(fields)))["schedule"])

    async def _task_input(
        self, name: str, body: Any, options: TemplateOptions, *, replace: bool
    ) -> Json | None:
        """The gateway takes a task whole, so a new body alone would send it to any worker."""
        template = template_input(options)
        if body is None and not options and not replace:
            return None
        connection = self._connection
        stored = (await connection.execute(_TASK, {"id": name}, patience=connection.patience))["schedule"]
        if stored is None:
            return None if body is None else {"body": body, **template}
        if not replace:
            template = edited_template(stored["template"], options)
        return {"body": stored["body"] if body is None else body, **template}

    async def get(self, name: str) -> Schedule:
        return Schedule.decode(await self._connection.read(_GET, {"id": name}))

    def list(self) -> AsyncIterator[Schedule]:
        """By name."""
        return (Schedule.decode(each) async for each in self._connection.nodes(_LIST))

    async def next_times(
        self, name: str, count: int = 5, *, after: datetime | None = None
    ) -> Sequence[datetime]:
        """The coming times of its expression, even while it is paused."""
        variables = {"id": name, "first": count, "after": inputs.instant("after", after)}
        schedule = await self._connection.read(_NEXT_TIMES, variables)
        return [datetime.fromisoformat(each) for each in schedule["nextTimes"]]

    async def pause(self, name: str) -> Schedule:
        return await self.put(name, paused=True)

    async def resume(self, name: str) -> Schedule:
        """The times that passed meanwhile are not made up."""
        return await self.put(name, paused=False)

    async def trigger(self, name: str, *, key: str | None = None) -> Task:
        """Submits its task now. With SKIP, that is a CONFLICT while its last task is open."""
        fields = {"name": name, "key": inputs.new_key() if key is None else key}
        return self._tasks.decode((await self._connection.write(_TRIGGER, fields))["task"])

    async def delete(self, name: str) -> None:
        """Open tasks go on. The call is sent once, since a repeat would find nothing."""
        await self._connection.mutate(_DELETE, {"name": name})
