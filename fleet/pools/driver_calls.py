"""Calls drivers: always under a time-out, never in a transaction, and with every failure put into words."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import TypeVar

from muster.fleet.pools.drivers import Driver, DriverContext, DriverError, MachineRef, load_driver
from muster.model.errors import Fault, FaultCode, MusterError
from muster.model.idempotency import fingerprint
from muster.model.limits import storable
from muster.model.pools import Machine, Recipe
from muster.store.queries import ownership
from muster.store.store import Store

log = logging.getLogger(__name__)

T = TypeVar("T")

PROBE_TRIES = 3


def ref(machine: Machine) -> MachineRef:
    return MachineRef(machine.id, machine.address)


class DriverCalls:
    """Every method raises DriverError, and nothing else, for a fault of the driver."""

    def __init__(self, store: Store, probe_rest_seconds: float = 0.5, *, suffix: str | None = None) -> None:
        """`suffix` picks another database's deployment, to reach the machines that a copy left behind."""
        self._store = store
        self._suffix = suffix
        self._probe_rest_seconds = probe_rest_seconds
        self._drivers: dict[str, Driver] = {}

    async def provision(self, tenant: str, machine: Machine) -> str | None:
        async def provision(driver: Driver) -> str | None:
            host = await driver.provision(ref(machine))
            return None if host is None else storable(host)

        return await self._call(tenant, machine.pool_name, machine.recipe, "provision", provision)

    async def probe(self, tenant: str, machine: Machine) -> None:
        def probe(driver: Driver) -> Awaitable[None]:
            return driver.probe(ref(machine))

        for _ in range(PROBE_TRIES - 1):
            with contextlib.suppress(DriverError):
                return await self._call(tenant, machine.pool_name, machine.recipe, "probe", probe)
            await asyncio.sleep(self._probe_rest_seconds)
        return await self._call(tenant, machine.pool_name, machine.recipe, "probe", probe)

    async def destroy(self, tenant: str, pool: str, recipe: Recipe, machine: MachineRef) -> None:
        await self._call(tenant, pool, recipe, "destroy", lambda driver: driver.destroy(machine))

    async def list(
        self, tenant: str, pool: str, recipe: Recipe, recorded: Sequence[Machine]
    ) -> Collection[str]:
        async def list_ids(driver: Driver) -> set[str]:
            return set(await driver.list([ref(machine) for machine in recorded]))

        return await self._call(tenant, pool, recipe, "list", list_ids)

    async def _deployment(self, tenant: str) -> str:
        origin = (await self._store.head(tenant)).origin
        if self._suffix is not None:
            return origin + self._suffix
        # Read for each call, since the database's address can come to lead to a copy.
        found = await ownership.read(self._store.across_tenants())
        if found and not found.is_settled_at(await ownership.location(self._store)):
            raise Fault(FaultCode.UNAVAILABLE, "The database has yet to write off another's machines.")
        return origin + (found.suffix if found else "")

    async def _call(
        self, tenant: str, pool: str, recipe: Recipe, verb: str, act: Callable[[Driver], Awaitable[T]]
    ) -> T:
        context = DriverContext(await self._deployment(tenant), pool, recipe.options)
        key = fingerprint(tenant, context.deployment, pool, recipe.driver, recipe.options)
        try:
            async with asyncio.timeout(recipe.timeout_ms / 1000):
                if key not in self._drivers:
                    self._drivers[key] = load_driver(recipe.driver)(context)
                return await act(self._drivers[key])
        except TimeoutError:
            cause = f"no answer within {recipe.timeout_ms} ms"
        except MusterError as error:
            cause = str(error)
        except Exception as error:  # A third-party driver's message may hold secrets, so it is only logged.
            log.exception("The driver of pool %r raised in %s", pool, verb)
            cause = f"{type(error).__name__}; the gateway's log has the details"
        log.warning("The driver of pool %r failed to %s: %r", pool, verb, cause)
        raise DriverError(storable(f"The driver failed to {verb}: {cause}")[: self._store.limits.text_length])
