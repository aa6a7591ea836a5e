import json
import re
import shlex
from pathlib import Path

from tests.cli.names import SHOWN, UNRULY, is_inert
from tests.support.gateway import complaint
from tests.support.programs import succeeded
from tests.support.workers import register, report


async def listed(muster, *options):
    return [each["id"] for each in json.loads(succeeded(await muster("workers", "list", "--json", *options)))]


async def test_list_pages_through_everything_or_up_to_a_limit(muster, client):
    ids = [f"w{number:03}" for number in range(205)]
    inputs = [{"id": id, "kind": "HUMAN", "subject": {"kind": "HUMAN_PRINCIPAL", "ref": id}} for id in ids]
    await client.query(
        "mutation ($i: [RegisterWorkerInput!]!) { registerWorkers(inputs: $i) { created } }", i=inputs
    )
    assert await listed(muster) == ids
    assert await listed(muster, "--limit", 101) == ids[:101]


async def test_each_filter_narrows_the_list(muster, client):
    await register(client, "ready", capabilities=[{"ref": "gpu", "hash": "1"}])
    await report(client, "ready", 1)
    await register(client, "person", kind="HUMAN", subject={"kind": "HUMAN_PRINCIPAL", "ref": "reviewer"})
    succeeded(await muster("workers", "pause", "person"))
    for option in ("--can-bid", "--capability=gpu", "--status=active", "--subject-kind=external_system"):
        assert await listed(muster, option) == ["ready"], option
    for option in ("--cannot-bid", "--kind=human", "--reason=paused", "--search=review"):
        assert await listed(muster, option) == ["person"], option
    table = succeeded(await muster("workers", "list"))
    assert re.search(r"person +HUMAN +0 +PAUSED, NOT_READY.*\nready .* can bid", table)


async def test_labels_owners_and_the_archive_narrow_the_list(muster, tenant):
    for worker, *labels in [
        ("a", "zone=eu", "gpu="),
        ("b", "zone=us"),
        ("c", "zone=a=b"),
        ("old", "zone=eu"),
    ]:
        succeeded(
            await muster(
                "workers", "register", worker, "--id", worker, *(f"--label={each}" for each in labels)
            )
        )
    await register(await tenant.client("other"), "theirs")
    succeeded(await muster("workers", "archive", "old"))

    for options, expected in {
        "--label zone": ["a", "b", "c"],
        "--label zone=eu --label zone=us": ["a", "b"],
        "--label zone --label gpu": ["a"],
        "--label zone=a=b": ["c"],
        "--label zone=": [],
        "--owner other": ["theirs"],
        "--archived": ["old"],
    }.items():
        assert await listed(muster, *options.split()) == expected, options
    assert re.search(r"\na .* gpu=, zone=eu", succeeded(await muster("workers", "list")))
    assert "Labels" not in succeeded(await muster("workers", "list", "--owner", "other"))
    assert re.search(
        r"Archived +20.*Labels +zone=eu", succeeded(await muster("workers", "show", "old")), re.DOTALL
    )


async def test_the_list_takes_an_order(muster, client):
    for worker, name in [("b", "Z"), ("c", "X"), ("a", "Y")]:
        await register(client, worker, displayName=name)
    await report(client, "c", 1)

    assert await listed(muster, "--order-by", "display_name") == ["c", "a", "b"]
    assert await listed(muster, "--order-by", "created_at", "--descending", "--limit", 2) == ["a", "c"]
    table = succeeded(await muster("workers", "list", "--order-by", "last_seen_at"))
    assert re.search(r"Last seen *\nc .*:\d\dZ", table)


async def test_register_sends_every_option_and_converges(muster, client):
    published = await client.mutate(
        "publishDefinition",
        "definition { definitionId version hash }",
        definitionId="d",
        version="1",
        content="x",
    )
    pin = published["definition"]
    command = shlex.split(
        "workers register d --id agent --kind ai_agent --subject-kind agent_definition --name Agent "
        f"--max-concurrent 2 --readiness-ttl 9 --capability gpu=1 --account books --label zone=eu "
        f"--archive-after 2h --definition d 1 {pin['hash']}"
    )
    worker = json.loads(succeeded(await muster(*command, "--json")))
    expected = {
        "displayName": "Agent",
        "definition": pin,
        "concurrency": {"current": 0, "maxConcurrent": 2},
        "readinessTtlSeconds": 9,
        "capabilities": [{"ref": "gpu", "hash": "1"}],
        "settlementAccountRef": "books",
        "labels": [{"key": "zone", "value": "eu"}],
        "archiveAfterSeconds": 7200,
    }
    assert {name: worker[name] for name in expected} == expected
    assert succeeded(await muster(*command)) == "agent is already registered.\n"
    conflict = complaint(await muster(*command, "--name", "Other"))
    assert "muster workers apply" in conflict
    assert "updateWorker" not in conflict


