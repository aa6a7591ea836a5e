"""Issues, finds and revokes Muster's own bearer tokens."""

import secrets
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from muster.model.callers import DEFAULT_TENANT, Scope, Token, granted
from muster.model.errors import ErrorCode, refusal
from muster.model.ids import new_id
from muster.model.records import replace, sha256
from muster.store.dataloader import DataLoader
from muster.store.queries import schedules, tokens, webhooks
from muster.store.queries.tokens import TOKENS
from muster.store.store import Store
from muster.store.transaction import Transaction

SECRET_PREFIX = "mst_"  # noqa: S105
FIRST_PRINCIPAL = "admin"


class Issued(NamedTuple):
    secret: str
    """Not stored, so it can be shown only once."""
    token: Token


def new_secret() -> str:
    return SECRET_PREFIX + secrets.token_urlsafe(32)


def _digest(secret: str) -> str:
    # A secret is long and random, so a fast unsalted hash cannot be searched.
    return sha256(secret.encode())


class Tokens:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_digest: DataLoader[None, str, Token] = DataLoader(
            lambda _, digests: tokens.by_digests(store.across_tenants(), digests)
        )

    async def create(
        self, tenant: str, principal: str, scopes: Iterable[Scope], lifetime: timedelta | None = None
    ) -> Issued:
        self._store.limits.check_id("tenant", tenant)
        self._store.limits.check_id("principal", principal)
        held = granted(scopes)

        async def create(tx: Transaction) -> Issued:
            return issue(tx, principal, held, None if lifetime is None else tx.now + lifetime)

        return (await self._store.writer.submit(tenant, create)).value

    async def create_first(self, secret: str | None = None) -> str | None:
        """The secret of a token with every scope, unless this database has ever had a token."""

        async def create(tx: Transaction) -> str | None:
            if await tokens.any_issued(tx):
                return None
            return issue(tx, FIRST_PRINCIPAL, tuple(Scope), secret=secret).secret

        return (await self._store.writer.submit(DEFAULT_TENANT, create)).value

    async def any_issued(self) -> bool:
        return await tokens.any_issued(self._store.across_tenants())

    async def find(self, secret: str) -> Token | None:
        return await self._by_digest.load(None, _digest(secret))

    async def current(self, tenant: str, token_id: str) -> Token | None:
        return await self._store.related(tenant, tokens.by_ids, token_id)

    async def all(self) -> list[Token]:
        return await tokens.everywhere(self._store.across_tenants())

    async def revoke(self, token_id: str) -> Token:
        tenant = next((token.tenant for token in await self.all() if token.id == token_id), None)
        if tenant is None:
            raise refusal(ErrorCode.NOT_FOUND, "No token has that id. `muster token list` shows the ids.")

        async def revoke(tx: Transaction) -> Token:
            return mark_revoked(tx, await tx.require(TOKENS, token_id))

        return (await self._store.writer.submit(tenant, revoke)).value


async def is_revoked(tx: Transaction, token_id: str | None) -> bool:
    """Whether the token that last put a schedule or webhook is revoked. Its expiry stops neither."""
    token = await tx.get(TOKENS, token_id) if token_id else None
    return token is not None and token.revoked_at is not None


def revocation_notice(token_id: str | None) -> str:
    return f"The token that last put it, {token_id}, was revoked."


def mark_revoked(tx: Transaction, token: Token) -> Token:
    schedules.wake_those_of_token(tx, token.id)
    webhooks.wake_those_of_token(tx, token.id)
    return tx.put(TOKENS, replace(token, revoked_at=token.revoked_at or tx.now))


def issue(
    tx: Transaction,
    principal: str,
    scopes: tuple[Scope, ...],
    expires_at: datetime | None = None,
    *,
    secret: str | None = None,
    **ties: str | None,
) -> Issued:
    """`ties` are those of `Token`'s fields that name what it is confined to, or who made it."""
    secret = secret or new_secret()
    token = Token(
        new_id("tok_"), tx.tenant, principal, scopes, _digest(secret), tx.now, expires_at, None, **ties
    )
    return Issued(secret, tx.put(TOKENS, token))
