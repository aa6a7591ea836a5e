"""Pools, machines and leases."""

from collections.abc import Awaitable
from datetime import datetime
from typing import Annotated

import strawberry

from muster.model import paging, spend, tunnels
from muster.model import pools as model
from muster.schema.common import After, Connection, First, Node
from muster.schema.declarations import OF_REGISTRY, about, argument, frozen, resolved, shows
from muster.schema.errors import Error
from muster.schema.lazy import LazyDelegation, LazyPool, LazyTask
from muster.schema.relations import Info


@shows(model.NoCapacity, "The pool has no slot to give.")
class NoCapacity(Error):
    reason: model.NoCapacityReason = about("Why not.")
    retry_after_ms: int | None = about("When asking again may help. Null where only an operator can.")


@shows(spend.Spend, "What a pool has spent, in seconds of lease. Open leases count; idle machines are free.")
class Spend:
    worker_seconds: float = about("In all.")
    worker_seconds_today: float = about("Since midnight, UTC.")
    max_worker_seconds: float | None = about("The cap on the total. Null: none.")
    daily_worker_seconds: float | None = about("The cap on each UTC day. Null: none.")
    max_concurrent_workers: int | None = about("The cap on machines at once. Null: none.")
    cap_reached_at: datetime | None = about(
        "When the open leases will reach a cap: now if they have, null if never."
    )


@shows(
    tunnels.Tunnel,
    "A port on the machine's loopback that leads back to the gateway's host. Two tunnels to one address "
    "share a port. The token of a lease, worker or run may read those of its own machine.",
)
class Tunnel:
    name: str = about("Its name in the pool's settings. The one named `gateway` leads to this API.")
    host: str = about("Where a command connects: 127.0.0.1 or, on a local machine, the target's own host.")
    port: int | None = about(
        "The port there. Null until it first opens. It stays while it is reopened, unless the machine still "
        "holds it for the broken connection. This is then another port, and the gateway keeps trying to "
        "regain the old one too."
    )
    open: bool = about(
        "Whether the machine listens there. The target itself is not checked. After the gateway that keeps "
        "the tunnel stops, this is out of date until another takes over."
    )
    error: str | None = about("Why it is not open. Null if it is, if it is being opened, or with no lease.")


@shows(model.Machine, "A machine of a pool.")
class Machine(Node):
    state: model.MachineState = about("Where it is in its life.")
    host: str | None = about("Its SSH destination. Null for the gateway's own host, and while provisioning.")
    active_leases: int = about("How many of its slots are taken.")
    reason: str | None = about("Why it is degraded or going away. Otherwise null.")
    created_at: datetime = about("When the pool asked for it.")

    @resolved(LazyPool, "Its pool.")
    @staticmethod
    def pool(root: model.Machine, info: Info) -> Awaitable[object]:
        return info.context.pool(root.pool_name)

    @resolved(list[Tunnel], "Those that its pool's settings name, by name. They open while it has a lease.")
    @staticmethod
    def tunnels(root: model.Machine, info: Info) -> Awaitable[object]:
        return info.context.tunnels(root)


@shows(model.Lease, "The right to one slot on a machine, or a place in the queue for one.")
class Lease(Node):
    state: model.LeaseState = about("Where it is in its life.")
    holder: str = about("The principal that asked for it.")
    group: str | None = about("The group that it counts toward. Null: none.")
    refusal: model.NoCapacityReason | None = about("Why it was refused. Null unless REFUSED.")
    acquired_at: datetime | None = about("When it was granted. Null if it never was.")
    expires_at: datetime | None = about("When it may be expired unless renewed. Null if never granted.")
    ended_at: datetime | None = about("When it ended. Null while WAITING or ACTIVE.")

    @resolved(LazyPool, "Its pool.")
    @staticmethod
    def pool(root: model.Lease, info: Info) -> Awaitable[object]:
        return info.context.pool(root.pool_name)

    @resolved(Machine | None, "Its machine. Null if it was never granted.")
    @staticmethod
    def machine(root: model.Lease, info: Info) -> Awaitable[object] | None:
        return info.context.machine(root.machine_id) if root.machine_id else None

    @resolved(int | None, "Its place in the queue, where 1 is next. Null unless WAITING.")
    @staticmethod
    def queue_position(root: model.Lease, info: Info) -> Awaitable[int | None]:
        return info.context.queue_position(root)

    @resolved(LazyTask | None, "The task that it waits or runs for. Null: none.", metadata=OF_REGISTRY)
    @staticmethod
    def task(root: model.Lease, info: Info) -> Awaitable[object]:
        return info.context.task_of_lease(root)

    @resolved(
        LazyDelegation | None, "The delegation that it waits or runs for. Null: none.", metadata=OF_REGISTRY
    )
    @staticmethod
    def delegation(root: model.Lease, info: Info) -> Awaitable[object]:
        return info.context.delegation_of_lease(root)


