"""Makes, lists and revokes tokens on a caller's behalf."""

from datetime import datetime, timedelta
from functools import partial

from muster.fleet import tokens
from muster.fleet.fleet import Fleet
from muster.fleet.tokens import Issued
from muster.fleet.work.content import ContentReader
from muster.fleet.workers import registry
from muster.model import permissions
from muster.model.callers import Caller, Scope, Token, granted
from muster.model.errors import ErrorCode, invalid, not_found, refusal
from muster.model.limits import check_at_least
from muster.model.paging import Page, id_after
from muster.store.queries import tokens as queries
from muster.store.queries.tokens import TOKENS
from muster.store.queries.workers import WORKERS
from muster.store.transaction import Transaction


async def create_token(
    fleet: Fleet, caller: Caller, principal: str, scopes: list[Scope], seconds: int | None
) -> Issued:
    fleet.limits.check_id("principal", principal)
    check_at_least("expiresInSeconds", seconds, 1)
    if not scopes:
        raise invalid("scopes", "must not be empty")
    if lacking := [scope for scope in granted(scopes) if scope not in caller.scopes]:
        message = f"A token cannot grant a scope that it lacks: {', '.join(lacking)}."
        raise refusal(ErrorCode.PERMISSION_DENIED, message)

    async def create(tx: Transaction) -> Issued:
        if await queries.count_active(tx, None) >= fleet.limits.tenant_tokens:
            raise fleet.limits.exceeded("tenant_tokens", "The number of this tenant's active tokens")
        return tokens.issue(tx, principal, granted(scopes), _after(tx, seconds), created_by=caller.principal)

    return (await fleet.store.write(caller, create)).value


async def create_worker_token(fleet: Fleet, caller: Caller, worker_id: str, seconds: int | None) -> Issued:
    fleet.limits.check_id("workerId", worker_id)
    check_at_least("expiresInSeconds", seconds, 1)

    async def create(tx: Transaction) -> Issued:
        worker = registry.authorize(await tx.get(WORKERS, worker_id), caller, permissions.may_edit)
        if worker.owning_principal is None:
            raise refusal(ErrorCode.PERMISSION_DENIED, "A worker with no owner can have no token.")
        if await queries.count_active(tx, worker_id) >= fleet.limits.worker_tokens:
            raise fleet.limits.exceeded("worker_tokens", "The number of this worker's active tokens")
        return await _issue_confined(tx, caller, seconds, worker_id=worker_id)

    return (await fleet.store.write(caller, create, [(WORKERS, worker_id)])).value


async def create_task_token(fleet: Fleet, caller: Caller, task_id: str, seconds: int) -> Issued:
    limits = fleet.limits
    limits.check_id("taskId", task_id)
    check_at_least("expiresInSeconds", seconds, 1)
    reader = ContentReader(fleet, caller)
    task = await reader.task(task_id)
    if task is None and not caller.is_confined:
        raise not_found("task")
    if task is None or not await reader.sees_content_of(task):
        raise refusal(ErrorCode.PERMISSION_DENIED, "Only those who may read a task's body make its tokens.")

    async def create(tx: Transaction) -> Issued:
        if await queries.count_for_task(tx, task_id) >= limits.task_tokens:
            raise limits.exceeded("task_tokens", "The number of this task's active tokens")
        return await _issue_confined(tx, caller, seconds, task_id=task_id)

    return (await fleet.store.write(caller, create)).value


async def revoke_token(fleet: Fleet, caller: Caller, token_id: str) -> Token:
    fleet.limits.check_id("id", token_id)

    async def revoke(tx: Transaction) -> Token:
        token = await tx.get(TOKENS, token_id)
        if token is None or not permissions.may_revoke(caller, token):
            raise not_found("token")
        return tokens.mark_revoked(tx, token)

    return (await fleet.store.write(caller, revoke)).value


async def list_tokens(fleet: Fleet, caller: Caller, first: int, after: str | None) -> Page[Token]:
    fleet.limits.check_first(first)
    owner, start = None if permissions.manages_access(caller) else caller.principal, id_after(after)
    found = await fleet.store.scan(caller.tenant, queries.page, owner, start, first + 1)
    count = partial(fleet.store.scan, caller.tenant, queries.count, owner)
    return Page(found[:first], len(found) > first, bool(start), None, count)


async def _issue_confined(tx: Transaction, caller: Caller, seconds: int | None, **to: str) -> Issued:
    expires_at, maker_id = _after(tx, seconds), None
    if not permissions.manages_access(caller):
        # The new token ends with the caller's. Otherwise the caller could extend its own access.
        expires_at = min(filter(None, (expires_at, caller.expires_at)), default=None)
        maker_id = await _maker_id(tx, caller)
    ties = {"created_by": caller.principal, "maker_id": maker_id, **to}
    return tokens.issue(tx, caller.principal, (), expires_at, **ties)


async def _maker_id(tx: Transaction, caller: Caller) -> str | None:
    """The token whose revocation ends the new one. For a run's short-lived token, that is its maker."""
    if caller.run_id is None or caller.token_id is None:
        return caller.token_id
    if of_run := await tx.get(TOKENS, caller.token_id):
        return of_run.maker_id
    raise refusal(ErrorCode.PERMISSION_DENIED, "This token's run has ended.")


def _after(tx: Transaction, seconds: int | None) -> datetime | None:
    return None if seconds is None else tx.now + timedelta(seconds=seconds)
