"""The gateway opens a machine's tunnels with its first lease, and closes them with its last."""

import asyncio

import pytest

from muster.gateway.server.app import Gateway
from tests.support.client import Client
from tests.support.delegations import Desk
from tests.support.live import following
from tests.support.programs import free_port
from tests.support.waiting import eventually
from tests.tunnels.sites import TUNNELS, Site, ask_through, greeting_at, opened, shut, until_nothing_at


@pytest.mark.smoke
async def test_leases_share_one_connection_which_ends_with_the_last(
    database, hosts, open_site, start_service
):
    await hosts.add("build")
    site = await open_site(
        database, ssh_hosts=["build"], tunnels={"mcp": await start_service("mcp"), "gateway": True}
    )

    first = await site.acquire()
    ports = await site.ports(first)
    connections = await hosts.connections()
    second = await site.acquire()
    await site.release(first)

    assert second["machine"]["tunnels"] == [opened("gateway", ports["gateway"]), opened("mcp", ports["mcp"])]
    assert ports["gateway"] != site.gateway.port
    assert (await ask_through(ports["gateway"], second["token"])).status_code == 200
    assert await greeting_at(ports["mcp"]) == "mcp"
    assert await hosts.connections() == connections
    assert list(connections.values()) == ["build"]

    await site.release(second)

    assert await site.tunnels(second) == [shut("gateway"), shut("mcp")]
    await eventually(hosts.have_no_process)
    assert await greeting_at((await site.ports(await site.acquire()))["mcp"]) == "mcp"


async def test_a_tunnel_that_a_new_lease_sees_open_is_not_about_to_close(
    sqlite, hosts, open_site, start_service
):
    await hosts.add("build")
    site = await open_site(sqlite, ssh_hosts=["build"], tunnels={"mcp": await start_service("mcp")})

    for gap in (0, 0.005, 0.02, 0.05, 0.1, 0.15, 0):  # On both sides of the keeper's next look.
        lease = await site.acquire()
        assert await greeting_at((await site.ports(lease))["mcp"]) == "mcp"
        await site.release(lease)
        await asyncio.sleep(gap)


async def test_a_pool_has_none_by_default(sqlite, hosts, open_site):
    await hosts.add("build")
    site = await open_site(sqlite, ssh_hosts=["build"])

    assert (await site.acquire())["machine"]["tunnels"] == []


async def test_a_live_query_and_the_log_follow_a_tunnel(database, hosts, open_site):
    await hosts.add("build")
    site = await open_site(database, ssh_hosts=["build"], tunnels={"gateway": True})
    changes = """subscription {
        changes(filter: {topics: [MACHINE]}) { cursor changes { ... on MachineChanged { machineState } } }
    }"""

    def shown(is_open):
        return {
            "pool": {"machines": [{"state": "LEASED" if is_open else "IDLE", "tunnels": [{"open": is_open}]}]}
        }

    async with following(site.client, "{ pool { machines { state tunnels { open } } } }") as live:
        await live.until(shown(False))
        async with site.client.subscribe(changes) as stream:
            lease = await site.acquire()
            await live.until(shown(True))
            await site.release(lease)
            await live.until(shown(False))

            assert [each["machineState"] for each in await stream.take(3)] == ["LEASED", "LEASED", "IDLE"]


async def test_confined_tokens_read_the_tunnels_of_their_own_machine_alone(sqlite, hosts, open_site):
    await hosts.add("build")
    site = await open_site(sqlite, ssh_hosts=["build"], tunnels={"gateway": True})
    lease = await site.acquire()
    expected = [opened("gateway", (await site.ports(lease))["gateway"])]
    desk = await Desk.open(site.client)
    await desk.start(pool="default")
    begun = await site.client.mutate(
        "beginRun", "token run { claim { lease { id } } }", key="k", workerId=desk.worker_id
    )
    of_worker = await site.client.mutate("createWorkerToken", "secret", workerId=desk.worker_id)
    runs_lease = begun["run"]["claim"]["lease"]

    for token, own, other in [
        (lease["token"], lease, runs_lease),
        (begun["token"], runs_lease, lease),
        (of_worker["secret"], runs_lease, lease),
    ]:
        bearer = Client(site.gateway, token)
        assert await Site(bearer).tunnels(own) == expected
        document = f"query ($id: ID!) {{ lease(id: $id) {{ machine {{ {TUNNELS} }} }} }}"
        assert await bearer.error_code(document, id=other["id"]) == "FORBIDDEN"


