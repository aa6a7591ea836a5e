"""Changing a pool's settings while it serves."""

import signal

from muster.gateway.server import pool_file
from tests.support.file_driver import Provider
from tests.support.pools import Pool, refusal_of, reload_settings, save_settings
from tests.support.waiting import eventually

pytest_plugins = ["tests.support.pools"]


async def until_max(pool, count):
    await pool.until(lambda pool: pool["max"] == count)


async def test_a_changed_file_resizes_the_pool_and_disturbs_no_lease(make_pool):
    pool = await make_pool()
    first, waiter = await pool.acquire(), await pool.enqueue()

    save_settings(pool.gateway, pool.settings(max=2))
    second = await pool.until_lease(waiter, "ACTIVE")

    save_settings(pool.gateway, pool.settings(max=1))
    await until_max(pool, 1)
    assert [await pool.current(first), await pool.current(second)] == [first, second]
    await pool.release(first)
    await pool.until_destroyed(first["machine"])


async def test_gateways_share_the_committed_settings_and_sighup_commits_the_file_again(
    make_pool, embed_gateway
):
    pool = await make_pool(max=2)
    other = await embed_gateway(pool.gateway.database, settings=pool.settings(max=7))
    await until_max(pool, 7)

    pool.gateway.process.send_signal(signal.SIGHUP)

    await until_max(pool.seen_by(pool.client.via(other)), 2)


async def test_a_reload_that_is_asked_for_waits_for_no_poll(embed_gateway, database, tmp_path, monkeypatch):
    monkeypatch.setattr(pool_file, "CHECK_SECONDS", 3_600)
    gateway = await embed_gateway(database, settings={})
    tenant = gateway.tenant()
    pool = Pool(tenant, await tenant.client(), tmp_path, {})

    for count in (2, 3):
        save_settings(gateway, pool.settings(max=count))
        gateway.app.pool_file.ask_for_reload()
        await pool.until(lambda pool, count=count: pool and pool["max"] == count)


async def test_an_invalid_file_is_logged_and_changes_nothing(make_pool):
    pool = await make_pool(max=2)
    earlier_log = len(pool.gateway.stderr())

    reload_settings(pool.gateway, pool.settings(max=3, wram=1))

    await eventually(lambda: "wram" in pool.gateway.stderr()[earlier_log:])
    assert await pool.read("max state") == {"max": 2, "state": "RUNNING"}
    save_settings(pool.gateway, pool.settings(max=4))
    await until_max(pool, 4)


async def test_a_machine_is_destroyed_with_the_options_that_made_it(make_pool, tmp_path_factory):
    pool = await make_pool(reap_interval_ms=100)
    old = await pool.acquire()
    old_provider, pool.provider = pool.provider, Provider(tmp_path_factory.mktemp("provider"))

    reload_settings(pool.gateway, pool.settings(max=2))
    await pool.until_calls("list", 2)
    new = await pool.acquire()

    assert pool.provider.machines() == {new["machine"]["id"]}
    assert await pool.current(old) == old
    await pool.release(old, health="POISONED")
    await eventually(lambda: not old_provider.machines())


async def test_a_pool_that_leaves_the_file_is_drained_and_runs_again_on_its_return(make_pool):
    pool = await make_pool()
    lease = await pool.acquire()

    reload_settings(pool.gateway, {})

    await pool.until(lambda pool: pool["state"] == "DRAINING")
    assert refusal_of(await pool.ask()) == "POOL_DISABLED"
    assert (await pool.release(lease))["state"] == "RELEASED"
    await eventually(lambda: not pool.provider.machines())

    reload_settings(pool.gateway, pool.settings(max=2))
    await until_max(pool, 2)
    await pool.acquire()
