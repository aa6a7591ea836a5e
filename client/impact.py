"""What would follow if some workers stopped taking work."""

from dataclasses import dataclass
from typing import Self

from muster.client.connection import Connection
from muster.client.inputs import Json, Selector
from muster.client.tasks import SELECTOR

_IMPACT = f"""query ($filter: WorkerFilter!) {{ impact(filter: $filter) {{
    workers openRuns strandedTasks strandedQueues {{ id queued pool {{ name }} {SELECTOR} }}
}} }}"""
# The gateway may read every worker, after the tenant's other statistics.
_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class StrandedQueue:
    id: str
    selector: Selector
    pool: str | None
    queued: int

    @classmethod
    def decode(cls, queue: Json) -> Self:
        given = queue["selector"]
        selector = Selector(
            capabilities=given["capabilities"],
            kinds=given["kinds"],
            worker_ids=given["ids"],
            worker_labels=given["labels"] and {each["key"]: each["values"] for each in given["labels"]},
            owners=given["owners"],
        )
        return cls(queue["id"], selector, queue["pool"] and queue["pool"]["name"], queue["queued"])


@dataclass(frozen=True)
class Impact:
    workers: int
    open_runs: int
    stranded_tasks: int
    """The queued tasks that would be left with no active worker."""
    stranded_queues: tuple[StrandedQueue, ...]
    """The 50 largest."""

    @classmethod
    def decode(cls, impact: Json) -> Self:
        queues = tuple(map(StrandedQueue.decode, impact["strandedQueues"]))
        return cls(impact["workers"], impact["openRuns"], impact["strandedTasks"], queues)


async def read_impact(connection: Connection, only: Json) -> Json:
    """`only` is a `WorkerFilter`."""
    variables = {"filter": only}
    data = await connection.execute(
        _IMPACT, variables, patience=connection.patience, timeout=_TIMEOUT_SECONDS
    )
    return dict(data["impact"])