async def test_a_reload_changes_the_tunnels_under_an_open_lease(database, hosts, open_site, start_service):
    await hosts.add("build")
    old, new, extra = [await start_service(name) for name in ("old", "new", "extra")]
    site = await open_site(database, ssh_hosts=["build"])
    lease = await site.acquire()

    site.reload(ssh_hosts=["build"], tunnels={"mcp": old, "gone": extra, "gateway": False})
    before = await site.ports(lease)
    assert await greeting_at(before["mcp"]) == "old"

    site.reload(ssh_hosts=["build"], tunnels={"mcp": new, "added": extra})
    await site.until(lease, lambda tunnel: tunnel["name"] != "gone")
    after = await site.ports(lease)
    assert after["mcp"] == before["mcp"]
    assert [await greeting_at(port) for port in after.values()] == ["extra", "new"]
    assert await greeting_at(before["gone"]) is None

    site.reload(ssh_hosts=["build"])
    await eventually(hosts.have_no_process)
    assert await site.tunnels(lease) == []


async def test_at_the_cap_leases_share_a_machine_and_then_wait(database, hosts, open_site):
    for name in ("one", "two"):
        await hosts.add(name)
    site = await open_site(
        database,
        ssh_hosts=["one", "two"],
        max_concurrent_agents_per_host=2,
        tunnels={"gateway": True},
        worker_pool={"max_concurrent_tunnels": 1},
    )
    await site.until_idle(2)

    first, second = await site.acquire(affinity="one"), await site.acquire(affinity="two")
    third = await site.acquire(affinity="two", wait=False)
    await site.ports(first)

    assert (second["machine"]["host"], third["state"]) == ("one", "WAITING")
    assert list((await hosts.connections()).values()) == ["one"]

    for lease in (third, second, first):
        await site.release(lease)
    await site.ports(await site.acquire(affinity="two"))

    assert list((await hosts.connections()).values()) == ["two"]


async def test_a_host_that_forbids_forwarding_says_so(database, hosts, open_site):
    await hosts.add("strict", "AllowTcpForwarding no\n")
    site = await open_site(database, ssh_hosts=["strict"], tunnels={"gateway": True})

    [tunnel] = await site.until(await site.acquire(), lambda tunnel: tunnel["error"])

    assert tunnel == shut("gateway", error=tunnel["error"])
    assert "refuses to forward a port. See its AllowTcpForwarding" in tunnel["error"]


async def test_a_target_that_is_down_spoils_no_other(sqlite, hosts, open_site, start_service):
    await hosts.add("build")
    targets = {"down": f"127.0.0.1:{free_port()}", "six": await start_service("six", "::1")}
    site = await open_site(sqlite, ssh_hosts=["build"], tunnels=targets)
    ports = await site.ports(await site.acquire())

    assert not await greeting_at(ports["down"])
    assert await greeting_at(ports["six"]) == "six"


async def test_the_users_ssh_config_and_start_up_files_do_not_interfere(
    sqlite, hosts, open_site, start_service, tmp_path_factory
):
    host = await hosts.add("build")
    (host.sshd.home / ".bashrc").write_text("echo 4444; echo 'Allocated port 5555 for remote forward' >&2\n")
    taken, spare = (await start_service("taken")).split(":")[1], free_port()
    site = await open_site(sqlite, ssh_hosts=["build"], tunnels={"mcp": await start_service("mcp")})
    await site.until_idle(1)
    sockets = tmp_path_factory.mktemp("s")
    hosts.configure(
        f"ControlMaster auto\nControlPath {sockets}/s\nControlPersist yes\n"
        "RemoteCommand exit 7\nRequestTTY force\nLogLevel QUIET\nExitOnForwardFailure yes\n"
        f"LocalForward 127.0.0.1:{taken} 127.0.0.1:{taken}\nRemoteForward {spare} 127.0.0.1:{taken}\n"
    )

    lease = await site.acquire()
    port = (await site.ports(lease))["mcp"]

    assert await greeting_at(port) == "mcp"
    assert await greeting_at(spare) is None
    assert list(sockets.iterdir()) == []
    await site.release(lease)
    await until_nothing_at(port)


async def test_a_local_machine_has_the_targets_themselves(sqlite, open_site):
    site = await open_site(sqlite, tunnels={"gateway": True, "db": "db.example:5432"})

    assert (await site.acquire())["machine"]["tunnels"] == [
        opened("db", 5432, host="db.example"),
        opened("gateway", site.gateway.port),
    ]


async def test_a_gateway_that_does_not_know_its_address_asks_for_it(
    sqlite, hosts, open_site, start_service, monkeypatch
):
    running = Gateway.running
    monkeypatch.setattr(Gateway, "running", lambda self, _address: running(self))  # As a lifespan calls it.
    await hosts.add("build")
    site = await open_site(
        sqlite, ssh_hosts=["build"], tunnels={"gateway": True, "mcp": await start_service("mcp")}
    )

    gateway, mcp = await site.until(await site.acquire(), lambda tunnel: tunnel["open"] or tunnel["error"])

    assert 'as `gateway: "host:port"`' in gateway["error"]
    assert await greeting_at(mcp["port"]) == "mcp"
