"""`applyWorkers` makes each worker as given, and a dry run says beforehand what it will do."""

from tests.support.workers import apply, change_many, labelled, listed, read


def outcomes(payloads):
    return [each["outcome"] or each["error"]["code"] for each in payloads]


async def publish(client, version):
    selection = "definition { definitionId version hash }"
    payload = await client.mutate(
        "publishDefinition", selection, definitionId="d", version=version, content=version
    )
    return payload["definition"]


async def test_it_creates_updates_and_says_what_differed(client):
    first = {"id": "a", "displayName": "A", "maxConcurrent": 2, "labels": labelled(zone="eu")}
    created, same, updated = await apply(
        client, first, first, {"id": "a", "displayName": "B", "labels": None}
    )

    assert outcomes([created, same, updated]) == ["CREATED", "UNCHANGED", "UPDATED"]
    assert (same["fields"], same["worker"]["recordVersion"]) == ([], 1)
    assert updated["fields"] == [
        {"field": "displayName", "before": "A", "after": "B"},
        {"field": "labels", "before": labelled(zone="eu"), "after": []},
    ]
    assert await read(client, "a", "recordVersion concurrency { maxConcurrent }") == {
        "recordVersion": 2,
        "concurrency": {"maxConcurrent": 2},
    }


async def test_it_leaves_the_status_alone_unless_the_worker_is_archived(client):
    await apply(client, {"id": "paused"}, {"id": "archived"})
    await change_many(client, "setWorkersStatus", {"ids": ["paused"]}, status="PAUSED")
    await change_many(client, "archiveWorkers", {"ids": ["archived"]})

    payloads = await apply(client, {"id": "paused", "displayName": "P"}, {"id": "archived"})

    assert [each["worker"]["status"] for each in payloads] == ["PAUSED", "ACTIVE"]
    assert [each["field"] for each in payloads[1]["fields"]] == ["status", "archivedAt"]
    assert await listed(client) == ["archived", "paused"]


async def test_a_foreign_worker_another_id_or_another_kind_is_a_conflict(tenant, client):
    await apply(client, {"id": "a"})
    await apply(await tenant.client("other"), {"id": "foreign"})
    subject = {"kind": "EXTERNAL_SYSTEM", "ref": "a"}

    payloads = await apply(
        client,
        {"id": "foreign"},
        {"id": "b", "subject": subject},
        {"id": "a", "kind": "HUMAN"},
        {"id": "a", "subject": subject | {"ref": "new"}},
        {"subject": subject},
    )

    assert outcomes(payloads) == ["CONFLICT"] * 4 + ["UNCHANGED"]


async def test_it_pins_keeps_a_pin_that_is_left_out_and_checks_a_new_one(client):
    one, two = await publish(client, "1"), await publish(client, "2")
    agent = {"id": "a", "kind": "AI_AGENT", "subject": {"kind": "AGENT_DEFINITION", "ref": "d"}}

    pins = [one, two | {"hash": "wrong"}, None, two]
    payloads = await apply(client, agent, *(agent | {"definition": pin} for pin in pins), agent)

    assert outcomes(payloads) == [
        *("INVALID_INPUT", "CREATED", "DEFINITION_MISMATCH"),
        *("INVALID_INPUT", "UPDATED", "UNCHANGED"),
    ]
    assert await read(
        client, "a", "definition { version } history(first: 1) { ... on WorkerChanged { workerAction } }"
    ) == {
        "definition": {"version": "2"},
        "history": [{"workerAction": "REPINNED"}],
    }


async def test_a_dry_run_writes_nothing_and_says_what_then_happens_even_across_commits(client):
    await apply(client, {"id": "old"})
    workers = [
        {"id": "old", "displayName": "Old"},
        *({"id": f"w{number}"} for number in range(400)),
        {"id": "w0", "displayName": "Again"},
        {"id": "w1", "subject": {"kind": "EXTERNAL_SYSTEM", "ref": "another"}},
        {"id": "old", "displayName": "Old"},
        {"id": "bad", "maxConcurrent": -1},
    ]
    head = await client.query("{ cursor }")

    foretold = await apply(client, *workers, dry_run=True)

    assert (await client.query("{ cursor }"), await listed(client)) == (head, ["old"])
    assert outcomes(foretold[-4:]) == ["UPDATED", "CONFLICT", "UNCHANGED", "INVALID_INPUT"]
    assert await apply(client, *workers) == foretold


async def test_a_reader_may_try_what_its_principal_would_apply_and_cannot_apply_it(client, tenant):
    await apply(client, {"id": "mine"})
    await apply(await tenant.client("other"), {"id": "theirs"})
    reader = await tenant.client(scopes=["READ"])
    wanted = [{"id": "mine", "displayName": "B"}, {"id": "theirs", "displayName": "B"}, {"id": "new"}]
    before = await client.query("{ cursor }")

    tried = await apply(reader, *wanted, dry_run=True)

    assert outcomes(tried) == ["UPDATED", "CONFLICT", "CREATED"]
    assert tried == await apply(client, *wanted, dry_run=True)
    assert await reader.error_code("mutation { applyWorkers(inputs: []) { outcome } }") == "FORBIDDEN"
    assert await client.query("{ cursor }") == before
