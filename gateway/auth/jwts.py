"""Verifies JWTs against the keys that their issuer publishes."""

import time
from datetime import UTC, datetime
from typing import Any

import httpx
import jwt

from muster.gateway.auth.claims import caller_of, check_is_for_us
from muster.gateway.auth.credentials import Credential, invalid_jwt
from muster.gateway.auth.key_set import KeySet
from muster.gateway.settings.jwts import JwtSettings
from muster.model.limits import Limits

_LAST_INSTANT = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
_EXPIRED = "it has expired"


class JwtVerifier:
    def __init__(self, settings: JwtSettings, client: httpx.AsyncClient, limits: Limits) -> None:
        self._settings = settings
        self._limits = limits
        self.keys = KeySet(str(settings.jwks_url), client)

    async def verify(self, token: str) -> Credential:
        try:
            claims = await self._decode(token)
        except jwt.PyJWTError as error:
            raise invalid_jwt(_cause_of(error)) from None
        expires_at = datetime.fromtimestamp(min(int(claims["exp"]), _LAST_INSTANT), UTC)
        # PyJWT gives `exp` the leeway too, which would lengthen every token's life.
        if expires_at.timestamp() <= time.time():
            raise invalid_jwt(_EXPIRED)
        check_is_for_us(claims, self._settings)
        caller = caller_of(claims, expires_at, self._settings, self._limits)
        return Credential(caller, expires_at, revocable=False)

    async def _decode(self, token: str) -> dict[str, Any]:
        header = jwt.get_unverified_header(token)
        try:
            return await self._decode_with_known_keys(token, header)
        except jwt.InvalidSignatureError:
            if header.get("kid") is not None:
                raise
        # A JWT that names no key has no other way to show that the issuer has replaced its only one.
        await self.keys.refresh()
        return await self._decode_with_known_keys(token, header)

    async def _decode_with_known_keys(self, token: str, header: dict[str, Any]) -> dict[str, Any]:
        by_algorithm = await self.keys.find(header.get("kid"))
        # The header only chooses among the algorithms that the key allows.
        key = by_algorithm.get(str(header.get("alg")))
        if key is None:
            raise invalid_jwt("its `alg` is not that of its key")
        return jwt.decode(
            token,
            key,
            algorithms=[key.algorithm_name],
            issuer=self._settings.issuer,
            leeway=self._settings.nbf_leeway_ms / 1000,
            options={"require": ["exp"], "verify_iat": False, "verify_aud": False},
        )


def _cause_of(error: jwt.PyJWTError) -> str:
    """In our own words, since some of PyJWT's quote the token."""
    match error:
        case jwt.InvalidSignatureError():
            return "its signature is wrong"
        case jwt.ExpiredSignatureError():
            return _EXPIRED
        case jwt.ImmatureSignatureError():
            return "its `nbf` is still to come. Check the clocks"
        case jwt.InvalidIssuerError():
            return "its `iss` claim is not exactly `jwt.issuer`"
        case jwt.MissingRequiredClaimError():
            return f"it has no `{error.claim}` claim"
    return "its header or a standard claim is malformed"
