from tests.support.workers import register, report
from tests.workers.steps import read

ROOT_FIELDS = """{ __schema {
  queryType { fields { name } }
  mutationType { fields { name } }
  subscriptionType { fields { name } }
} }"""
REGISTRY_FIELDS = {
    *("worker", "workerBySubject", "workers", "workerStats", "bidEligibility", "authorizeBid"),
    *("registerWorker", "registerWorkers", "updateWorker", "setWorkerStatus"),
    *("rePinWorkerDefinition", "reportWorkerReadiness", "readinessChanges"),
    *("recipient", "putRecipient", "refreshRecipients", "definitions", "publishDefinition"),
    *("claim", "claimWorker", "renewClaim", "releaseClaim", "delegation", "delegations"),
    *("startDelegation", "followUpDelegation", "cancelMessage", "stopDelegation"),
    *("beginRun", "continueRun", "saveStep", "settleRun"),
}


async def root_fields(client):
    roots = (await client.query(ROOT_FIELDS))["__schema"].values()
    return {field["name"] for root in roots if root for field in root["fields"]}


async def test_the_switch_hides_the_registry_and_touches_no_data(embed_gateway, database):
    on = await embed_gateway(database)
    client = await on.tenant().client()
    await register(client, "w", displayName="Kept")
    worker = (await report(client, "w", 1))["worker"]
    assert await root_fields(client) >= REGISTRY_FIELDS
    await on.stop()

    off = await embed_gateway(database, settings={"gateway": {"worker_registry": False}})
    without = client.via(off)
    fields = await root_fields(without)
    assert fields.isdisjoint(REGISTRY_FIELDS)
    assert fields >= {"viewer", "cursor", "changes", "node"}
    assert fields >= {"pool", "pools", "lease", "acquireLease", "releaseLease", "leaseChanges"}
    dispatcher = await off.tenant("default").client("dispatcher")
    acquired = await dispatcher.query('mutation { acquireLease(input: {key: "job"}) { lease { state } } }')
    assert acquired == {"acquireLease": {"lease": {"state": "ACTIVE"}}}
    assert await without.error_code('{ worker(id: "w") { id } }') == "INVALID_INPUT"
    assert await without.query('{ node(id: "w") { id } }') == {"node": None}
    await without.query("{ changes { changes { __typename cursor } } }")
    await off.stop()

    await on.restart()
    assert await read(client, "w") == worker
