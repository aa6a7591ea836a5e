"""Keeps the signing keys that an issuer publishes."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

import httpx
import jwt

from muster.fleet.background.loops import Background
from muster.gateway.auth.credentials import unauthenticated
from muster.model.errors import Fault, FaultCode

log = logging.getLogger(__name__)

FRESH_SECONDS = 300
_RETRY_SECONDS = 30
# Anyone can send a token that names an unknown key, so the fetches that it causes are spaced out.
REFETCH_SECONDS = 2
# A fetch outlasts its callers, so that a slow issuer's keys are there when they try again.
WAIT_SECONDS = 3
FETCH_SECONDS = 15
# A waiting request has shown no valid token, so it counts toward no tenant's limits.
_MOST_WAITING = 256
_RSA_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512")

_Keys = dict[str | None, dict[str, jwt.PyJWK]]
"""By id, and then by algorithm."""


class KeySet:
    """Fetches one at a time, in the background. Only a caller with an unknown key waits."""

    def __init__(self, url: str, client: httpx.AsyncClient) -> None:
        self._url = url
        self._client = client
        self._keys: _Keys = {}
        self._tried_at = float("-inf")
        self._current_at = float("-inf")
        """When the fetch that gave these keys began. A key published since may be missing."""
        self._waiting = 0
        self._has_failed = False
        self._background = Background()
        self._fetching: asyncio.Task[None] | None = None

    async def find(self, key_id: str | None) -> Mapping[str, jwt.PyJWK]:
        """The key with that id, for each algorithm that it may sign with."""
        if key_id not in self._keys:
            await self.refresh(unless=lambda: key_id in self._keys)
        if key_id not in self._keys:
            raise unauthenticated("The JWT is signed with a key that its issuer does not publish.")
        return self._keys[key_id]

    async def refresh(self, unless: Callable[[], bool] = lambda: False) -> None:
        """Waits for a fetch that begins after this call, since only that can show a key to be unpublished."""
        asked_at = time.monotonic()
        while self._current_at < asked_at and not unless():
            is_too_soon = time.monotonic() - self._tried_at < REFETCH_SECONDS
            has_just_failed = self._has_failed and (is_too_soon or self._tried_at >= asked_at)
            seconds_left = asked_at + WAIT_SECONDS - time.monotonic()
            if has_just_failed or seconds_left <= 0 or self._waiting >= _MOST_WAITING:
                # The token may well be good, and a client that is told 401 throws it away.
                raise Fault(FaultCode.UNAVAILABLE, "The JWT issuer's keys cannot be fetched just now.")
            self._waiting += 1
            try:
                await asyncio.wait([self._next_fetch()], timeout=seconds_left)
            finally:
                self._waiting -= 1

    def keep_fresh(self) -> None:
        """Call it on a timer, so that a withdrawn key is dropped even while no JWT arrives."""
        interval = _RETRY_SECONDS if self._has_failed else FRESH_SECONDS
        if self._keys and time.monotonic() - self._tried_at > interval:
            self._next_fetch()

    async def close(self) -> None:
        await self._background.close()

    def _next_fetch(self) -> asyncio.Task[None]:
        if self._fetching is None:
            self._fetching = self._background.start(self._fetch())
        return self._fetching

    async def _fetch(self) -> None:
        try:
            await asyncio.sleep(max(0, self._tried_at + REFETCH_SECONDS - time.monotonic()))
            began_at = time.monotonic()
            # httpx's own time-out is for each read, so a trickle would never meet it.
            async with asyncio.timeout(FETCH_SECONDS):
                response = await self._client.get(self._url, timeout=None)
            self._keys, self._current_at = _read(response), began_at
            self._has_failed = False
        except (httpx.HTTPError, TimeoutError, _NoKeys) as error:
            self._has_failed = True
            # httpx's other messages may quote the address, which may hold a secret.
            is_safe = isinstance(error, _NoKeys | httpx.ConnectError)
            cause = (is_safe and str(error)) or type(error).__name__
            log.warning("Cannot fetch jwt.jwks_url (%s). Any keys fetched earlier stay in use.", cause)
        finally:
            self._tried_at = time.monotonic()
            self._fetching = None


class _NoKeys(Exception):
    """Says why an answer gave none."""


def _read(response: httpx.Response) -> _Keys:
    if not response.is_success:
        raise _NoKeys(f"it answers HTTP {response.status_code}")
    try:
        published = list(response.json()["keys"])
    except (ValueError, LookupError, TypeError):
        raise _NoKeys("its answer is not a JSON key set") from None
    keys: _Keys = {}
    for jwk in published:
        # One key that we cannot use must not cost us the others. PyJWT raises all of these for one.
        with suppress(jwt.PyJWTError, ValueError, LookupError, TypeError, NotImplementedError):
            for key in _verifiers(jwk):
                keys.setdefault(key.key_id, {})[key.algorithm_name] = key
    if not keys:
        raise _NoKeys("it holds no public signing key")
    if len(keys) == 1:
        [keys[None]] = keys.values()  # A token need not name the only key.
    return keys


def _verifiers(jwk: object) -> Iterator[jwt.PyJWK]:
    # A shared secret or a private key in a public set would let anyone sign.
    if not isinstance(jwk, dict) or jwk.get("kty") == "oct" or "d" in jwk or jwk.get("use") == "enc":
        return
    if jwk.get("kty") == "RSA" and not jwk.get("alg"):
        yield from (jwt.PyJWK(jwk, algorithm) for algorithm in _RSA_ALGORITHMS)
    else:
        yield jwt.PyJWK(jwk)
