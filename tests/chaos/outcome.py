"""Reads into the history what the gateways hold, while no fault is under way."""

from contextlib import suppress

import httpx
from sqlalchemy import select

from muster.model.changes import Topic
from muster.store.tables import duties
from tests.chaos.throttles import USES
from tests.support.databases import sql_transaction
from tests.support.waiting import PATIENCE, eventually

EVERY_TOPIC = {"topics": [topic.name for topic in Topic]}
LOG_PAGE = """query ($after: Cursor, $filter: ChangeFilter) {
  changes(after: $after, filter: $filter, first: 200) { changes {
    cursor at
    ... on WorkerChanged { workerAction worker { id } }
    ... on ReadinessChanged { workerId readiness { fence ready } eligibility { canBid } }
    ... on ClaimChanged { claimState claim { id holder worker { id } run { ...Run } } }
    ... on LeaseChanged { at leaseState lease { id holder pool { name } machine { id } } }
    ... on MachineChanged { machineState reason machine { id createdAt } }
    ... on DelegationChanged {
        at delegationAction delegationState update delegation { id worker { id } }
        message { ...Message } run { ...Run }
    }
    ... on ScheduleChanged { at scheduleName scheduleAction dueAt submittedTask { id } }
    ... on ThrottleChanged { actor throttleAction throttleName key }
    ... on TaskChanged {
        at actor taskAction taskState update message { ...Message } run { ...Run }
        task {
            id body priority notBefore deadline endReason selector { capabilities } labels { value }
            pool { name } workspace parent: parentTask { id } fairnessKey throttles { name key }
        }
    }
  } }
}
fragment Message on Message { id kind body sourceTask { id } }
fragment Run on Run {
    id outcome endReason isNewWorkspace claim { id worker { id } lease { id machine { id } } }
}"""
WORKER_PAGE = """query ($after: String) {
    workers(first: 500, after: $after) { nodes { id readiness { fence } } pageInfo { endCursor } }
}"""
THROTTLE_COUNTS = "query ($key: String) { throttles { name running(key: $key) queued(key: $key) } }"


async def read_log(history, reader):
    """Add the changes that the history lacks."""
    while True:
        page = (await insist(reader, LOG_PAGE, after=history.head, filter=EVERY_TOPIC))["changes"]
        if not page["changes"]:
            return
        history.extend_log(page["changes"])


async def read_the_rest(history, reader, deployment):
    """The clients must have stopped, so that the log holds all that they were told."""
    await read_log(history, reader)
    database = deployment.cluster.url() if deployment.cluster else deployment.database
    async with sql_transaction(database) as connection:
        history.duty_handovers = (
            await connection.scalar(select(duties.c.fence).where(duties.c.name == "background")) - 1
        )
    after = None
    while (page := (await insist(reader, WORKER_PAGE, after=after))["workers"])["nodes"]:
        history.fences |= {node["id"]: int(node["readiness"]["fence"] or 0) for node in page["nodes"]}
        after = page["pageInfo"]["endCursor"]
    for key in {key for _, key in USES}:
        for counts in (await insist(reader, THROTTLE_COUNTS, key=key))["throttles"]:
            history.throttle_counts[counts.pop("name"), key] = counts

    def caught_up():
        return all(
            any(history.head in subscription.cursors for subscription in subscriptions)
            for subscriptions in history.subscribers.values()
        )

    with suppress(AssertionError):  # The stream checker reports a subscriber that never gets there.
        await eventually(caught_up, 2 * PATIENCE)


async def insist(reader, document, **variables):
    """Just after a fault, a query may still meet a dead connection."""

    async def data():
        with suppress(httpx.TransportError):
            answer = await reader.request(document, **variables)
            return "errors" not in answer and answer["data"]

    return await eventually(data)
