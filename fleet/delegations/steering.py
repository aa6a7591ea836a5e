"""What the starter does to a delegation: follows up, cancels and stops."""

from typing import Any

from muster.fleet.background.duties import Duty
from muster.fleet.delegations import checks, reading
from muster.fleet.delegations.conversation import conversing
from muster.fleet.delegations.reading import Receipt, receipt
from muster.fleet.feed.turns import Line
from muster.fleet.feed.waiters import Parking
from muster.fleet.fleet import Fleet
from muster.fleet.idempotency import IdempotencyKey
from muster.model import permissions
from muster.model.callers import Caller, Scope
from muster.model.changes import Topic
from muster.model.content import json_content
from muster.model.delegations import DelegationState, EndReason, MessageKind, Summary
from muster.model.errors import ended, not_found
from muster.model.limits import check_at_least
from muster.store.queries import delegations
from muster.store.queries.delegations import DELEGATIONS, MESSAGES
from muster.store.queries.due_rows import DueRows
from muster.store.transaction import Transaction
from muster.store.writer import Committed

_PER_SWEEP = 100


async def follow_up_delegation(
    fleet: Fleet, caller: Caller, key: str, delegation_id: str, body: Any
) -> Committed[Receipt]:
    await _require_scope(fleet, caller, delegation_id, Scope.MODERATE)
    fleet.limits.check_json("body", body)
    once = IdempotencyKey(fleet.limits, "followUpDelegation", caller.key_space, key, delegation_id, body)

    async def command(tx: Transaction) -> Receipt:
        delegation = await checks.steerable(tx, delegation_id, caller, permissions.may_manage)
        message_id = await once.replayed(tx)
        if message_id is None:
            if not delegation.accepts_messages:
                raise ended("delegation", delegation_id, delegation.state)
            checks.check_room(fleet.limits, delegation)
            async with conversing(tx, delegation_id) as conversation:
                message_id = conversation.post(MessageKind.INPUT, json_content(body)).id
            once.use(tx, message_id, kept_by=delegation_id)
        return await receipt(tx, delegation_id, message_id)

    return await fleet.store.write(caller, command, [once.need, (DELEGATIONS, delegation_id)])


async def cancel_message(fleet: Fleet, caller: Caller, message_id: str) -> Committed[Receipt]:
    known = await fleet.store.get(caller.tenant, MESSAGES, message_id)
    if known is None:
        raise not_found("message")
    delegation_id = known.delegation_id
    await _require_scope(fleet, caller, delegation_id)

    async def command(tx: Transaction) -> Receipt:
        await checks.steerable(tx, delegation_id, caller)
        async with conversing(tx, delegation_id) as conversation:
            await conversation.cancel(await tx.require(MESSAGES, message_id))
        return await receipt(tx, delegation_id, message_id)

    return await fleet.store.write(caller, command)


async def stop_delegation(
    fleet: Fleet, caller: Caller, key: str, delegation_id: str, wait_ms: int, parking: Parking
) -> Committed[Receipt]:
    await _require_scope(fleet, caller, delegation_id, Scope.MODERATE)
    check_at_least("waitMs", wait_ms, 0)
    once = IdempotencyKey(fleet.limits, "stopDelegation", caller.key_space, key, delegation_id)

    async def command(tx: Transaction) -> Receipt:
        delegation = await checks.steerable(tx, delegation_id, caller, permissions.may_manage)
        parent = await checks.parent(tx, delegation.parent_id)
        if await once.replayed(tx) is None:
            async with conversing(tx, delegation_id) as conversation:
                # The parent is told only when a moderator stops its child. Its own side knows already.
                await conversation.stop(
                    tell_parent=not permissions.may_steer(caller, delegation.starter, parent)
                )
            once.use(tx, delegation_id)
        return await receipt(tx, delegation_id)

    async def look() -> Summary | None:
        summary = await reading.delegation(fleet, caller.tenant, delegation_id)
        return summary if summary and summary.sealed_as else None

    committed = await fleet.store.write(caller, command, [once.need, (DELEGATIONS, delegation_id)])
    if committed.value.delegation.state is not DelegationState.STOPPING or not wait_ms:
        return committed
    line = Line(Topic.DELEGATION, delegation_id)
    stopped = await fleet.waiters.until(caller.tenant, line, wait_ms / 1000, parking, look)
    if stopped is None or stopped.watermark is None:
        return committed
    return Committed(Receipt(stopped, None), stopped.watermark)


async def stop_overdue(fleet: Fleet, duty: Duty) -> bool:
    tenants = await fleet.store.tenants(delegations.HAS_OVERDUE, now=fleet.store.clock.now())
    return await duty.sweep("Stopping old delegations", tenants, _stop_overdue, _PER_SWEEP)


async def _require_scope(fleet: Fleet, caller: Caller, delegation_id: str, *others: Scope) -> None:
    fleet.limits.check_id("id", delegation_id)
    if Scope.DISPATCH not in caller.scopes and caller.run_id is None:
        delegation = await fleet.store.get(caller.tenant, DELEGATIONS, delegation_id)
        caller.require(permissions.scope_to_steer(delegation), *others)


async def _stop_overdue(due: DueRows, tx: Transaction) -> None:
    overdue = await due.take(tx, delegations.OVERDUE, now=tx.now)
    for delegation in (await tx.get_many(DELEGATIONS, overdue)).values():
        async with conversing(tx, delegation.id) as conversation:
            if conversation.delegation.task_id or conversation.delegation.is_idle:
                await conversation.stop(EndReason.DEADLINE_PASSED)
            else:
                conversation.renew_life()