async def test_registering_an_archived_worker_says_that_it_is_back_and_what_changed(muster):
    command = ("workers", "register", "host", "--id", "w")
    succeeded(await muster(*command, "--name", UNRULY, "--label", "zone=eu"))
    succeeded(await muster("workers", "archive", "w"))

    heading, *lines = succeeded(await muster(*command)).splitlines()

    assert heading == "w is back from the archive."
    assert {f"displayName: {SHOWN} -> (none)", "label.zone: eu -> (none)", "status: DISABLED -> ACTIVE"} <= {
        line.strip() for line in lines
    }
    assert succeeded(await muster(*command)) == "w is already registered.\n"
    succeeded(await muster("workers", "archive", "w"))
    for_a_script = await muster(*command, "--json")
    assert json.loads(succeeded(for_a_script))["archivedAt"] is None
    assert for_a_script.stderr.startswith(heading)
    for verb in ("disable", "archive"):
        succeeded(await muster("workers", verb, "w"))
    assert succeeded(await muster(*command)).startswith("w is back from the archive, and still disabled.")


async def test_status_changes_need_no_version(muster, client):
    await register(client, "w")
    for verb, status in [("pause", "PAUSED"), ("resume", "ACTIVE"), ("disable", "DISABLED")]:
        succeeded(await muster("workers", verb, "w", "--note", verb))
        stored = await client.query('{ worker(id: "w") { status statusNote } }')
        assert stored["worker"] == {"status": status, "statusNote": verb}
    assert "muster workers resume" in complaint(await muster("workers", "pause", "w"))


async def test_refusals_say_what_to_do(muster, tenant, monkeypatch):
    await register(await tenant.client("other"), "theirs")
    monkeypatch.setenv("MUSTER_TOKEN", (await tenant.client(scopes=["WRITE"])).token)
    assert "token of its owner" in complaint(await muster("workers", "pause", "theirs"))
    assert "muster workers list" in complaint(await muster("workers", "show", "missing"))
    monkeypatch.setenv("MUSTER_TOKEN", "wrong")
    assert "Set MUSTER_TOKEN" in complaint(await muster("workers", "list"))


async def test_an_unruly_name_shows_as_text(muster):
    outputs = [
        complaint(await muster("workers", "show", UNRULY)),
        succeeded(
            await muster(
                "workers", "register", UNRULY, "--id", UNRULY, "--name", UNRULY, "--label", f"k={UNRULY}"
            )
        ),
        succeeded(await muster("workers", "pause", UNRULY, "--note", UNRULY)),
        succeeded(await muster("workers", "list")),
        succeeded(await muster("workers", "show", UNRULY)),
    ]
    assert [output.count(SHOWN) for output in outputs] == [1, 1, 1, 3, 5]
    as_json = succeeded(await muster("workers", "show", UNRULY, "--json"))
    assert json.loads(as_json)["displayName"] == UNRULY
    misused = complaint(await muster("workers", "show", "w", UNRULY))
    assert r"[red]a[/nope]:fire:<b>\x1b[2J\x9b1m" in misused  # Typer's own message.
    assert [output for output in [*outputs, as_json] if not is_inert(output)] == []


async def test_the_shell_completes_commands_and_choices(muster, monkeypatch):
    monkeypatch.setenv("_MUSTER_COMPLETE", "complete_bash")
    for typed, offered in [("muster watch rea", "readiness"), ("muster workers list --status pa", "paused")]:
        monkeypatch.setenv("COMP_WORDS", typed)
        monkeypatch.setenv("COMP_CWORD", str(typed.count(" ")))
        assert succeeded(await muster()).lower().split() == [offered]


async def test_the_guides_commands_run(muster, monkeypatch, gateway):
    monkeypatch.chdir(Path(__file__).parents[2])
    guide = Path("docs/reference/cli.md").read_text().replace('"$MUSTER_URL"', gateway.url)
    # A live query never ends, and the tasks' commands need a shell and a worker.
    commands = re.findall(r"^muster (?!query --live|tasks)(.*)", guide, re.MULTILINE)
    assert commands
    for command in commands:
        assert succeeded(await muster(*shlex.split(command)))
