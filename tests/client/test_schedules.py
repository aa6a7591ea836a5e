"""The client's calls for schedules."""

from datetime import UTC, date, datetime

import pytest

from muster.client import Escalation, PayloadError, connect_sync
from tests.support.schedules import LEAP_DAYS
from tests.transport.wire import on_sqlite_alone

pytestmark = on_sqlite_alone


async def test_a_schedule_is_put_operated_and_deleted(muster):
    made = await muster.schedules.put("leap", date(2030, 1, 2), cron=LEAP_DAYS, title="Leap", priority=2)
    assert (made.owner, made.body, made.next_at.day) == ("owner", "2030-01-02", 29)
    assert [each async for each in muster.schedules.list()] == [made]

    await muster.schedules.put("leap", time_zone="Asia/Tokyo")
    assert (await muster.schedules.pause("leap")).next_at is None
    assert await muster.schedules.next_times("leap", 1, after=datetime(2033, 1, 1, tzinfo=UTC)) == [
        datetime(2036, 2, 28, 15, tzinfo=UTC)
    ]
    task = await muster.schedules.trigger("leap")
    assert (task.title, task.priority, task.body) == ("Leap", 2, "2030-01-02")
    assert (await muster.schedules.resume("leap")).last_task_id == task.id

    await muster.schedules.delete("leap")
    with pytest.raises(PayloadError, match="There is no schedule `leap`"):
        await muster.schedules.get("leap")


async def test_a_put_keeps_all_of_the_task_that_it_is_not_given(muster):
    async def stored():
        document = """{ schedule(name: "leap") { body template {
            selector { kinds capabilities } title labels { key value } priority timeoutSeconds
            retry { maxAttempts backoffMs } escalations { afterSeconds priority } budget { tokens }
            expiresInSeconds fairnessKey throttles { name key }
        } } }"""
        schedule = (await muster.execute(document))["schedule"]
        return {"body": schedule["body"], **schedule["template"]}

    await muster.throttles.put("model")
    terms = {"title": "Leap", "labels": {"team": "sales"}, "priority": 2, "timeout": 5, "expires_in": 60}
    terms |= {
        "attempts": 3,
        "backoff": 2,
        "budget": {"tokens": 9},
        "fairness_key": "acme",
        "throttles": ["model"],
    }
    escalations = [Escalation(after=30, priority=5)]
    await muster.schedules.put(
        "leap", "old", cron=LEAP_DAYS, capabilities=["report"], escalations=escalations, **terms
    )
    before = await stored()

    await muster.schedules.put("leap", "new")
    assert await stored() == before | {"body": "new"}

    await muster.schedules.put("leap", attempts=4, kinds=["HUMAN"], fairness_key=None, timeout=None)
    assert await stored() == before | {
        "body": "new",
        "retry": {"maxAttempts": 4, "backoffMs": 2_000},
        "selector": {"kinds": ["HUMAN"], "capabilities": None},
        "fairnessKey": None,
        "timeoutSeconds": None,
    }


async def test_options_that_would_be_dropped_are_refused(muster):
    with pytest.raises(TypeError, match="`fairness_key`"):
        await muster.schedules.put("leap", "job", cron=LEAP_DAYS, fairness_key=17)
    with pytest.raises(TypeError, match="Unexpected `delay`"):
        await muster.schedules.put("leap", "job", cron=LEAP_DAYS, delay=5)


async def test_the_blocking_client_has_the_same_calls(client):
    with connect_sync(client.gateway.url, client.token) as sync:
        sync.workers.register("bot")
        made = sync.schedules.put("leap", 0, cron=LEAP_DAYS)
        assert list(sync.schedules.list()) == [made] == [sync.schedules.get("leap")]
        assert sync.schedules.pause("leap").paused
        assert sync.schedules.next_times("leap")[0] == sync.schedules.resume("leap").next_at
        with sync.workers.serving("bot", lambda run: run.body + 1):
            assert sync.schedules.trigger("leap").result(timeout=20) == 1
        sync.schedules.delete("leap")
        assert list(sync.schedules.list()) == []
