"""`muster workers apply`, against a gateway."""

import asyncio
import csv
import io
import json
from pathlib import Path

import pytest

from muster.cli.workers.plans import make_plan
from tests.cli.names import SHOWN, UNRULY, is_inert
from tests.cli.processes import running
from tests.support.gateway import complaint
from tests.support.programs import succeeded
from tests.support.waiting import PATIENCE
from tests.support.workers import register

EXAMPLES = Path(__file__).parents[2] / "examples"
HEADER = ["id", "name", "kind", "maxConcurrent", "capabilities", "label.fleet", "label.region"]
KEPT = ("kind", "subject", "displayName", "concurrency", "capabilities", "labels", "status")
PRUNE = ("--prune", "fleet=ci")


def rows_of(count):
    return [
        [f"{number:03}", f'Büro "{number}", west', "service_account", "2", "linux=v1, gpu=1.10", "ci", "no"]
        for number in range(count)
    ]


def table(rows, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([header, *rows])
    return text.getvalue()


def counts(report):
    return tuple(report[name] for name in ("created", "updated", "archived", "unchanged"))


@pytest.fixture
def apply(muster, tmp_path):
    async def apply(text, *options, name="fleet.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return await muster("workers", "apply", tmp_path / name, *options)

    return apply


@pytest.fixture
def fleet(muster):
    async def fleet(*options):
        workers = json.loads(succeeded(await muster("workers", "list", "--json", *options)))
        return {worker["id"]: {name: worker[name] for name in KEPT} for worker in workers}

    return fleet


async def cursor_of(client):
    return (await client.query("{ cursor }"))["cursor"]


@pytest.mark.heavy
async def test_500_workers_are_applied_edited_reverted_and_pruned_as_each_dry_run_says(apply, fleet, client):
    async def rehearse_and_apply(rows):
        before = await cursor_of(client)
        rehearsed = json.loads(succeeded(await apply(table(rows), *PRUNE, "--json", "--dry-run")))
        assert await cursor_of(client) == before
        done = json.loads(succeeded(await apply(table(rows), *PRUNE, "--json")))
        assert rehearsed == done | {"dryRun": True}
        return counts(done)

    assert await rehearse_and_apply(rows_of(500)) == (500, 0, 0, 0)
    original = await fleet()
    assert original["007"] == {
        "kind": "SERVICE_ACCOUNT",
        "subject": {"kind": "EXTERNAL_SYSTEM", "ref": "007"},
        "displayName": 'Büro "7", west',
        "concurrency": {"current": 0, "maxConcurrent": 2},
        "capabilities": [{"ref": "gpu", "hash": "1.10"}, {"ref": "linux", "hash": "v1"}],
        "labels": [{"key": "fleet", "value": "ci"}, {"key": "region", "value": "no"}],
        "status": "ACTIVE",
    }

    edited = rows_of(501)[10:]
    edited[0][1:] = ["", "service_account", "", "", "ci", ""]
    edited[1][3] = "0"
    assert await rehearse_and_apply(edited) == (1, 2, 10, 488)
    assert (await fleet())["010"] == original["010"] | {
        "displayName": None,
        "concurrency": {"current": 0, "maxConcurrent": None},
        "capabilities": [],
        "labels": [{"key": "fleet", "value": "ci"}],
    }

    assert await rehearse_and_apply(rows_of(500)) == (0, 12, 1, 488)
    assert await fleet() == original

    assert await rehearse_and_apply(rows_of(1)) == (0, 0, 499, 1)
    assert list(await fleet()) == ["000"]


async def test_files_as_they_are_really_saved_give_the_same_result(apply):
    rows = rows_of(8)
    plain = table(rows)
    succeeded(await apply(plain))
    forms = {
        "semicolons": table(rows, delimiter=";"),
        "tabs": table(rows, delimiter="\t"),
        "all quoted": table(rows, quoting=csv.QUOTE_ALL),
        "from Windows": "\ufeff" + table(rows, lineterminator="\r\n"),
        "from an old Mac": table(rows, lineterminator="\r"),
        "upper case": table(rows, [name.upper() for name in HEADER]).replace("service_a", "SERVICE_A"),
        "title case": plain.replace("maxConcurrent", "Max Concurrent").replace(
            "label.region", "Label.Region"
        ),
        "empty rows": "\n" + plain.replace("\n", "\n,,,,,,\n\n"),
        "a title": 'Our fleet; by id,,,,,,\n"Exported" today,2026-01-02\n\n' + plain,
        "a separator line": "sep=;\n" + table(rows, delimiter=";"),
        "comments": "# id, name and more\n" + plain + "# The end\n",
        "spare columns": table([["", *row, ""] for row in rows], ["", *HEADER, ""]),
        "padded cells": table([[f" {cell}\xa0" for cell in row] for row in rows]),
        "two files joined": table(rows[:4]) + table(rows[4:]),
        "formatted numbers": plain.replace(",2,", ",2.00,"),
    }
    for form, text in forms.items():
        assert text != plain
        assert succeeded(await apply(text, *PRUNE)) == "0 created, 0 updated, 0 archived, 8 unchanged.\n", (
            form
        )


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        (3, "many", "whole number"),
        (0, "000", "also on line 3"),
        (0, "clm_1", "clm_"),
        (0, "theirs", "principal"),
    ],
)
async def test_a_bad_row_is_named_by_its_line_and_nothing_is_changed(
    apply, tenant, client, column, cell, cause
):
    await register(await tenant.client("other"), subject={"kind": "EXTERNAL_SYSTEM", "ref": "theirs"})
    await register(client, "prunable", labels=[{"key": "fleet", "value": "ci"}])
    before = await cursor_of(client)
    rows = rows_of(520)  # The bad row is in a later request than the first.
    rows[1][1] = "two\nlines"
    rows[510][column] = cell

    message = complaint(await apply("A title\n" + table(rows), *PRUNE))

    assert "fleet.csv, line 514: " in message
    assert cause in message
    assert await cursor_of(client) == before


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", ""), ("a.csv", "id,name\n,\n"), ("a.yaml", "# None\n"), ("a.json", "[]")]
)
async def test_a_file_with_no_rows_prunes_nothing(apply, fleet, name, text):
    succeeded(await apply(table(rows_of(1))))
    assert "no workers" in complaint(await apply(text, *PRUNE, name=name))
    assert list(await fleet()) == ["000"]


