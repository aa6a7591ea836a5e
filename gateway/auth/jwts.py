"""Verifies a JWT against the keys that its issuer publishes, and reads a caller from its claims."""

import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import httpx
import jwt

from muster.gateway.auth.credentials import Credential, invalid_jwt
from muster.gateway.auth.key_set import KeySet
from muster.gateway.settings.jwts import ClaimPath, JwtSettings
from muster.model.callers import Caller, Scope, granted
from muster.model.errors import Refusal
from muster.model.limits import Limits

_LAST_INSTANT = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
_EXPIRED = "it has expired"

_Claims = Mapping[str, object]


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
        _check_is_for_us(claims, self._settings)
        caller = _caller_of(claims, expires_at, self._settings, self._limits)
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


def _check_is_for_us(claims: _Claims, settings: JwtSettings) -> None:
    named = _at(claims, settings.audience_claim)
    audiences = named if isinstance(named, list) else [named]
    if not any(ours in audiences for ours in settings.audience):
        raise invalid_jwt(f"its `{_name(settings.audience_claim)}` claim does not name `jwt.audience`")
    for name, value in settings.required_claims.items():
        if claims.get(name) != value:
            raise invalid_jwt(f"its `{name}` claim is not as `jwt.required_claims` says")


def _caller_of(claims: _Claims, expires_at: datetime, settings: JwtSettings, limits: Limits) -> Caller:
    def read_id(what: str, path: ClaimPath, default: str | None = None) -> str:
        value = _at(claims, path, default)
        if not isinstance(value, str):
            raise invalid_jwt(f"it needs a `{_name(path)}` claim that names a {what}")
        try:
            limits.check_id(_name(path), value)
        except Refusal as refusal:
            raise invalid_jwt(str(refusal).removesuffix(".")) from None
        return value

    return Caller(
        read_id("tenant", settings.tenant_claim, settings.default_tenant),
        read_id("principal", settings.principal_claim),
        granted(_scopes(_names_in(_at(claims, settings.scope_claim)), settings)),
        expires_at=expires_at,
    )


def _scopes(names: list[str], settings: JwtSettings) -> Iterable[Scope]:
    if settings.scope_map:
        return (scope for name in names for scope in settings.scope_map.get(name, ()))
    capitals = {name.upper() for name in names}
    return (scope for scope in Scope if scope in capitals)


def _names_in(claim: object) -> list[str]:
    if isinstance(claim, list):
        return [name for name in claim if isinstance(name, str)]
    return claim.split() if isinstance(claim, str) else []


def _at(claims: _Claims, path: ClaimPath, default: object = None) -> object:
    """The default stands only for a claim that is absent, and not for one of another shape."""
    value: object = claims
    for key in path:
        if not isinstance(value, Mapping):
            return None
        if key not in value:
            return default
        value = value[key]
    return value


def _name(path: ClaimPath) -> str:
    return ".".join(path)
