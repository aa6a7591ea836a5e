"""Turns a bearer token into a caller, and tells open connections when theirs has ended."""

import asyncio
import hashlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from muster.fleet.fleet import Fleet
from muster.gateway.auth.credentials import Credential, unauthenticated
from muster.gateway.auth.jwts import JwtVerifier
from muster.model.callers import Caller
from muster.model.errors import Fault, FaultCode

# Together these bound how long a revoked token goes on working.
_TRUST_SECONDS = 2
RECHECK_SECONDS = 1
# `recheck` forgets old tokens, but a database that hangs holds it up.
MOST_TRUSTED = 50_000
_LONGEST_KEY = 64  # Muster's own tokens fit.

_ENDED = "The token is unknown, expired or revoked."
_ONLY_FINISHES = "The token that began this run has expired, so this one may only continue and settle it."


class Authenticator:
    def __init__(self, fleet: Fleet, jwts: JwtVerifier | None) -> None:
        self._fleet = fleet
        self._clock = fleet.store.clock
        self._jwts = jwts
        self._trusted: dict[str | bytes, tuple[float, Credential]] = {}
        self._watched: dict[tuple[str, Credential], set[Callable[[Fault], None]]] = defaultdict(set)
        self._expiring: dict[Callable[[Fault], None], datetime] = {}

    async def authenticate(self, authorization: str) -> Credential:
        secret = _secret_in(authorization)
        # The caller chooses how long a header is, and can spell one token in many ways.
        key = secret if len(secret) <= _LONGEST_KEY else hashlib.sha256(secret.encode()).digest()
        until, credential = self._trusted.get(key, (0, None))
        now = time.monotonic()
        if credential is None or now > until:
            credential = await self._verify(secret)
            if len(self._trusted) >= MOST_TRUSTED:
                self._trusted.clear()
            self._trusted[key] = (now + _TRUST_SECONDS, credential)
        if credential.expires_at and credential.has_expired(self._clock.now()):
            raise unauthenticated(_ENDED)
        return credential

    async def check_run_token(self, caller: Caller) -> None:
        """A run's token is not trusted for even a moment after its end."""
        assert caller.token_id is not None
        token = await self._fleet.tokens.current(caller.tenant, caller.token_id)
        if token is None:  # The commit that ends a run deletes its tokens.
            raise unauthenticated("This token's run has ended.")
        if token.revoked_at:
            raise unauthenticated("The token that began this run has been revoked, and this one with it.")

    def check_run_token_is_unexpired(self, expires_at: datetime) -> None:
        if self._clock.now() >= expires_at:
            raise unauthenticated(_ONLY_FINISHES)

    @contextmanager
    def until_run_token_expires(
        self, expires_at: datetime, on_end: Callable[[Fault], None]
    ) -> Iterator[None]:
        """Calls `on_end` if that time comes while the block lasts."""
        self._expiring[on_end] = expires_at
        try:
            yield
        finally:
            self._expiring.pop(on_end, None)

    @contextmanager
    def watching(
        self, authorization: str, credential: Credential, on_end: Callable[[Fault], None]
    ) -> Iterator[None]:
        """Calls `on_end` if the token expires or is revoked while the block lasts."""
        key = (authorization, credential)
        self._watched[key].add(on_end)
        try:
            yield
        finally:
            self._watched[key].discard(on_end)
            if not self._watched[key]:
                del self._watched[key]

    async def close(self) -> None:
        if self._jwts:
            await self._jwts.keys.close()

    async def recheck(self) -> None:
        if self._jwts:
            self._jwts.keys.keep_fresh()
        now = time.monotonic()
        self._trusted = {key: entry for key, entry in self._trusted.items() if entry[0] > now}
        self._end_expired_operations()
        await asyncio.gather(*(self._recheck(*key) for key in self._watched))

    def _end_expired_operations(self) -> None:
        now = self._clock.now()
        for on_end in [on_end for on_end, expires_at in self._expiring.items() if now >= expires_at]:
            self._expiring.pop(on_end, None)
            on_end(unauthenticated(_ONLY_FINISHES))

    async def _recheck(self, authorization: str, credential: Credential) -> None:
        try:
            if credential.has_expired(self._clock.now()):
                raise unauthenticated(_ENDED)
            if credential.revocable:
                await self.authenticate(authorization)
        except Fault as fault:
            if fault.code is FaultCode.UNAUTHENTICATED:
                for on_end in list(self._watched.get((authorization, credential), ())):
                    on_end(fault)

    async def _verify(self, secret: str) -> Credential:
        if "." not in secret:  # A JWT has two, and none of Muster's own has any.
            token = await self._fleet.tokens.find(secret)
            if token and token.revoked_at is None:
                # A run's token can finish its run after its expiry, which is therefore judged by operation.
                return Credential(token.caller, None if token.run_id else token.expires_at, revocable=True)
        elif self._jwts:
            return await self._jwts.verify(secret)
        elif secret.count(".") == 2:
            raise unauthenticated("This gateway takes no JWTs, since it has no `jwt` settings.")
        raise unauthenticated(_ENDED)


def _secret_in(authorization: str) -> str:
    words = authorization.split(None, 2)
    if len(words) == 2 and words[0].lower() == "bearer" and words[1].isascii():
        return words[1]
    raise unauthenticated("Send a token, as `Authorization: Bearer TOKEN`.")