async def test_a_disabled_worker_that_is_pruned_and_reverted_is_still_disabled(apply, muster, fleet):
    succeeded(await apply(table(rows_of(3))))
    succeeded(await muster("workers", "disable", "001"))
    before = await fleet()

    assert "2 archived" in succeeded(await apply(table(rows_of(1)), *PRUNE))
    succeeded(await apply(table(rows_of(3)), *PRUNE))

    assert await fleet() == before


WHOLE = {
    "f.csv": "id,label.fleet,name,maxConcurrent\na,ci,A,16\nb,ci,B,16\nc,ci,C,16\n",
    "f.yaml": "".join(
        f"- id: {id}\n  capabilities:\n  - linux\n  - gpu\n"
        "  labels:\n    fleet: ci\n    zone: eu\n  maxConcurrent: 16\n"
        for id in ("a", "b2", "c")
    ),
    "f.json": json.dumps([{"id": id, "labels": {"fleet": "ci"}} for id in "abc"], indent=1),
}


@pytest.mark.parametrize(
    ("name", "end", "line"),
    [
        ("f.csv", "b,ci", 3),
        ("f.csv", "b,ci,B,", 3),
        ("f.csv", "b,ci,B,1", 3),
        ("f.yaml", "16\n- ", 9),
        ("f.yaml", "- id: b", 9),
        ("f.yaml", "- id: b2\n", 9),
        ("f.yaml", "- id: b2\n  capabilities:\n  - linux\n", 9),
        ("f.yaml", "b2\n  capabilities:\n  - linux\n  - gpu\n  labels:\n    fleet: ci\n    zone: eu\n", 9),
        ("f.json", '"id": "b",\n', 10),
    ],
)
async def test_a_file_that_is_cut_off_within_a_worker_prunes_nothing(apply, fleet, name, end, line):
    whole = WHOLE[name]
    succeeded(await apply(whole, name=name))
    before = await fleet()

    message = complaint(await apply(whole[: whole.index(end) + len(end)], *PRUNE, name=name))

    assert f"line {line}: " in message
    assert "cut off" in message
    assert await fleet() == before


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("f.csv", "id,label.fleet,name,maxConcurrent\na,ci,A,16"),
        ("f.csv", "id,label.fleet,name,maxConcurrent\na,ci,Renamed,16"),
        ("f.csv", "id,label.fleet,name,maxConcurrent\na,ci,,1\n"),
        ("f.yaml", "- id: a\n  labels: {fleet: ci, zone: us}\n  maxConcurrent: 1\n"),
        ("f.yaml", "- id: a\n  labels: {fleet: ci}\n...\n"),
        ("f.yaml", "- {id: a, labels: {fleet: ci}}"),
    ],
)
async def test_a_file_that_is_whole_prunes_though_its_last_worker_changes(apply, name, text):
    succeeded(await apply(WHOLE[name], name=name))
    assert "2 archived" in succeeded(await apply(text, *PRUNE, name=name))


