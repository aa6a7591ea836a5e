"""Claims and leases as context managers."""

import asyncio

import pytest

from muster.client import HoldLost, PayloadError, connect
from muster.client.transport import Timeouts
from tests.support.relay import open_relay
from tests.support.waiting import eventually
from tests.transport.wire import on_sqlite_alone

pytestmark = on_sqlite_alone

ONE_MACHINE = {
    "worker": {"worker_pool": {"driver": "fake", "min": 1, "max": 1}, "max_concurrent_agents_per_host": 1}
}


@pytest.fixture
async def client(embed_gateway, database):
    gateway = await embed_gateway(database, settings=ONE_MACHINE)
    return await gateway.tenant("default").client()


@pytest.fixture(params=["claim", "lease"])
async def noun(request, muster):
    await muster.workers.register("bot", capabilities=["review"], max_concurrent=1)
    await muster.workers.report("bot", ready=True)
    return request.param


def acquire(muster, noun):
    return (
        muster.leases.acquire(ttl=2)
        if noun == "lease"
        else muster.claims.acquire(capabilities="review", ttl=2)
    )


async def read(client, noun, hold_id):
    return (await client.query(f'{{ {noun}(id: "{hold_id}") {{ state expiresAt }} }}'))[noun]


async def waiting(client):
    pool = (await client.query("{ pool { leases(states: [WAITING]) { nodes { id } } } }"))["pool"]
    return pool["leases"]["nodes"]


async def test_it_is_renewed_while_its_block_runs_and_released_after_an_error(muster, client, noun):
    async def use():
        async with acquire(muster, noun) as hold:
            first = await read(client, noun, hold.id)

            async def is_renewed():
                return (await read(client, noun, hold.id))["expiresAt"] > first["expiresAt"]

            await eventually(is_renewed)
            raise TimeoutError(hold.id)  # The block's own, which must not be taken for a loss.

    with pytest.raises(TimeoutError) as raised:
        await use()
    assert (await read(client, noun, str(raised.value)))["state"] == "RELEASED"


async def test_its_loss_interrupts_the_block(muster, client, noun):
    moderator = await client.gateway.tenant("default").client("moderator")

    async def use():
        async with acquire(muster, noun) as hold:
            await moderator.mutate(f"release{noun.title()}", id=hold.id)
            await asyncio.Event().wait()

    with pytest.raises(HoldLost, match="REVOKED"):
        await use()
    assert asyncio.current_task().cancelling() == 0


async def test_a_claim_has_a_machine_and_a_second_is_refused_with_its_reasons(muster):
    await muster.workers.register("bot", max_concurrent=1)
    await muster.workers.report("bot", ready=True)
    async with muster.leases.acquire():  # Waits for the machine to come up.
        pass

    async with muster.claims.acquire("bot", pool="default") as claim:
        assert (claim.worker_id, claim.lease.pool) == ("bot", "default")
        with pytest.raises(PayloadError) as raised:
            await muster.claims.acquire().__aenter__()

    assert (raised.value.code, raised.value.details["refusals"][0]["count"]) == ("REFUSED", 1)


async def test_a_cancelled_wait_leaves_the_queue(muster, client):
    async with muster.leases.acquire():
        second = asyncio.create_task(muster.leases.acquire().__aenter__())
        await eventually(lambda: waiting(client))
        second.cancel()
        await asyncio.wait([second])
        assert await waiting(client) == []


async def test_a_wait_outlasts_a_link_that_dies_in_silence(muster, client):
    async def lease_id():
        async with relayed.leases.acquire() as lease:
            return lease.id

    async with open_relay(client.gateway.port) as relay, connect(relay.url, client.token) as relayed:
        relayed.transport.timeouts = Timeouts(lease_wait=1)
        async with muster.leases.acquire():
            second = asyncio.create_task(lease_id())
            [place] = await eventually(lambda: waiting(client))
            relay.fall_silent()
            relay.recover()
        assert await second == place["id"]
