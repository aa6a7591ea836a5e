"""The documents that tests of streams share, and ways to cause and to list changes."""

READINESS = """
    subscription ($after: Cursor, $filter: ReadinessFilter) {
        readinessChanges(after: $after, filter: $filter) {
            cursor changes { cursor workerId readiness { ready fence } }
        }
    }
"""
_CHANGES = """
    ($after: Cursor, $filter: ChangeFilter%s) {
        changes(after: $after, filter: $filter%s) {
            cursor
            changes {
                __typename cursor at actor
                ... on WorkerChanged { worker { id } }
                ... on ReadinessChanged { worker { id } }
            }
        }
    }
"""
CHANGES = "subscription" + _CHANGES % ("", "")
CHANGES_PAGE = "query" + _CHANGES % (", $first: Int! = 100", ", first: $first")
REGISTER_WORKERS = """
    mutation ($inputs: [RegisterWorkerInput!]!) { registerWorkers(inputs: $inputs) { error { message } } }
"""


def worker_input(id, **fields):
    return {"id": id, "kind": "HUMAN", "subject": {"kind": "HUMAN_PRINCIPAL", "ref": id}, **fields}


async def register_many(client, count, prefix="worker", **fields):
    """Register workers in one call, and return their ids in order."""
    ids = [f"{prefix}-{number:04}" for number in range(count)]
    answer = await client.query(REGISTER_WORKERS, inputs=[worker_input(id, **fields) for id in ids])
    assert answer["registerWorkers"] == [{"error": None}] * count
    return ids


async def head(client):
    return (await client.query("{ cursor }"))["cursor"]


async def logged(client, after=None, **variables):
    """Page through `Query.changes` to its end."""
    changes = []
    while True:
        page = (await client.query(CHANGES_PAGE, after=after, **variables))["changes"]
        if not page["changes"]:
            return changes
        changes += page["changes"]
        after = page["cursor"]


def worker_ids(readiness_changes):
    return [change["workerId"] for change in readiness_changes]