async def test_a_capability_with_no_hash_is_as_register_makes_it(apply, muster):
    succeeded(
        await muster("workers", "register", "a", "--id", "a", "--capability=billing", "--capability=french")
    )
    assert "1 unchanged" in succeeded(
        await apply("- id: a\n  capabilities: [billing, french]", name="f.yaml")
    )


async def test_it_prints_what_differs_field_by_field(apply):
    succeeded(await apply("id,name,maxConcurrent,label.fleet,label.zone\na,A,1,ci,eu\nb,,,ci,\nc,,,ci,\n"))
    edited = "id,name,maxConcurrent,label.fleet,label.zone\na,,0,ci,us\nb,,,ci,\nd,,,,eu\n"

    assert succeeded(await apply(edited, *PRUNE, "--dry-run")).splitlines() == [
        "~ a",
        "    displayName: A -> (none)",
        "    maxConcurrent: 1 -> 0",
        "    label.zone: eu -> us",
        "+ d",
        "    kind: EXTERNAL_WORK_SYSTEM",
        "    subject: EXTERNAL_SYSTEM d",
        "    owningPrincipal: owner",
        "    status: ACTIVE",
        "    label.zone: eu",
        "- c",
        "1 created, 1 updated, 1 archived, 1 unchanged. This was a dry run: nothing was changed.",
    ]


async def test_an_absent_column_is_left_alone_and_labels_are_set_as_a_whole(apply, fleet):
    succeeded(await apply("id,name,label.a,label.b\nw,Kept,1,2\n"))

    finished = await apply("id,label.b\nw,3\n")

    worker = (await fleet())["w"]
    assert (worker["displayName"], worker["labels"]) == ("Kept", [{"key": "b", "value": "3"}])
    [notice] = finished.stderr.splitlines()
    assert "`displayName`, so it stays set on 1 worker" in notice


async def test_a_key_that_is_removed_from_one_entry_is_cleared(apply, fleet):
    succeeded(await apply("- {id: a, name: A}\n- {id: b, name: B}\n", name="f.yml"))
    succeeded(await apply("- {id: a, name: A}\n- {id: b}\n", name="f.yml"))
    assert [worker["displayName"] for worker in (await fleet()).values()] == ["A", None]


async def test_pruning_spares_other_owners_other_labels_and_the_files_own(apply, fleet, tenant, client):
    in_fleet = [{"key": "fleet", "value": "ci"}]
    await register(await tenant.client("other"), "theirs", labels=in_fleet)
    await register(client, "elsewhere", labels=[{"key": "fleet", "value": "lab"}])
    await register(client, "by-ref", labels=in_fleet, subject={"kind": "EXTERNAL_SYSTEM", "ref": "host"})
    await register(client, "gone", labels=in_fleet)
    assert "MODERATE" in (await client.query("{ viewer { scopes } }"))["viewer"]["scopes"]

    succeeded(await apply("ref\nhost\n", *PRUNE))

    assert list(await fleet("--archived")) == ["gone"]
    assert "KEY=VALUE" in complaint(await apply("ref\nhost\n", "--prune", "fleet"))


@pytest.mark.parametrize("labels", ["fleet=lab", "fleet=ci fleet=lab", "fleet=ci zone=us"])
async def test_pruning_by_labels_that_no_row_has_is_refused(apply, fleet, labels):
    header = "id,label.fleet,label.zone\n"
    succeeded(await apply(header + "ci-us,ci,us\nlab,lab,us\n"))
    options = [f"--prune={label}" for label in labels.split()]

    for dry_run in ([], ["--dry-run"]):
        refused = await apply(header + "a,ci,eu\nb,web,us\n", *options, *dry_run)
        assert "No worker in the file has the label" in complaint(refused)
    assert list(await fleet()) == ["ci-us", "lab"]


