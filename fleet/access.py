"""Makes, lists and revokes tokens on a caller's behalf."""

from datetime import datetime, timedelta
from functools import partial

from muster.fleet import tokens
from muster.fleet.fleet import Fleet
from muster.fleet.tokens import Issued
from muster.fleet.workers import recording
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
        worker = recording.authorize(await tx.get(WORKERS, worker_id), caller, permissions.may_edit)
        if worker.owning_principal is None:
            raise refusal(ErrorCode.PERMISSION_DENIED, "A worker with no owner can have no token.")
        if await queries.count_active(tx, worker_id) >= fleet.limits.worker_tokens:
            raise fleet.limits.exceeded("worker_tokens", "The number of this worker's active tokens")
        expires_at, maker_id = _after(tx, seconds), None
        if not permissions.manages_access(caller):
            # The new token ends with the caller's. Otherwise the caller could use it to outlast its own.
            expires_at = min(filter(None, (expires_at, caller.expires_at)), default=None)
            maker_id = caller.token_id
        return tokens.issue(
            tx,
            caller.principal,
            (),
            expires_at,
            worker_id=worker_id,
            created_by=caller.principal,
            maker_id=maker_id,
        )

    return (await fleet.store.write(caller, create, [(WORKERS, worker_id)])).value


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


def _after(tx: Transaction, seconds: int | None) -> datetime | None:
    return None if seconds is None else tx.now + timedelta(seconds=seconds)
