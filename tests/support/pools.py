"""Pools for tests. Load the fixtures with `pytest_plugins = ["tests.support.pools"]`.

Tests share one gateway, and each declares its own pool by rewriting that gateway's settings.
"""

import copy
import secrets
import signal
from contextlib import aclosing
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from tests.support.file_driver import Provider
from tests.support.gateway import Gateway
from tests.support.waiting import eventually

DRIVER_ENV = {"PYTHONPATH": Path(__file__).parents[2]}
GRACE_SECONDS = 1.5
GATEWAY_SETTINGS = {
    "gateway": {"expiry_grace_ms": int(GRACE_SECONDS * 1000), "webhooks": {"allowed_hosts": ["127.0.0.1"]}}
}
HOUR_MS = 3_600_000

LEASE_FIELDS = """
    id state holder group queuePosition refusal acquiredAt expiresAt endedAt machine { id host }
"""
POOL_FIELDS = """
    name driver state min max warm slotsPerMachine
    machines { id state host activeLeases reason }
    spend {
        workerSeconds workerSecondsToday maxWorkerSeconds dailyWorkerSeconds maxConcurrentWorkers capReachedAt
    }
"""
LEASE_CHANGES = """subscription ($pool: String) {
    leaseChanges(pool: $pool) { cursor changes { leaseId leaseState refusal actor } }
}"""


def instant(text):
    return datetime.fromisoformat(text).timestamp()


def now():
    return datetime.now(UTC).timestamp()


def save_settings(gateway, settings):
    draft = gateway.settings_file.with_suffix(".draft")
    draft.write_text(yaml.safe_dump(GATEWAY_SETTINGS | settings, explicit_end=True))
    draft.replace(gateway.settings_file)


def reload_settings(gateway, settings):
    """Save them, and spare the wait for the gateway to notice."""
    save_settings(gateway, settings)
    gateway.process.send_signal(signal.SIGHUP)


async def declare(client, name, settings):
    """Replace the settings of the client's gateway, and wait until it serves the pool `name`."""
    reload_settings(client.gateway, settings)

    async def served():
        return (await client.query("query ($name: String!) { pool(name: $name) { name } }", name=name))[
            "pool"
        ]

    await eventually(served)


def succeeded_with(payload, field="lease"):
    assert payload["error"] is None, payload["error"]
    return payload[field]


def refusal_of(payload):
    """Return the reason of an answer that must be NO_CAPACITY."""
    assert payload["lease"] is None, payload
    assert payload["error"]["code"] == "NO_CAPACITY", payload
    return payload["error"]["reason"]


