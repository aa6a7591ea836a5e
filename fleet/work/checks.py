"""The refusals that several commands on work share."""

from muster.model import permissions
from muster.model.callers import Caller
from muster.model.errors import ErrorCode, ended, not_found, refusal
from muster.model.permissions import Parent
from muster.model.work.records import Run, Work
from muster.model.work.states import EndReason
from muster.store.queries.claims import CLAIMS
from muster.store.queries.work import RUNS, WORK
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
        why = "having lost its claim" if run.end_reason is EndReason.RUN_LOST else f"as {run.end_reason}"
        how = f"{run.outcome}" if run.settlement else f"{run.outcome}, {why}"
        raise ended("run", run.id, how)


async def task(tx: Transaction, task_id: str) -> Work:
    work = await tx.get(WORK, task_id)
    if work is None or not work.is_task:
        raise not_found("task")
    return work


async def may_manage(tx: Transaction, work: Work, caller: Caller) -> bool:
    return permissions.may_manage(caller, work.submitter, await _parent(tx, work))


async def may_steer(tx: Transaction, work: Work, caller: Caller) -> bool:
    return permissions.may_steer(caller, work.submitter, await _parent(tx, work))


async def _parent(tx: Transaction, work: Work) -> Parent | None:
    if work.parent_id is None:
        return None
    parent = await tx.require(WORK, work.parent_id)
    open_run = await tx.require(RUNS, parent.run_id) if parent.run_id and parent.has_open_run else None
    return Parent(await tx.require(WORKERS, str(parent.worker_id)), open_run)
