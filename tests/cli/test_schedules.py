"""`muster schedules`."""

import json
import re

import pytest

from tests.cli.names import SHOWN, UNRULY, is_inert
from tests.docs.manual import block, calls
from tests.support.gateway import complaint
from tests.support.programs import succeeded
from tests.support.schedules import LEAP_DAYS, count_tasks, create, read_schedule
from tests.support.tasks import read_task
from tests.support.waiting import eventually


async def shown(muster, name="nightly"):
    lines = succeeded(await muster("schedules", "show", name)).splitlines()
    return dict(re.split(r"  +", line.strip(), maxsplit=1) for line in lines)


async def test_the_commands_of_the_manual(muster, client):
    page = "docs/how-to/schedule-tasks.md"
    script = block("sh", page, "--cron") + block("sh", page, "trigger")

    put, show, trigger, pause, resume, listed, delete = [
        succeeded(await muster(*arguments)) for arguments in calls("muster", script)
    ]

    assert re.fullmatch(r"nightly is next due at \S+T0[01]:[03]0:00Z\.\n", put)
    assert "capability report" in show
    assert await read_task(client, {"id": trigger.strip()}, "body") == {"body": {"report": "sales"}}
    assert (pause, resume) == ("nightly is paused.\n", put)
    assert re.search(r"nightly +30 2 \* \* \* +Europe/Berlin +\S+Z +QUEUED", listed)
    assert delete == "nightly is deleted.\n"
    assert await read_schedule(client) is None


async def test_put_changes_what_is_given_unless_told_to_replace_the_task(muster):
    options = "--title Report --label team=sales --attempts 3 --timeout 1m --expires-in 2h --overlap allow"
    succeeded(await muster("schedules", "put", "nightly", "job", "--cron", LEAP_DAYS, *options.split()))

    succeeded(await muster("schedules", "put", "nightly", "--time-zone", "Asia/Tokyo", "--paused"))
    kept = await shown(muster)
    edited = json.loads(
        succeeded(await muster("schedules", "put", "nightly", "[1]", "--priority=1", "--json"))
    )
    replaced = json.loads(
        succeeded(await muster("schedules", "put", "nightly", "[2]", "--replace", "--json"))
    )

    assert kept.items() >= {"Zone": "Asia/Tokyo", "Overlap": "ALLOW", "Paused": "yes", "Body": "job"}.items()
    assert [kept[row] for row in ("Title", "Attempts", "Timeout", "Expires in")] == [
        "Report",
        "3",
        "60 s",
        "7200 s",
    ]
    assert (edited["body"], edited["template"]["title"], edited["template"]["priority"]) == ([1], "Report", 1)
    assert (replaced["body"], replaced["template"]["title"], replaced["paused"]) == ([2], None, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["put", "new", "--cron", LEAP_DAYS, "--capability", "gpu"], "with a body is needed"),
        (["put", "new", "job"], "`cron` is needed"),
        (["put", "nightly", "--cron", "0 25 * * *"], "`cron` has a bad hour"),
        *(
            ([command, "absent"], "no schedule")
            for command in ("show", "pause", "resume", "trigger", "delete")
        ),
    ],
)
async def test_a_mistake_is_named_and_changes_nothing(muster, client, arguments, words):
    before = await create(client)

    assert words in complaint(await muster("schedules", *arguments))
    assert await read_schedule(client) == before


async def test_a_trigger_with_a_key_is_repeatable_and_can_wait(muster, client):
    await create(client)
    task_id = succeeded(await muster("schedules", "trigger", "nightly", "--key", "k")).strip()
    await client.mutate("cancelTask", id=task_id)

    waited = await muster("schedules", "trigger", "nightly", "--key", "k", "--wait")

    assert (waited.returncode, await count_tasks(client)) == (4, 1)


async def test_it_says_why_a_schedule_paused_and_hides_anothers_body(muster, tenant, client):
    leaver = await tenant.client("leaver")
    await create(leaver)
    await client.mutate("revokeToken", id=leaver.token_id)

    async def listed_as_revoked():
        return "was revoked" in succeeded(await muster("schedules", "list"))

    await eventually(listed_as_revoked)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MUSTER_TOKEN", (await tenant.client("reader", ["READ"])).token)
        rows = await shown(muster)
    assert leaver.token_id in rows["Paused"]
    assert rows["Body"] == "(not shown to this token)"


async def test_an_unruly_name_stays_text(muster):
    for command, *rest in (
        ["put", UNRULY, "job", "--cron", LEAP_DAYS],
        ["list"],
        ["show", UNRULY],
        ["delete", UNRULY],
    ):
        output = succeeded(await muster("schedules", command, *rest))
        assert SHOWN in output
        assert is_inert(output)
