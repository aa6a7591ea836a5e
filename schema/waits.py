"""Why work is not running."""

from collections.abc import Awaitable
from datetime import datetime

from muster.model import waits
from muster.model.pools import NoCapacityReason
from muster.model.work import throttles
from muster.schema.declarations import about, resolved, shows
from muster.schema.pools.types import Machine
from muster.schema.relations import Info
from muster.schema.workers.eligibility import RefusalCount
from muster.schema.workers.types import Worker


@shows(throttles.ThrottleUse, "A throttle that a task's runs must pass.")
class ThrottleUse:
    name: str = about("The throttle.")
    key: str | None = about("Whose limits count. Null: those that tasks with no key share.")


@shows(waits.Wait, "Why work is not running, worked out when it is read.")
class Wait:
    reason: waits.WaitReason = about("The first that holds.")
    since: datetime = about("When this wait for a run began, whatever its reasons have been.")
    until: datetime | None = about(
        "When it falls due if NOT_DUE, or when a rate has room if THROTTLED. Or null."
    )
    throttle: ThrottleUse | None = about(
        "Of those that hold it back, the one that will longest. Null unless THROTTLED."
    )
    throttle_paused: bool = about("Whether that throttle is paused, and not just full.")
    refusals: list[RefusalCount] = about(
        "The matching workers that cannot bid, by reason. For work that was lost twice in a row, a worker "
        "that is running other such work counts as AT_CAPACITY."
    )
    no_capacity: NoCapacityReason | None = about(
        "Why its pool has no slot. ACQUIRE_TIMEOUT means that it is full. Null unless NO_MACHINE."
    )
    reserved_until: datetime | None = about(
        "Until when a woken task is kept for its last `worker`, which must still be active, ready and "
        "matching. Null: it is not."
    )

    @resolved(Worker | None, "The only worker that may take it now. Null: any that matches, or none.")
    @staticmethod
    def worker(root: waits.Wait, info: Info) -> Awaitable[object] | None:
        return info.context.worker(root.worker_id) if root.worker_id else None

    @resolved(Machine | None, "Its workspace's machine, if it waits for a slot there. Otherwise null.")
    @staticmethod
    def machine(root: waits.Wait, info: Info) -> Awaitable[object] | None:
        return info.context.machine(root.machine_id) if root.machine_id else None
