"""Putting, listing and deleting webhooks, and who may."""

from datetime import UTC, datetime, timedelta

import pytest

from muster.model.callers import Caller
from muster.model.cursors import Cursor
from muster.model.webhooks import PutWebhook, Stream, retry_seconds
from tests.support.client import Client
from tests.support.delegations import code_of
from tests.support.webhooks import IDLE, TASKS, create, listed, put, try_put
from tests.support.workers import register

URL = "http://127.0.0.1/hook"
BY_IDS = "subscription ($ids: [ID!]!) { taskChanges(taskIds: $ids) { cursor } }"
FOREIGN_CURSOR = "00000000-000000000000-000000000000"
# The field that is blamed, and the words that name the cause.
REFUSED = [
    ({"document": "{ cursor }"}, "document", "a query, and not a subscription"),
    ({"document": 'mutation { deleteWebhook(input: {name: "a"}) { secret } }'}, "document", "a mutation"),
    ({"document": "subscription { live { cursor } }"}, "document", "`live` has no cursor"),
    ({"document": "subscription { changes { nothing } }"}, "document", "Cannot query field 'nothing'"),
    ({"document": "subscription { __typename }"}, "document", "introspection"),
    ({"document": "subscription {"}, "document", "Syntax Error"),
    ({"document": ""}, "document", "Syntax Error"),
    ({"document": "subscription A { changes { cursor } } query B { cursor }"}, "document", "operation name"),
    (
        {"document": f'subscription {{ changes(after: "{FOREIGN_CURSOR}") {{ cursor }} }}'},
        "document",
        "after",
    ),
    ({"document": BY_IDS}, "document", "$ids"),
    ({"document": BY_IDS, "variables": {"ids": [""]}}, "document", "must not be empty"),
    ({"document": None}, "document", "cannot be null"),
    ({"variables": [1]}, "variables", "JSON object"),
    ({"after": FOREIGN_CURSOR}, "after", "retained change log"),
    ({"url": "ftp://127.0.0.1/"}, "url", "http:// or https://"),
    (
        {"url": "http://me:s3cr3t@127.0.0.2/s3cr3t"},
        "url",
        "to 127.0.0.2, which is not in the gateway's setting",
    ),
]


async def test_bad_input_is_refused_with_its_cause(client):
    for fields, blamed, words in REFUSED:
        error = (await try_put(client, **IDLE | {"url": URL} | fields))["error"]
        assert (error["code"], error["field"]) == ("INVALID_INPUT", blamed), fields
        assert words in error["message"]
        assert "s3cr3t" not in error["message"]
    for lacking, fields in (("url", IDLE), ("document", {"url": URL})):
        assert (await try_put(client, **fields))["error"]["field"] == lacking
    assert await listed(client) == {}


async def test_a_put_changes_only_what_it_names_and_shows_the_secret_once(client):
    made = await try_put(client, url=URL, document=BY_IDS, variables={"ids": ["a"]}, paused=True)
    assert made["secret"].startswith("whsec_")

    moved = await try_put(client, url=f"{URL}2")

    assert (moved["secret"], moved["webhook"]) == (None, made["webhook"] | {"url": f"{URL}2"})
    assert "$ids" in (await try_put(client, variables=None))["error"]["message"]
    assert (await put(client, document=TASKS, variables=None))["variables"] == {}


async def test_it_is_its_owners_and_a_moderator_may_only_pause_or_delete_it(tenant):
    owner, other = [await tenant.client(name, ["DISPATCH"]) for name in ("owner", "other")]
    moderator = await tenant.client("moderator", ["MODERATE"])
    await create(owner, URL, paused=True)

    assert await listed(other) == {}
    assert await listed(moderator) == await listed(await tenant.client("owner", ["READ"])) != {}
    for fields in ({"url": URL}, {"rotateSecret": True}, {"paused": False}, {"paused": True, "url": URL}):
        for caller in (other, moderator):
            assert code_of(await try_put(caller, **fields)) == "PERMISSION_DENIED"
    assert code_of(await try_put(other, paused=True)) == "PERMISSION_DENIED"
    assert code_of(await other.mutate("deleteWebhook", name="hook")) == "PERMISSION_DENIED"
    assert (await put(moderator, paused=True))["owner"] == "owner"
    assert (await moderator.mutate("deleteWebhook", name="hook"))["error"] is None
    assert code_of(await owner.mutate("deleteWebhook", name="hook")) == "NOT_FOUND"


async def test_a_live_list_is_not_shared_between_principals(tenant):
    owner, other = [await tenant.client(name, ["DISPATCH"]) for name in ("owner", "other")]
    await create(owner, URL, paused=True)
    document = "subscription { live { webhooks { url } } }"

    async with owner.subscribe(document) as own, other.subscribe(document) as others:
        await put(owner, url=f"{URL}2")
        assert await own.next_batch() == {"webhooks": [{"url": f"{URL}2"}]}
        await create(other, f"{URL}3", "another", paused=True)
        assert await others.next_batch() == {"webhooks": [{"url": f"{URL}3"}]}


async def test_a_confined_token_can_put_none(client):
    await register(client, "agent")
    confined = Client(
        client.gateway, (await client.mutate("createWorkerToken", "secret", workerId="agent"))["secret"]
    )
    document = (
        f'mutation {{ putWebhook(input: {{name: "a", url: "{URL}", document: "{TASKS}"}}) {{ secret }} }}'
    )

    assert await confined.error_code(document) == "FORBIDDEN"


async def test_each_limit_is_named(client):
    for limit, fields in (
        ("text_length", {"url": URL + "x" * 1_024}),
        ("webhook_bytes", {"document": TASKS + " " * 33_000}),
        ("webhook_bytes", {"variables": {"a": "x" * 33_000}}),
    ):
        assert (
            f"limits.{limit}" in (await try_put(client, **IDLE | {"url": URL} | fields))["error"]["message"]
        )
    await create(client, URL, paused=True)
    for _ in range(9):
        await put(client, rotateSecret=True)
    assert "at most 10 secrets" in (await try_put(client, rotateSecret=True))["error"]["message"]


def test_each_old_secret_signs_for_a_day_after_it_was_replaced():
    start, stream = datetime(2030, 1, 1, tzinfo=UTC), Stream(TASKS)
    webhook = PutWebhook("a", URL).created(Caller("t", "p", ()), stream, Cursor.parse(FOREIGN_CURSOR))
    for hours in (0, 10):
        webhook = PutWebhook("a", rotate_secret=True).applied_to(
            webhook, stream, start + timedelta(hours=hours)
        )

    signing = [webhook.secrets_at(start + timedelta(hours=hours)) for hours in (23.9, 24, 34)]

    assert signing == [webhook.secrets[:count] for count in (3, 2, 1)]
    assert len({secret.value for secret in webhook.secrets}) == 3
    assert not any(text in repr(webhook) for text in ("whsec_", URL))


@pytest.mark.parametrize(("failures", "longest"), [(1, 0.5), (2, 1), (10, 256), (11, 300), (10**6, 300)])
def test_the_back_off_doubles_up_to_five_minutes_with_jitter(failures, longest):
    assert (retry_seconds(failures, 0), retry_seconds(failures, 1)) == (longest / 2, longest)
