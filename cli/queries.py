"""Reads tasks and workers from the gateway."""

from muster.client import Client, Json, PayloadError
from muster.client.tasks import SELECTOR
from muster.model.errors import MusterError
from muster.model.work.states import WorkState

OPEN_STATES = (WorkState.QUEUED, WorkState.RUNNING, WorkState.SUSPENDED)
# A worker's token may read all of these too.
TASK_SUMMARY = f"""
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
_TASK_CONTENT = f"{TASK_SUMMARY} contentVisible body result"
_TASK_DETAILS = f"""
    {_TASK_CONTENT} {WAITING_ON} delegation {{ id worker {{ id }} }}
    runs(first: 100) {{ id outcome disposition claim {{ worker {{ id }} }} }}
"""
_HIDDEN_FROM_A_RUN: Json = {"waitingOn": None, "delegation": None, "runs": []}
_TASKS = f"""query ($filter: TaskFilter, $orderBy: TaskOrder!, $first: Int!, $after: String) {{
    tasks(filter: $filter, orderBy: $orderBy, first: $first, after: $after) {{
        nodes {{ {TASK_SUMMARY} }} pageInfo {{ hasNextPage endCursor }}
    }}
}}"""
_PAGE_SIZE = 100

WORKER = """{
    id kind displayName status statusNote owningPrincipal recordVersion readinessTtlSeconds
    settlementAccountRef createdAt updatedAt subject { kind ref } definition { definitionId version hash }
    readiness { ready reason } concurrency { current maxConcurrent } capabilities { ref hash }
    eligibility { canBid reason detail blockers }
    labels { key value } lastSeenAt archivedAt archiveAfterSeconds drainDeadline
}"""


class NotFound(MusterError):
    """No task or worker has the id that the message names."""


async def read_task(client: Client, task_id: str, selection: str) -> Json:
    try:
        return await client.read(f"query ($id: ID!) {{ task(id: $id) {{ {selection} }} }}", {"id": task_id})
    except PayloadError as error:
        raise NotFound(f"{error} `muster tasks list` shows the ids.") from None


async def read_task_details(client: Client, task_id: str) -> Json:
    if client.run_id:
        return await read_task(client, task_id, _TASK_CONTENT) | _HIDDEN_FROM_A_RUN
    return await read_task(client, task_id, _TASK_DETAILS)


async def read_task_summary(client: Client, task_id: str) -> Json:
    return await read_task(client, task_id, TASK_SUMMARY)


async def find_tasks(client: Client, filters: Json, order_by: str, limit: int) -> tuple[list[Json], bool]:
    """Returns the first `limit` tasks, and whether more match."""
    tasks: list[Json] = []
    variables = {"filter": filters, "orderBy": order_by, "first": min(_PAGE_SIZE, limit + 1)}
    async for task in client.nodes(_TASKS, variables):
        if len(tasks) == limit:
            return tasks, True
        tasks.append(task)
    return tasks, False


async def read_worker(client: Client, worker_id: str) -> Json:
    document = f"query ($id: ID!) {{ worker(id: $id) {WORKER} }}"
    worker: Json | None = (await client.execute(document, {"id": worker_id}))["worker"]
    if worker is None:
        raise NotFound(f"There is no worker `{worker_id}`. `muster workers list` shows the ids.")
    return worker


async def find_workers(
    client: Client,
    filters: Json,
    selection: str = WORKER,
    *,
    order_by: str = "ID",
    descending: bool = False,
    limit: int | None = None,
) -> list[Json]:
    document = f"""query (
        $filter: WorkerFilter, $first: Int!, $after: String, $orderBy: WorkerOrder!, $descending: Boolean!
    ) {{
        workers(filter: $filter, first: $first, after: $after, orderBy: $orderBy, descending: $descending) {{
            nodes {selection} pageInfo {{ hasNextPage endCursor }}
        }}
    }}"""
    first = min(_PAGE_SIZE, limit or _PAGE_SIZE)
    variables = {"filter": filters, "orderBy": order_by, "descending": descending, "first": first}
    workers = []
    async for worker in client.nodes(document, variables):
        workers.append(worker)
        if len(workers) == limit:
            break
    return workers
