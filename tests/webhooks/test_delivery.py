"""What a receiver gets, however it answers and whatever is put meanwhile."""

import base64
import json
from datetime import timedelta

import pytest
from standardwebhooks import WebhookVerificationError

from tests.support.client import Client
from tests.support.jwks import IdentityProvider
from tests.support.waiting import eventually
from tests.support.webhooks import TASKS, allowing, create, listed, put, submit, try_put, until_webhook
from tests.transport.wire import on_sqlite_alone

BODIES = "subscription { taskChanges { changes { taskId task { body } } } }"


def is_failing(webhook):
    return webhook["failingSince"]


async def head_of(client):
    return (await client.query("{ cursor }"))["cursor"]


async def until_delivered(client):
    head = await head_of(client)
    return await until_webhook(client, lambda webhook: webhook["cursor"] == head)


async def test_a_batch_is_signed_and_is_what_a_socket_gets(client, receiver):
    await submit(client)
    secret = await create(client, receiver.url)
    async with client.subscribe(TASKS) as stream:
        await submit(client)
        batch = await stream.next_batch()

    [call] = await receiver.until_calls(1)

    assert call.verify(secret) == {"data": {"taskChanges": batch}}
    assert call.headers["content-type"] == "application/json"
    assert (await until_delivered(client))["cursor"] == batch["cursor"]


async def test_delivering_logs_no_change_of_its_own(client, receiver):
    await create(client, receiver.url, document="subscription { changes { changes { cursor } } }")
    await submit(client)
    head = await head_of(client)

    await until_delivered(client)

    assert await head_of(client) == head
    assert receiver.taken() == [{"cursor": head}]


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (500, "The receiver answered 500."),
        (307, "The receiver answered 307, and redirects are not followed."),
        ("cut", "The receiver gave no valid HTTP answer."),
    ],
)
async def test_a_batch_is_tried_again_unchanged_before_any_later_one(client, receiver, answer, said):
    receiver.answer = answer
    await create(client, receiver.url)
    first = await submit(client)
    assert (await until_webhook(client, is_failing))["lastError"] == said
    later = await submit(client, 2)
    await receiver.until_calls(2)

    receiver.answer = 204
    await receiver.until_tasks(first + later)

    tries = [call for call in receiver.calls if call.changes[0]["taskId"] in first]
    assert len(tries) > 2
    assert {(call.id, call.body, call.path) for call in tries} == {(tries[0].id, tries[0].body, "/")}
    assert receiver.calls[-1].id != tries[0].id
    mended = await until_delivered(client)
    assert (mended["failingSince"], mended["lastError"]) == (None, None)


async def test_the_body_of_an_answer_is_not_waited_for(client, receiver):
    receiver.answer = "endless"
    await create(client, receiver.url)
    await submit(client)

    assert (await until_delivered(client))["lastError"] is None
    await eventually(lambda: not receiver.serving)


async def test_batches_are_bounded_in_changes_and_in_bytes(client, receiver):
    await create(client, receiver.url, paused=True)
    await create(client, f"{receiver.url}long", "long", BODIES, paused=True)
    ids = await submit(client, 20, body="x" * 10_000) + await submit(client, 1, body="x" * 100_000)
    ids += await submit(client, 250)

    for name, path in (("hook", "/"), ("long", "/long")):
        await put(client, name, paused=False)
        await receiver.until_tasks(ids, path)

    assert max(len(call.changes) for call in receiver.calls) == 100
    assert [len(call.changes) for call in receiver.calls if len(call.body) > 64 * 1024] == [1]


async def test_a_pending_batch_outlasts_a_pause_a_rotation_a_new_document_and_a_new_url(client, receiver):
    receiver.answer = lambda path: 200 if path == "/new" else 503
    old_secret = await create(client, receiver.url)
    first = await submit(client)
    await until_webhook(client, is_failing)
    assert (await put(client, paused=True))["failingSince"] is None
    later = await submit(client)
    new_secret = (await try_put(client, rotateSecret=True, document=BODIES))["secret"]

    await put(client, url=f"{receiver.url}new", paused=False)

    await receiver.until_tasks(first + later, "/new")
    refused, (again, last) = receiver.calls[0], receiver.calls[-2:]
    assert (again.id, again.body) == (refused.id, refused.body)
    assert last.changes == [{"taskId": later[0], "task": {"body": "job"}}]
    assert again.verify(old_secret) == again.verify(new_secret)
    with pytest.raises(WebhookVerificationError):
        refused.verify(new_secret)


async def test_a_call_that_succeeds_during_a_put_is_not_repeated(client, receiver):
    receiver.answer = "hang"
    await create(client, receiver.url)
    await submit(client)
    await receiver.until_calls(1)
    await put(client, url=f"{receiver.url}new")
    later = await submit(client)

    receiver.answer = 200
    receiver.release.set()

    await receiver.until_tasks(later, "/new")
    assert len(receiver.calls) == 2


