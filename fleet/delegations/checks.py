"""The refusals that several delegation commands share."""

from collections.abc import Callable

from muster.model import permissions
from muster.model.callers import Caller
from muster.model.delegations import Delegation, Run
from muster.model.errors import ErrorCode, ended, not_found, refusal
from muster.model.limits import Limits
from muster.model.permissions import Parent
from muster.store.queries.claims import CLAIMS
from muster.store.queries.delegations import DELEGATIONS, RUNS
from muster.store.queries.workers import WORKERS
from muster.store.transaction import Transaction


async def own_run(tx: Transaction, run_id: str, caller: Caller) -> Run:
    run = await tx.get(RUNS, run_id)
    if run is None:
        raise not_found("run")
    if not permissions.may_act_on(caller, run, await tx.require(CLAIMS, run.claim_id)):
        raise refusal(ErrorCode.PERMISSION_DENIED, "Only the caller who began a run may act on it.")
    return run


def check_open(run: Run) -> None:
    if not run.is_open:
        how = f"{run.outcome}" if run.settlement else f"{run.outcome}, having lost its claim"
        raise ended("run", run.id, how)


async def steerable(
    tx: Transaction,
    delegation_id: str,
    caller: Caller,
    may: Callable[[Caller, str, Parent | None], bool] = permissions.may_steer,
) -> Delegation:
    delegation = await tx.get(DELEGATIONS, delegation_id)
    if delegation is None:
        raise not_found("delegation")
    if not may(caller, delegation.starter, await parent(tx, delegation.parent_id)):
        raise refusal(ErrorCode.PERMISSION_DENIED, "Only the caller who started a delegation may steer it.")
    return delegation


async def parent(tx: Transaction, parent_id: str | None) -> Parent | None:
    if parent_id is None:
        return None
    above = await tx.require(DELEGATIONS, parent_id)
    open_run = await tx.require(RUNS, above.run_id) if above.has_open_run and above.run_id else None
    return Parent(await tx.require(WORKERS, above.worker_id), open_run)


def check_room(limits: Limits, inbox: Delegation) -> None:
    if inbox.inputs >= limits.messages:
        raise limits.exceeded("messages", f"The number of messages in {inbox.id}")
    if inbox.queued_inputs >= limits.queued_messages:
        raise limits.exceeded("queued_messages", f"The number of messages queued in {inbox.id}")
