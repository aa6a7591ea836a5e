"""Tunnels come back after a cut, a restart or a fail-over, and no ssh outlives its gateway."""

import asyncio
import os
import shlex
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from muster.fleet.pools.tunnels import connection
from muster.store.database.address import parse_address
from tests.support.waiting import eventually
from tests.tunnels.sites import (
    Site,
    ask_through,
    connected_to,
    greeting_at,
    shut,
    until_greeting,
    until_nothing_at,
)


@pytest.fixture
async def host(hosts):
    return await hosts.add("build")


@pytest.fixture
async def worker(host, start_service):
    return {"ssh_hosts": [host.name], "tunnels": {"gateway": True, "mcp": await start_service("mcp")}}


def cannot_log_in(tunnel):
    return "Cannot log in to the machine" in (tunnel["error"] or "")


async def test_a_tunnel_comes_back_on_its_port_after_a_cut(database, host, worker, open_site):
    site = await open_site(database, **worker)
    lease = await site.acquire()
    ports = await site.ports(lease)

    host.relay.cut()
    tunnels = await site.until(lease, cannot_log_in)
    host.relay.recover()

    assert tunnels == [shut(name, port, tunnels[0]["error"]) for name, port in ports.items()]
    assert await site.ports(lease) == ports
    assert await greeting_at(ports["mcp"]) == "mcp"


async def test_two_names_for_one_address_both_come_back(sqlite, host, open_site, start_service):
    site = await open_site(
        sqlite, ssh_hosts=[host.name], tunnels=dict.fromkeys("ab", await start_service("mcp"))
    )
    lease = await site.acquire()
    ports = await site.ports(lease)

    host.relay.cut()
    await site.until(lease, cannot_log_in)
    host.relay.recover()

    assert await site.ports(lease) == ports
    assert [await greeting_at(port) for port in ports.values()] == ["mcp", "mcp"]


async def test_a_tunnel_comes_back_while_the_database_takes_no_writes(sqlite, host, worker, open_site):
    site = await open_site(sqlite, **worker)
    port = (await site.ports(await site.acquire()))["mcp"]

    with closing(sqlite3.connect(parse_address(sqlite).path, check_same_thread=False)) as locker:
        await asyncio.to_thread(locker.execute, "BEGIN IMMEDIATE")
        host.relay.cut()
        await until_nothing_at(port)
        host.relay.recover()

        await until_greeting(port, "mcp")


async def test_a_port_that_is_taken_is_replaced_and_regained_once_it_is_free(sqlite, host, worker, open_site):
    site = await open_site(sqlite, **worker)
    lease = await site.acquire()
    before = await site.ports(lease)
    host.relay.cut()
    await site.until(lease, cannot_log_in)
    await until_nothing_at(before["mcp"])

    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", before["mcp"]):
        host.relay.recover()
        after = await site.ports(lease)

    assert after["gateway"] == before["gateway"]
    assert after["mcp"] != before["mcp"]
    await until_greeting(before["mcp"], "mcp")
    assert await greeting_at(after["mcp"]) == "mcp"
    assert await site.ports(lease) == after


async def test_a_login_that_hangs_is_given_up_and_tried_again(sqlite, host, worker, open_site, monkeypatch):
    site = await open_site(sqlite, **worker)
    lease = await site.acquire()
    ports = await site.ports(lease)

    with monkeypatch.context() as patched:
        patched.setattr(connection, "LOGIN_SECONDS", 0.2)
        host.relay.cut()
        host.relay.recover()
        host.relay.fall_silent()
        await site.until(lease, lambda tunnel: "no answer within" in (tunnel["error"] or ""))
    host.relay.recover()

    assert await site.ports(lease) == ports


@pytest.mark.heavy
async def test_a_connection_that_falls_silent_is_replaced(sqlite, host, worker, open_site):
    site = await open_site(sqlite, **worker)
    lease = await site.acquire()
    before = await site.ports(lease)

    host.relay.fall_silent()
    host.relay.recover()

    async def has_moved():  # The machine still holds the ports for the silent connection.
        return all(
            each["open"] and each["port"] != before[each["name"]] for each in await site.tunnels(lease)
        )

    await eventually(has_moved, timeout=40)
    assert await greeting_at((await site.ports(lease))["mcp"]) == "mcp"


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=lambda ending: ending.name)
async def test_another_gateway_reopens_the_same_ports(
    ending, database, hosts, worker, open_site, start_gateway
):
    site = await open_site(database, start_gateway, **worker)
    await eventually(lambda: "duties are with this gateway" in site.gateway.stderr())
    other = Site(site.client.via(await start_gateway(database)))
    lease = await other.acquire()
    ports = await other.ports(lease)
    [first_ssh] = await hosts.connections()

    await site.gateway.stop(ending)

    async def is_replaced():
        return (await hosts.connections()).keys() - {first_ssh}

    await eventually(is_replaced)
    assert await other.ports(lease) == ports
    assert (await ask_through(ports["gateway"], lease["token"])).status_code == 200
    assert len(await hosts.connections()) == 1


async def test_the_ports_of_a_frozen_gateway_are_regained_when_it_wakes(
    databases, cleanup, hosts, worker, open_site, start_gateway
):
    database = await cleanup.enter_async_context(databases.migrated("postgres"))
    site = await open_site(database, start_gateway, **worker)
    lease = await site.acquire()
    before = await site.ports(lease)
    [first_ssh] = await hosts.connections()
    other = Site(site.client.via(await start_gateway(database)))

    site.gateway.process.send_signal(signal.SIGSTOP)
    await other.until(lease, lambda tunnel: tunnel["open"] and tunnel["port"] != before[tunnel["name"]])
    site.gateway.process.send_signal(signal.SIGCONT)

    async def has_let_go():
        return first_ssh not in await hosts.connections()

    await eventually(has_let_go)
    await until_greeting(before["mcp"], "mcp")


async def test_a_killed_gateway_leaves_no_ssh_behind(sqlite, hosts, worker, open_site, start_gateway):
    silent = await hosts.add("silent")
    site = await open_site(sqlite, start_gateway, **worker | {"ssh_hosts": ["build", "silent"]})
    await site.until_idle(2)
    silent.relay.fall_silent()
    port = (await site.ports(await site.acquire(affinity="build")))["mcp"]
    await site.acquire(affinity="silent")
    await eventually(lambda: silent.relay.failed_attempts)
    processes = await hosts.processes()
    commands = [processes[pid].split() for pid in await hosts.connections()]
    folders = [Path(command[command.index("-S") + 1]).parent for command in commands]
    assert [folder.exists() for folder in folders] == [True, True]

    # One ssh is logging in and the other is in use, so neither would end by itself.
    async with connected_to(port):
        await site.gateway.kill()
        await eventually(hosts.have_no_process)

    assert [folder.exists() for folder in folders] == [False, False]


async def test_a_proxy_command_ends_with_its_ssh(sqlite, hosts, host, worker, open_site):
    site = await open_site(sqlite, **worker)
    await site.until_idle(1)
    hosts.configure(f"ProxyCommand tail -n 0 -f {shlex.quote(str(hosts.config))}\n")  # It outlasts its input.
    lease = await site.acquire()

    async def proxies():
        return {pid for pid, line in (await hosts.processes()).items() if line.startswith("tail ")}

    [proxy] = await eventually(proxies)
    [ssh] = await hosts.connections()
    os.kill(ssh, signal.SIGKILL)

    await site.until(lease, cannot_log_in)
    assert proxy not in await proxies()