@shows(paging.Edge, "A lease and its place in a list.")
class LeaseEdge:
    cursor: str = about("Give this as `after` to list the leases that follow.")
    node: Lease = about("The lease.")


@shows(paging.Page, "A page of leases, in the order of the field that lists them.")
class LeaseConnection(Connection):
    edges: list[LeaseEdge] = about("The leases, each with its cursor.")
    nodes: list[Lease] = about("The leases.")


@shows(model.Pool, "Machines that are leased out, and kept warm within limits.")
class Pool:
    id: strawberry.ID = about("Its name, which is unique among the tenant's pools. `node` does not find it.")
    name: str = about("Its name in the settings.")
    driver: str = about("What makes its machines.")
    state: model.PoolState = about("Whether it grants leases.")
    min: int = about("The fewest machines that it keeps.")
    max: int = about("The most machines that it has.")
    warm: int = about("How many idle machines it keeps ready.")
    slots_per_machine: int = about("How many leases may share a machine.")
    driver_error: str | None = about(
        "The driver's newest failure, until the pool's settings change or the driver succeeds at the same "
        "job: bringing a machine up, destroying one, or listing them. Otherwise null. It is cut to "
        "`limits.text_length`. Of an exception other than `DriverError` it gives only the type, and the "
        "gateway's log has the rest."
    )

    @resolved(list[Machine], "Its machines that are not yet destroyed.")
    @staticmethod
    def machines(root: model.Pool, info: Info) -> Awaitable[object]:
        return info.context.machines(root.name)

    @resolved(
        LeaseConnection, "Its leases, oldest first. Ended ones are included for as long as they are retained."
    )
    @staticmethod
    def leases(
        root: model.Pool,
        info: Info,
        states: Annotated[list[model.LeaseState] | None, argument("Only leases in these states.")] = None,
        first: First = 50,
        after: After = None,
        machine_id: Annotated[strawberry.ID | None, argument("Only leases on this machine.")] = None,
    ) -> Awaitable[object]:
        return info.context.leases(root.name, frozen(states), machine_id, first, after)

    @resolved(
        LeaseConnection,
        "The waiting leases, in the order in which they will be served. A lease whose `group` may use no "
        "free slot is passed over, and keeps its place. Cursors stay valid as leases come and go, but do "
        "not work in `leases`.",
    )
    @staticmethod
    def queue(root: model.Pool, info: Info, first: First = 50, after: After = None) -> Awaitable[object]:
        return info.context.queue(root.name, first, after)

    @resolved(
        model.NoCapacityReason | None,
        "Why a new lease with the default inputs would be refused at once. "
        "Null where it would be granted or queued, or where only a queue at `limits.pool_queue` forbids "
        "that, which is LIMIT_EXCEEDED. No change is logged when time alone alters this.",
    )
    @staticmethod
    def refusing(root: model.Pool, info: Info) -> Awaitable[object]:
        return info.context.refusing(root.name)

    @resolved(Spend, "What it has spent, against its caps.")
    @staticmethod
    def spend(root: model.Pool, info: Info) -> Awaitable[object]:
        return info.context.spend(root.name)
