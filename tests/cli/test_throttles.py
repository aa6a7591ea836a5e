"""`muster throttles`, and the throttles of `muster tasks`."""

import json

import pytest

from tests.cli.names import SHOWN, UNRULY, is_inert
from tests.cli.test_tasks import shown, submitted
from tests.support.delegations import Desk
from tests.support.gateway import complaint
from tests.support.programs import succeeded


async def put(muster, *arguments):
    return json.loads(succeeded(await muster("throttles", "put", *arguments, "--json")))


async def rows(muster, *options):
    return [line.split() for line in succeeded(await muster("throttles", "list", *options)).splitlines()[1:]]


async def test_a_limit_is_left_alone_unless_it_is_given_and_none_lifts_it(muster):
    rate = {"count": 100, "perSeconds": 600}
    made = await put(muster, "model", "--rate=100/10m")
    assert made == {"name": "model", "maxRunning": None, "rate": rate, "running": 0, "queued": 0}
    assert await put(muster, "model", "--max-running=0") == made | {"maxRunning": 0}
    assert await rows(muster) == [["model", "0", "(paused)", "100/10m", "0", "0"]]
    assert await put(muster, "model", "--rate=none") == made | {"maxRunning": 0, "rate": None}

    await put(muster, "model", "--max-running=none", "--rate=5/s")
    assert await rows(muster) == [["model", "none", "5/s", "0", "0"]]


async def test_a_task_says_which_throttle_holds_it_and_the_list_counts_by_key(muster, client):
    await put(muster, "customer", "--max-running=1")
    await put(muster, "model", "--rate=1/h")
    desk = await Desk.open(client, maxConcurrent=9)
    await submitted(muster, "--throttle=model", "--throttle=customer=a=b")
    await desk.begin()
    by_count, by_rate = [await submitted(muster, "--throttle", each) for each in ("customer=a=b", "model")]

    held = await shown(muster, by_count)
    assert held["Throttles"] == "customer=a=b"
    assert held["Waiting"] == "The throttle customer is full for the key a=b."
    assert "The throttle model has reached its rate, until 20" in (await shown(muster, by_rate))["Waiting"]
    assert await rows(muster, "--key=a=b") == [
        ["customer", "1", "none", "1", "1"],
        ["model", "none", "1/h", "0", "0"],
    ]


async def test_a_pause_says_how_to_resume_and_a_mistaken_one_shows(muster):
    await put(muster, "customer", "--max-running=2")
    task = await submitted(muster, "--throttle=customer=acme")

    paused, misspelt = [
        await muster("throttles", "put", each, "--max-running=0") for each in ("customer", "custmer")
    ]

    assert "--max-running 2" in paused.stderr
    assert (await shown(muster, task))["Waiting"] == "The throttle customer is paused."
    assert "a new throttle" in misspelt.stderr
    assert "each key has" in complaint(await muster("throttles", "put", "customer=acme", "--max-running=0"))


async def test_a_throttle_is_deleted_once_no_open_task_names_it(muster):
    await put(muster, "model")
    task = await submitted(muster, "--throttle=model")

    assert "1 open task" in complaint(await muster("throttles", "delete", "model"))
    succeeded(await muster("tasks", "cancel", task["id"]))
    assert succeeded(await muster("throttles", "delete", "model")) == "Deleted model.\n"
    assert succeeded(await muster("throttles", "list", "--json")) == "[]\n"
    assert "no throttle 'model'" in complaint(await muster("tasks", "submit", "--throttle=model"))


async def test_a_name_is_shown_and_not_obeyed(muster):
    for command in (["put", UNRULY], ["list"], ["delete", UNRULY]):
        output = succeeded(await muster("throttles", *command))
        assert SHOWN in output
        assert is_inert(output)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        *((f"--rate={each}", "--rate") for each in ("5", "5/10", "0/s", "5/0s", "1.5/s", "9999999999/s")),
        *((f"--max-running={each}", "--max-running") for each in ("-1", "many", "", "9999999999")),
        ("--rate=1/400d", "a year at most"),
    ],
)
async def test_a_bad_limit_is_named_and_makes_nothing(muster, option, cause):
    assert cause in complaint(await muster("throttles", "put", "model", option))
    assert await rows(muster) == []