async def test_a_pruned_worker_has_every_label_of_prune(apply, fleet):
    header = "id,label.fleet,label.zone\n"
    succeeded(await apply(header + "both,ci,eu\nci,ci,us\neu,lab,eu\n"))
    succeeded(await apply(header + "a,ci,eu\n", *PRUNE, "--prune", "zone=eu"))
    assert list(await fleet("--archived")) == ["both"]


async def test_a_dry_run_makes_up_no_id(apply):
    rehearsed = json.loads(succeeded(await apply("ref\nhost\n", "--json", "--dry-run")))
    done = json.loads(succeeded(await apply("ref\nhost\n", "--json")))
    assert rehearsed["changes"][0]["id"] is None
    assert done["changes"][0]["id"].startswith("wkr_")


async def test_a_definition_is_pinned_and_pinned_anew(apply, client):
    for version in ("1.9", "1.10"):
        published = await client.mutate(
            "publishDefinition", "definition { hash }", definitionId="d", version=version, content=version
        )
        pin = f"d {version} {published['definition']['hash']}"
        printed = succeeded(
            await apply(f"id,ref,kind,subject kind,definition\na,d,AI agent,agent_definition,{pin}")
        )
        assert f" {pin}\n" in printed
    assert "1 updated" in printed


@pytest.mark.parametrize("limits", [{"bulk_size": 7}, {"request_bytes": 2_000}])
async def test_a_file_past_the_gateways_limits_is_sent_in_parts(
    apply, embed_gateway, database, monkeypatch, limits
):
    gateway = await embed_gateway(database, settings={"gateway": {"limits": limits}})
    monkeypatch.setenv("MUSTER_URL", gateway.url)
    monkeypatch.setenv("MUSTER_TOKEN", (await gateway.tenant().client()).token)
    rows = rows_of(30)

    assert "30 created" in succeeded(await apply(table(rows)))
    assert "29 archived" in succeeded(await apply(table(rows[:1]), *PRUNE))
    rows[20][1] = "x" * 2_000
    assert "line 22: 020: " in complaint(await apply(table(rows)))


async def test_a_row_that_turns_bad_after_the_dry_run_is_named_and_stops_the_pruning(
    apply, fleet, tenant, monkeypatch
):
    succeeded(await apply("id,label.fleet\nold,ci\n"))
    rival, loop = await tenant.client("rival"), asyncio.get_running_loop()

    async def plan_and_be_overtaken(*arguments):
        plan = await make_plan(*arguments)
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(register(rival, "b"), loop))
        return plan

    monkeypatch.setattr("muster.cli.workers.apply.make_plan", plan_and_be_overtaken)
    finished = await apply("id,label.fleet\na,ci\nb,ci\n", *PRUNE)

    assert finished.returncode == 1
    assert "1 created" in finished.stdout
    assert "line 3: b: " in finished.stderr
    assert "only in part" in finished.stderr
    assert list(await fleet()) == ["a", "b", "old"]


@pytest.mark.heavy
async def test_the_examples_agree_and_standard_input_needs_a_format(muster, client):
    succeeded(await muster("workers", "apply", EXAMPLES / "fleet.csv"))
    assert "--format" in complaint(await muster("workers", "apply", "-"))

    async with running(client, "workers", "apply", "-", "--format", "yaml") as process:
        output = await asyncio.wait_for(process.communicate((EXAMPLES / "fleet.yaml").read_bytes()), PATIENCE)

    assert output == (b"0 created, 0 updated, 0 archived, 3 unchanged.\n", b"")


async def test_unruly_text_shows_as_text(apply):
    worker = {"id": UNRULY, "name": UNRULY, "labels": {UNRULY: UNRULY}}
    outputs = [
        succeeded(await apply(json.dumps([worker]), name="f.json")),
        complaint(await apply(json.dumps([worker, worker]), name="f.json")),
    ]
    assert [output.count(SHOWN) for output in outputs] == [5, 1]
    assert all(map(is_inert, outputs))


async def test_a_dry_run_with_pruning_needs_only_to_read(apply, tenant, monkeypatch):
    succeeded(await apply(table(rows_of(3))))
    monkeypatch.setenv("MUSTER_TOKEN", (await tenant.client(scopes=["READ"])).token)

    report = json.loads(succeeded(await apply(table(rows_of(2)), *PRUNE, "--dry-run", "--json")))

    assert counts(report) == (0, 0, 1, 2)
    refused = await apply(table(rows_of(4)))
    assert (refused.returncode, "WRITE" in refused.stderr) == (1, True)
