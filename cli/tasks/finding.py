"""Reads tasks from the gateway."""

from typing import Any

from muster.client import Client, Json, PayloadError
from muster.client.tasks import SELECTOR
from muster.model.errors import MusterError
from muster.model.work.states import WorkState

Task = dict[str, Any]

OPEN_STATES = (WorkState.QUEUED, WorkState.RUNNING, WorkState.SUSPENDED)
# All of this is open to a worker's token too.
SUMMARY = f"""
    id title state endReason priority submitter failures maxAttempts labels {{ key value }} pool {{ name }}
    createdAt notBefore deadline startedAt endedAt {SELECTOR} fairnessKey throttles {{ name key }} workspace
    choices
"""
WAITING_ON = """
    waitingOn {
        reason since until noCapacity machine { id } refusals { reason count }
        throttle { name key } throttlePaused
    }
"""
_CONTENT = f"{SUMMARY} contentVisible body result"
_WHOLE = f"""
    {_CONTENT} {WAITING_ON} delegation {{ id worker {{ id }} }}
    runs(first: 100) {{ id outcome disposition claim {{ worker {{ id }} }} }}
"""
_CLOSED_TO_A_RUN: Task = {"waitingOn": None, "delegation": None, "runs": []}
_PAGE = f"""query ($filter: TaskFilter, $orderBy: TaskOrder!, $first: Int!, $after: String) {{
    tasks(filter: $filter, orderBy: $orderBy, first: $first, after: $after) {{
        nodes {{ {SUMMARY} }} pageInfo {{ hasNextPage endCursor }}
    }}
}}"""
_PAGE_SIZE = 100


class NoSuchTask(MusterError):
    pass


async def read_task(client: Client, task_id: str, selection: str) -> Task:
    try:
        return await client.read(f"query ($id: ID!) {{ task(id: $id) {{ {selection} }} }}", {"id": task_id})
    except PayloadError as error:
        raise NoSuchTask(f"{error} `muster tasks list` shows the ids.") from None


async def find(client: Client, task_id: str) -> Task:
    if client.run_id:
        return await read_task(client, task_id, _CONTENT) | _CLOSED_TO_A_RUN
    return await read_task(client, task_id, _WHOLE)


async def summary(client: Client, task_id: str) -> Task:
    return await read_task(client, task_id, SUMMARY)


async def find_first(client: Client, only: Json, order_by: str, limit: int) -> tuple[list[Task], bool]:
    """Also says whether more match."""
    tasks: list[Task] = []
    variables = {"filter": only, "orderBy": order_by, "first": min(_PAGE_SIZE, limit + 1)}
    async for task in client.nodes(_PAGE, variables):
        if len(tasks) == limit:
            return tasks, True
        tasks.append(task)
    return tasks, False
