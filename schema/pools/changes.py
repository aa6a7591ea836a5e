"""The changes that pools log."""

from collections.abc import Awaitable

import strawberry

from muster.model import changes as model
from muster.model.cursors import Cursor
from muster.model.pools import LeaseState, MachineState, NoCapacityReason, PoolState
from muster.schema.common import Change
from muster.schema.declarations import about, resolved, shows
from muster.schema.pools.types import Lease, Machine, Pool
from muster.schema.relations import Info


@shows(model.PoolChanged, "A pool was declared, or its settings, state or `driverError` changed.")
class PoolChanged(Change):
    pool_state: PoolState = about("Its state after the change.")
    reason: str | None = about("What happened.")

    @resolved(Pool, "The pool as it is now.")
    @staticmethod
    def pool(root: model.Change, info: Info) -> Awaitable[object]:
        return info.context.pool(root.entity_id)


@shows(model.MachineChanged, "A machine's state, the reason for it, or one of its tunnels changed.")
class MachineChanged(Change):
    machine_state: MachineState = about("Its state after the change.")
    reason: str | None = about("Why it is degraded or going away. Otherwise null.")

    @resolved(Machine, "The machine as it is now.")
    @staticmethod
    def machine(root: model.Change, info: Info) -> Awaitable[object]:
        return info.context.machine(root.entity_id)


@shows(model.LeaseChanged, "A lease was queued, granted, refused or ended. A renewal is not a change.")
class LeaseChanged(Change):
    lease_id: strawberry.ID = about("The lease's id, which costs no lookup.")
    lease_state: LeaseState = about("Its state after the change.")
    refusal: NoCapacityReason | None = about("Why it was refused. Null unless REFUSED.")

    @resolved(Lease, "The lease as it is now.")
    @staticmethod
    def lease(root: model.Change, info: Info) -> Awaitable[object]:
        return info.context.lease(root.entity_id)


@shows(model.Batch, "Lease changes in commit order, with none left out.")
class LeaseBatch:
    cursor: Cursor = about("Give this as `after` to resume. It advances even in an empty batch.")
    changes: list[LeaseChanged] = about("The matching changes up to `cursor`.")
