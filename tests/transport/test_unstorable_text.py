"""Text that one of the databases cannot hold is refused alike on both, wherever it is given."""

import pytest

from tests.streams.feeds import REGISTER_WORKERS, worker_input

NUL, LONE_SURROGATE = "a\x00b", "a\ud800b"

READS = [
    "query ($text: ID!) { worker(id: $text) { id } }",
    "query ($text: ID!) { node(id: $text) { id } }",
    "query ($text: ID!) { bidEligibility(workerId: $text) { canBid } }",
    "query ($text: ID!) { changes(filter: {entityIds: [$text]}) { cursor } }",
    "query ($text: String!) { workerBySubject(subject: {kind: RECIPIENT, ref: $text}) { id } }",
    "query ($text: String!) { workers(filter: {search: $text}) { totalCount } }",
    "query ($text: String!) { workers(after: $text) { totalCount } }",
    "query ($text: String!) { workerStats(filter: {capabilities: [$text]}) { total } }",
    "query ($text: String!) { recipient(ref: $text) { ref } }",
    "query ($text: String!) { definitions(definitionId: $text) { hash } }",
]


@pytest.mark.parametrize("text", [NUL, LONE_SURROGATE], ids=["NUL", "lone surrogate"])
async def test_it_is_invalid_in_a_read(client, text):
    codes = {document: await client.error_code(document, text=text) for document in READS}
    assert codes == dict.fromkeys(READS, "INVALID_INPUT")


async def test_nul_in_a_write_is_the_payloads_error(client):
    writes = [
        ("registerWorker", worker_input(NUL)),
        ("registerWorker", worker_input("desk", displayName=NUL)),
        ("registerWorker", worker_input("desk", capabilities=[{"ref": "gpu", "hash": NUL}])),
        ("reportWorkerReadiness", {"id": NUL, "fence": 1, "ready": True}),
        ("putRecipient", {"ref": "desk", "reason": NUL}),
        ("publishDefinition", {"definitionId": "triage", "version": "1", "content": NUL}),
    ]
    codes = [(await client.mutate(mutation, **fields))["error"]["code"] for mutation, fields in writes]
    assert codes == ["INVALID_INPUT"] * len(writes)


async def test_a_lone_surrogate_makes_the_whole_request_invalid(client):
    inputs = [worker_input("desk", displayName=LONE_SURROGATE)]
    assert await client.error_code(REGISTER_WORKERS, inputs=inputs) == "INVALID_INPUT"