class Pool:
    """A pool on the file driver, as one caller sees it."""

    def __init__(self, tenant, client, folder, sizing):
        self.tenant = tenant
        self.gateway = tenant.gateway
        self.client = client
        self.name = f"pool-{secrets.token_hex(4)}"
        self.provider = Provider(folder)
        self._sizing = {"warm": 0, "reap_interval_ms": HOUR_MS} | sizing

    def seen_by(self, client):
        view = copy.copy(self)
        view.client = client
        return view

    def settings(self, **changes):
        profile = {"driver": "tests.support.file_driver:FileDriver", "folder": str(self.provider.folder)}
        pool = {"tenant": self.tenant.name, "kind": "files", "worker_pool": self._sizing | changes}
        return {"workers": {"files": profile}, "pools": {self.name: pool}}

    async def ask(self, key=None, **fields):
        """Return the payload of acquireLease."""
        key = key or secrets.token_hex(8)
        selection = f"token lease {{ {LEASE_FIELDS} }}"
        return await self.client.mutate("acquireLease", selection, key=key, pool=self.name, **fields)

    async def acquire(self, key=None, **fields):
        lease = succeeded_with(await self.ask(key, **fields))
        assert lease["state"] == "ACTIVE"
        return lease

    async def enqueue(self, key=None, **fields):
        lease = succeeded_with(await self.ask(key, wait=False, **fields))
        assert lease["state"] == "WAITING"
        return lease

    async def renew(self, lease, **fields):
        return await self.client.mutate("renewLease", f"lease {{ {LEASE_FIELDS} }}", id=lease["id"], **fields)

    async def release(self, lease, **fields):
        selection = f"lease {{ {LEASE_FIELDS} }}"
        return succeeded_with(await self.client.mutate("releaseLease", selection, id=lease["id"], **fields))

    async def command(self, mutation):
        """Drain or resume, and return the state that the answer gives."""
        payload = await self.client.mutate(mutation, "pool { state }", name=self.name)
        return succeeded_with(payload, "pool")["state"]

    async def read(self, selection=POOL_FIELDS):
        document = f"query ($name: String!) {{ pool(name: $name) {{ {selection} }} }}"
        return (await self.client.query(document, name=self.name))["pool"]

    async def until(self, holds, selection=POOL_FIELDS):
        """Return the pool once `holds` is true of it."""

        async def matching():
            pool = await self.read(selection)
            return holds(pool) and pool

        return await eventually(matching)

    async def until_machines(self, *states):
        """Return the machines once they are exactly in these states, in any order."""
        pool = await self.until(lambda pool: sorted(m["state"] for m in pool["machines"]) == sorted(states))
        return pool["machines"]

    async def until_waiting(self, count):
        selection = "leases(states: [WAITING]) { totalCount }"
        await self.until(lambda pool: pool["leases"]["totalCount"] == count, selection)

    async def until_destroyed(self, machine):
        await self.until(lambda pool: machine["id"] not in {each["id"] for each in pool["machines"]})
        assert machine["id"] not in self.provider.machines()

    async def until_calls(self, call, count):
        """Wait until the driver has begun `count` more such calls."""
        target = len(self.provider.calls(call)) + count
        await eventually(lambda: len(self.provider.calls(call)) >= target)

    async def current(self, lease):
        document = f"query ($id: ID!) {{ lease(id: $id) {{ {LEASE_FIELDS} }} }}"
        return (await self.client.query(document, id=lease["id"]))["lease"]

    async def until_lease(self, lease, state):
        async def in_state():
            current = await self.current(lease)
            return current["state"] == state and current

        return await eventually(in_state)

    def lease_changes(self):
        return self.client.subscribe(LEASE_CHANGES, pool=self.name)


@pytest.fixture(scope="session")
async def pool_gateway(databases, backend, tmp_path_factory):
    """Tests share it, so one that stops it must start it again."""
    async with databases.migrated(backend) as database:
        folder = tmp_path_factory.mktemp("gateway")
        async with aclosing(Gateway(folder, database, settings=GATEWAY_SETTINGS, env=DRIVER_ENV)) as gateway:
            await gateway.start()
            yield gateway


@pytest.fixture
async def make_pool(pool_gateway, tmp_path):
    """Declares the test's pool in a fresh tenant. It takes the keys of `worker_pool`.

    Unless these say otherwise, the pool keeps nothing warm and no reconciler tick comes to help it.
    """
    if pool_gateway.process.returncode is not None:  # An earlier test failed halfway through a restart.
        await pool_gateway.start()
    earlier_log = len(pool_gateway.stderr())
    ticking = []

    async def make(**sizing):
        tenant = pool_gateway.tenant()
        pool = Pool(tenant, await tenant.client(), tmp_path, sizing)
        await declare(pool.client, pool.name, pool.settings())
        if sizing.get("reap_interval_ms", HOUR_MS) < HOUR_MS:
            ticking.append(pool)
        return pool

    yield make
    Provider(tmp_path).heal()
    for pool in ticking:  # Or its ticks would slow every later test.
        reload_settings(pool_gateway, pool.settings(reap_interval_ms=HOUR_MS, max=99))
        await pool.until(lambda pool: pool["max"] == 99)
    print(pool_gateway.stderr()[earlier_log:])  # pytest shows it if the test failed.
