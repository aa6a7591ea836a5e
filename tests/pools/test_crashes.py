"""One `kill -9` catches a gateway with several pools of real containers, each at a different step."""

import json
import shlex
from contextlib import AsyncExitStack, aclosing
from datetime import datetime
from types import SimpleNamespace

import pytest

from tests.support.gateway import Gateway
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

PROVISIONING = ["before-run", "after-run"]
DESTROYING = ["before-rm", "after-rm"]
POOLS = [*PROVISIONING, *DESTROYING, "leased"]
LEASE_FIELDS = "id state acquiredAt endedAt machine { id host }"
POOL = f"""
    query ($name: String!) {{
        pool(name: $name) {{
            machines {{ id state }}
            leases {{ nodes {{ {LEASE_FIELDS} }} }}
            spend {{ workerSeconds }}
        }}
    }}
"""
# The first call to reach an armed point stops there, and never goes further.
WRAPPER = """
cd {folder}
hold() {{
    mv "armed-$1" held 2>/dev/null || return 0
    while [ -e held ]; do sleep 0.2; done
    exit 1
}}
hold "before-$1"
{engine} "$@" || exit
hold "after-$1"
"""
SLOW = 60  # Seconds, for five pools that start containers at once.


class HeldEngine:
    """The container engine, behind a script that stops once at `point`, such as `after-run`."""

    def __init__(self, folder, containers, point):
        folder.mkdir()
        script = folder / "engine"
        script.write_text(
            WRAPPER.format(folder=shlex.quote(str(folder)), engine=shlex.join(containers.command))
        )
        (folder / f"armed-{point}").touch()
        self.profile = {"driver": "docker", **containers.options, "command": ["sh", str(script)]}
        self._held = folder / "held"

    def is_held(self):
        return self._held.exists()

    def abandon(self):
        self._held.unlink(missing_ok=True)


async def acquire(client, pool, key, **fields):
    payload = await client.mutate("acquireLease", f"lease {{ {LEASE_FIELDS} }}", pool=pool, key=key, **fields)
    assert payload["error"] is None
    return payload["lease"]


async def release(client, lease, health):
    assert (await client.mutate("releaseLease", id=lease["id"], health=health))["error"] is None


async def read_pool(client, name):
    return (await client.query(POOL, name=name))["pool"]


async def containers_of(containers, pool):
    """Each one's machine id and container id, stopped ones included. No stranger names a machine."""
    filters = [f"--filter=label=muster.pool={pool}", "--filter=label=muster.machine"]
    listing = await containers.run(
        "ps", "--all", *filters, '--format={{index .Labels "muster.machine"}} {{.ID}}'
    )
    return [line.split() for line in listing.splitlines()]


async def life_of(containers, container):
    return await containers.run("inspect", "--format={{.State.Status}} {{.State.StartedAt}}", container)


@pytest.fixture(scope="module")
async def crash(backend, databases, containers, tmp_path_factory):
    """A restarted gateway, and what was true when it was killed."""
    folder = tmp_path_factory.mktemp("crash")
    # A process that is handed these tests in two lots builds this twice, beside the containers of the first.
    names = {point: f"{folder.name}-{point}" for point in POOLS}
    engines = {point: HeldEngine(folder / point, containers, point) for point in POOLS}
    sizing = {"warm": 0, "max": 1, "reap_interval_ms": 3000, "acquire_timeout_ms": 100_000}
    settings = {
        "workers": {point: engine.profile for point, engine in engines.items()},
        "pools": {names[point]: {"kind": point, "worker_pool": dict(sizing)} for point in POOLS},
    }
    async with AsyncExitStack() as stack:
        for engine in engines.values():
            stack.callback(engine.abandon)
        strangers = {}
        lookalike = ["--label=muster.deployment=another", f"--label=muster.pool={names['leased']}"]
        for labels in ([], lookalike):
            stranger = (await containers.run("run", "--detach", *labels, containers.image)).strip()
            stack.push_async_callback(containers.run, "rm", "--force", "--time=0", stranger)
            strangers[stranger] = await life_of(containers, stranger)

        database = await stack.enter_async_context(databases.empty(backend))
        gateway = await stack.enter_async_context(aclosing(Gateway(folder, database, settings=settings)))
        await gateway.start()
        client = await gateway.tenant("default").client()

        leases = {point: await acquire(client, names[point], point, wait=False) for point in POOLS}
        for point in (*DESTROYING, "leased"):
            leases[point] = await acquire(client, names[point], point)
        for point in DESTROYING:
            await release(client, leases[point], "POISONED")
        for point in (*PROVISIONING, *DESTROYING):
            await eventually(engines[point].is_held, SLOW)

        await gateway.kill()
        left = {point: await containers_of(containers, names[point]) for point in POOLS}
        [(_, leased)] = left["leased"]
        [ours] = json.loads(await containers.run("inspect", leased))
        for engine in engines.values():
            engine.abandon()
        await gateway.restart()
        yield SimpleNamespace(
            client=client, names=names, leases=leases, left=left, ours=ours, strangers=strangers
        )
        print(gateway.output())


