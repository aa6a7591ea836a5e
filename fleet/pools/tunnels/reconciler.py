"""Gives each machine that needs tunnels a keeper, and records what the keepers have achieved."""

import asyncio
from typing import NoReturn

from muster.fleet.background.leader import Leader
from muster.fleet.background.loops import cancel, surviving, wait_at_most
from muster.fleet.pools.ledger import Ledger
from muster.fleet.pools.tunnels.keeper import Keeper, Route
from muster.model.pools import Machine, Pool
from muster.model.records import replace
from muster.model.tunnels import Address, TunnelTarget
from muster.store.queries.pools import HAS_TUNNELS, POOLS, tunnelled
from muster.store.transaction import Transaction

_REST_SECONDS = 0.1
_LONGEST_SLEEP_SECONDS = 1


class TunnelReconciler:
    """A tunnel is cleared from its row before it is closed, so no lease is given one that is about to go."""

    def __init__(self, leader: Leader, gateway: Address | None, alarm: asyncio.Event) -> None:
        """`alarm` says that the rows, or what a keeper has to report, may have changed."""
        self._leader = leader
        self._gateway = gateway
        self._alarm = alarm
        self._keepers: dict[str, dict[str, Keeper]] = {}
        """By tenant and machine."""
        self._tasks: dict[Keeper, asyncio.Task[NoReturn]] = {}

    async def run(self) -> NoReturn:
        try:
            while True:
                await wait_at_most(_LONGEST_SLEEP_SECONDS if self._keepers else None, self._alarm)
                self._alarm.clear()
                with surviving("Reconciling tunnels"):
                    tenants = {*await self._leader.store.tenants(HAS_TUNNELS), *self._keepers}
                    await self._leader.for_each(tenants, self._reconcile)
                await asyncio.sleep(_REST_SECONDS)
        finally:
            await cancel(self._tasks.values())

    async def _reconcile(self, leader: Leader, tenant: str) -> None:
        keepers = await leader.write(tenant, self._record)
        # Closing comes first, so that `max_concurrent_tunnels` holds at every instant.
        dismissed = set(self._keepers.get(tenant, {}).values()) - set(keepers.values())
        await cancel(self._tasks.pop(keeper) for keeper in dismissed)
        for keeper in keepers.values():
            if keeper not in self._tasks:
                self._tasks[keeper] = asyncio.create_task(keeper.run())
        self._keepers[tenant] = keepers
        if not keepers:
            del self._keepers[tenant]

    async def _record(self, tx: Transaction) -> dict[str, Keeper]:
        """Returns the keepers that the tenant needs. It starts and stops none, since the commit may fail."""
        running, keepers = self._keepers.get(tx.tenant, {}), {}
        for machine in await tunnelled(tx):
            if route := self._route(machine, await tx.require(POOLS, machine.pool_name)):
                keeper = running.get(machine.id)
                if keeper is None or keeper.route != route:
                    keeper = Keeper(route, machine.tunnels, self._alarm.set)
                keepers[machine.id] = keeper
            tunnels = keepers[machine.id].tunnels if route else ()
            if tunnels != machine.tunnels:
                ledger = await Ledger.open_for(tx, machine.pool_name)
                ledger.save_machine(replace(machine, tunnels=tunnels))
        return keepers

    def _route(self, machine: Machine, pool: Pool) -> Route | None:
        if not (machine.address and machine.active_leases and pool.settings.tunnels):
            return None
        targets = (TunnelTarget(each.name, each.address or self._gateway) for each in pool.settings.tunnels)
        return Route(machine.address, machine.recipe.driver == "docker", tuple(targets))
