"""Counts what each key has used of a throttle. Sets aside the lanes of a full key, and releases them."""

from collections.abc import Collection, Iterable

from muster.fleet.work.lanes import Lanes
from muster.model.changes import ThrottleAction, ThrottleChanged
from muster.model.records import replace
from muster.model.work import throttles
from muster.model.work.lanes import Level, Node, pause_id
from muster.model.work.records import Work
from muster.model.work.states import WorkState
from muster.model.work.throttles import Bucket, ThrottleHold, ThrottleUse
from muster.store.queries.queues import QUEUES
from muster.store.queries.throttles import BUCKETS, THROTTLES
from muster.store.transaction import Transaction

_MOST_SELECTORS = 32


async def load(tx: Transaction, uses: Collection[ThrottleUse]) -> None:
    await tx.get_many(THROTTLES, {use.name for use in uses})
    await tx.get_many(BUCKETS, {use.id for use in uses})


async def load_held(tx: Transaction, bucket_ids: Iterable[str]) -> None:
    """Loads buckets, with the gates that they would release."""
    found = (await tx.get_many(BUCKETS, bucket_ids)).values()
    await tx.get_many(THROTTLES, {bucket.name for bucket in found})
    await Lanes.of(tx).read([bucket.id for bucket in found if bucket.is_holding], 4)


async def count(tx: Transaction, before: Work | None, work: Work) -> None:
    """Updates the counts whenever a task's row is saved, so that no way of ending a run can leak one."""
    running, queued, users = (now - was for now, was in zip(_counts(work), _counts(before), strict=True))
    if not (running or queued or users):
        return
    for name in {use.name for use in work.throttles}:
        was = await tx.require(THROTTLES, name)
        counted = replace(was, running=was.running + running, queued=was.queued + queued)
        tx.put(THROTTLES, replace(counted, users=was.users + users, is_deleted=False))
        if was.is_deleted:
            tx.log(ThrottleChanged(tx.stamp(by_gateway=True), name, ThrottleAction.PUT))
    for use in work.throttles:
        bucket = await _bucket(tx, use)
        bucket = replace(bucket, running=bucket.running + running, queued=bucket.queued + queued)
        if running > 0:
            bucket = throttles.with_start(await tx.require(THROTTLES, use.name), bucket, tx.now)
        await review(tx, bucket)


async def review(tx: Transaction, bucket: Bucket) -> None:
    """Saves the bucket under the present limits, and releases its tasks if it has room."""
    stored = await tx.get(BUCKETS, bucket.id)
    bucket = throttles.reviewed(await tx.require(THROTTLES, bucket.name), bucket, tx.now)
    if bucket.is_unused:
        tx.remove(BUCKETS, bucket.id)
    else:
        tx.put(BUCKETS, bucket)
    was_holding = bool(stored and stored.is_holding)
    if was_holding and not bucket.is_holding:
        await release(tx, bucket.id, bucket.name, bucket.key)
    elif stored and bucket.is_holding and (not was_holding or (bucket.wake_at and not stored.wake_at)):
        stamp = tx.stamp(by_gateway=True)
        tx.log(ThrottleChanged(stamp, bucket.name, ThrottleAction.LIMITED, bucket.key, bucket.wake_at))


async def release(tx: Transaction, shut_by: str, name: str, key: str | None) -> None:
    if queue_ids := await Lanes.of(tx).reopen(shut_by):
        few = await tx.get_many(QUEUES, queue_ids) if len(queue_ids) <= _MOST_SELECTORS else {}
        selectors = tuple({queue.selector: None for queue in few.values()}) or None
        stamp = tx.stamp(by_gateway=True)
        tx.log(ThrottleChanged(stamp, name, ThrottleAction.FREED, key, selectors=selectors))


async def hold_on(tx: Transaction, uses: Iterable[ThrottleUse]) -> ThrottleHold | None:
    """A bucket holds until it has released its tasks, so that no newer task overtakes them."""
    for use in uses:
        throttle, bucket = await tx.require(THROTTLES, use.name), await _bucket(tx, use)
        if hold := throttles.hold_of(throttle, bucket, tx.now):
            return hold
        if bucket.is_holding:
            return ThrottleHold(use, bucket.wake_at)
    return None


async def room_in(tx: Transaction, use: ThrottleUse) -> int | None:
    """How many more runs this key may have open. None: any number."""
    most = (await tx.require(THROTTLES, use.name)).max_running
    return None if most is None else most - (await _bucket(tx, use)).running


async def set_aside(tx: Transaction, node: Node) -> bool:
    """Hides a gate or a lane from polls if a throttle holds it. Returns whether it did."""
    lanes, is_gate = Lanes.of(tx), node.level is Level.GATE
    for use in node.terms.throttles:
        if (await tx.require(THROTTLES, use.name)).is_paused:
            if is_gate:
                lanes.shut(node, pause_id(use.name))
            return is_gate
    if not (hold := await hold_on(tx, node.throttles)):
        return False
    for gate in [node] if is_gate else await lanes.park(node, node.parked_on_with(hold.use)):
        if not gate.shut_by:
            lanes.shut(gate, hold.use.id)
    if not (bucket := await _bucket(tx, hold.use)).is_holding:
        await review(tx, replace(bucket, is_holding=True))
    return True


def _counts(work: Work | None) -> tuple[int, int, int]:
    return (work.has_open_run, work.state is WorkState.QUEUED, work.is_live) if work else (0, 0, 0)


async def _bucket(tx: Transaction, use: ThrottleUse) -> Bucket:
    return await tx.get(BUCKETS, use.id) or Bucket.unused(use)