async def assert_all_is_settled(crash, containers, point):
    """With no lease open: nothing is left of the pool's machines, and its spend is its leases' time."""
    name = crash.names[point]

    async def has_no_machines():
        return (await read_pool(crash.client, name))["machines"] == []

    await eventually(has_no_machines, SLOW)
    assert await containers_of(containers, name) == []
    pool = await read_pool(crash.client, name)
    [lease] = pool["leases"]["nodes"]
    held = datetime.fromisoformat(lease["endedAt"]) - datetime.fromisoformat(lease["acquiredAt"])
    assert pool["spend"]["workerSeconds"] == pytest.approx(held.total_seconds(), abs=0.002)


@pytest.mark.parametrize(("point", "made"), [("before-run", 0), ("after-run", 1)])
async def test_a_crash_during_provision_keeps_the_waiter_and_leaks_nothing(crash, containers, point, made):
    assert len(crash.left[point]) == made
    assert crash.leases[point]["state"] == "WAITING"

    lease = await acquire(crash.client, crash.names[point], point)

    assert (lease["id"], lease["state"]) == (crash.leases[point]["id"], "ACTIVE")
    [(machine_id, _)] = await containers_of(containers, crash.names[point])
    assert machine_id == lease["machine"]["id"]
    await release(crash.client, lease, "POISONED")
    await assert_all_is_settled(crash, containers, point)


@pytest.mark.parametrize(("point", "remaining"), [("before-rm", 1), ("after-rm", 0)])
async def test_a_crash_during_destroy_is_followed_through(crash, containers, point, remaining):
    assert len(crash.left[point]) == remaining
    await assert_all_is_settled(crash, containers, point)


async def test_a_lease_keeps_its_container_through_a_crash_and_is_charged_for_the_outage(crash, containers):
    lease = crash.leases["leased"]
    renewed = await crash.client.mutate("renewLease", f"lease {{ {LEASE_FIELDS} }}", id=lease["id"])
    assert renewed == {"lease": lease, "error": None}
    [(machine_id, container)] = crash.left["leased"]
    assert machine_id == lease["machine"]["id"]
    assert (await life_of(containers, container)).startswith("running")

    await release(crash.client, lease, "POISONED")
    await assert_all_is_settled(crash, containers, "leased")


async def test_reconciling_after_a_crash_removes_our_orphan_and_touches_no_stranger(crash, containers):
    # A copy of one of ours under another machine id is what a `run` that lands late leaves behind.
    labels = [f"--label={name}={value}" for name, value in crash.ours["Config"]["Labels"].items()]
    name = crash.ours["Name"].replace(crash.leases["leased"]["machine"]["id"], "mch_late")
    orphan = (await containers.run("create", f"--name={name}", *labels, containers.image)).strip()

    async def orphan_is_gone():
        return orphan not in await containers.run("ps", "--all", "--quiet", "--no-trunc")

    await eventually(orphan_is_gone, SLOW)
    assert {stranger: await life_of(containers, stranger) for stranger in crash.strangers} == crash.strangers