async def test_a_replay_comes_under_new_ids_and_a_call_under_way_does_not_undo_it(client, receiver):
    start = await head_of(client)
    await create(client, receiver.url)
    first = await submit(client)
    await until_delivered(client)
    receiver.answer = "hang"
    second = await submit(client)
    earlier_ids = {call.id for call in await receiver.until_calls(2)}

    await put(client, after=start)
    receiver.answer = 200
    receiver.release.set()

    await receiver.until_tasks(first + first + second)
    assert not earlier_ids & {call.id for call in receiver.calls[2:]}


async def test_variables_filter_the_stream(client, receiver):
    wanted, other = await submit(client, 2)
    document = "subscription ($ids: [ID!]) { taskChanges(taskIds: $ids) { changes { taskId } } }"
    await create(client, receiver.url, document=document, variables={"ids": [wanted]})

    for task in (other, wanted):
        await client.mutate("cancelTask", id=task)

    await receiver.until_tasks([wanted])


async def test_it_reads_with_the_rights_of_the_token_that_last_put_it(tenant, client, receiver):
    await create(await tenant.client("ops", ["MODERATE"]), receiver.url, document=BODIES)
    await submit(client)
    await receiver.until_calls(1)

    await put(await tenant.client("ops", ["DISPATCH"]))
    await submit(client)

    assert [call.changes[0]["task"]["body"] for call in await receiver.until_calls(2)] == ["job", None]


async def test_it_pauses_when_its_token_is_revoked_and_a_new_one_resumes_it(tenant, client, receiver):
    leaver = await tenant.client("app", ["DISPATCH"])
    await create(leaver, receiver.url)
    await create(leaver, f"{receiver.url}idle", "idle", "subscription { leaseChanges { cursor } }")

    await client.mutate("revokeToken", id=leaver.token_id)
    missed = await submit(client)

    for name in ("hook", "idle"):
        paused = await until_webhook(client, lambda webhook: webhook["paused"], name)
        assert paused["lastError"] == f"The token that last put it, {leaver.token_id}, was revoked."
        assert paused["failingSince"]
    assert receiver.calls == []
    await put(await tenant.client("app", ["DISPATCH"]), paused=False)
    await receiver.until_tasks(missed)


@on_sqlite_alone
async def test_a_token_that_only_expires_leaves_it_running(tenant, client, receiver):
    brief = await tenant.client("app", ["DISPATCH"], lifetime=timedelta(seconds=3))
    await create(brief, receiver.url)

    async def has_expired():
        return "errors" in await brief.request("{ cursor }")

    await eventually(has_expired)
    await receiver.until_tasks(await submit(client))


async def test_a_deleted_webhook_is_tried_no_more_and_its_name_starts_afresh(client, receiver):
    receiver.answer = "hang"
    await create(client, receiver.url)
    await submit(client)
    await receiver.until_calls(1)
    await client.mutate("deleteWebhook", name="hook")
    await submit(client)

    secret = await create(client, f"{receiver.url}new")
    later = await submit(client)
    receiver.answer = 200
    receiver.release.set()

    await receiver.until_tasks(later, "/new")
    assert [call.path for call in receiver.calls] == ["/", "/new"]
    assert receiver.calls[1].verify(secret)


async def test_a_url_reaches_the_receiver_and_no_log_error_or_metric(posting_gateway, client, receiver):
    receiver.answer = 500
    host = f"localhost:{receiver.port}"
    secret = await create(client, f"http://user:s3cr3t%2F@{host}/s3cr3t?key=s3cr3t")
    await submit(client)
    failing = await until_webhook(client, is_failing)

    call = receiver.calls[0]
    assert (call.path, call.headers["host"]) == ("/s3cr3t?key=s3cr3t", host)
    assert call.headers["authorization"] == f"Basic {base64.b64encode(b'user:s3cr3t/').decode()}"
    metrics = await posting_gateway.http.get(f"{posting_gateway.base_url}/metrics", headers=client.headers)
    tenant = (await client.query("{ viewer { tenant } }"))["viewer"]["tenant"]
    assert f'muster_webhooks_failing{{tenant="{tenant}"}} 1.0' in metrics.text
    assert f"Webhook 'hook' of tenant '{tenant}' is failing" in posting_gateway.output()
    shown = posting_gateway.output() + metrics.text + failing["lastError"]
    assert not any(text in shown for text in ("s3cr3t", secret, "rivate"))
    assert secret not in json.dumps(await listed(client))


async def test_one_that_a_jwt_put_reads_with_its_rights(receiver, embed_gateway, tmp_path):
    with IdentityProvider() as provider:
        gateway = await embed_gateway(str(tmp_path / "muster.db"), settings=allowing(jwt=provider.settings))
        client = Client(gateway, provider.sign(scope="dispatch"))
        await create(client, receiver.url, document=BODIES)
        await submit(client, body="its own")

        [call] = await receiver.until_calls(1)

    assert [change["task"] for change in call.changes] == [{"body": "its own"}]
