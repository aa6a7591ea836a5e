"""Whose JWTs the gateway accepts, and how it reads them."""

import json
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, HttpUrl, model_validator
from pydantic_settings import NoDecode

from muster.model.callers import Scope
from muster.model.sections import Section


def _decoded(value: object) -> object:
    """A variable gives a list or a map as JSON. Other text stays text, even `318204` or `true`."""
    try:
        decoded = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value
    return decoded if isinstance(decoded, list | dict) else value


def _as_names(value: object) -> object:
    value = _decoded(value)
    if isinstance(value, str):
        return (value,)
    if not isinstance(value, list | tuple):
        raise ValueError("must be a name, or a list of names. Put a number in quotes")
    if not value:
        raise ValueError("must not be empty. Add a name")
    return value


def _as_map(value: object) -> object:
    value = _decoded(value)
    if not isinstance(value, dict):
        raise ValueError("must hold indented `key: value` lines or, in a variable, a JSON object")
    return value


def _in_capitals(value: object) -> object:
    return value.upper() if isinstance(value, str) else value


def _text_or_boolean(value: object) -> object:
    if not isinstance(value, str | bool):
        raise ValueError("must be text in quotes, `true` or `false`")
    return value


Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_as_names)]
ClaimPath = Names
"""The keys that lead to a claim. A name is never split, since Auth0's hold dots and slashes."""
Scopes = Annotated[tuple[Annotated[Scope, BeforeValidator(_in_capitals)], ...], BeforeValidator(_as_names)]
ScopeMap = Annotated[dict[str, Scopes], NoDecode, Field(min_length=1), BeforeValidator(_as_map)]
"""An empty one is refused: read as no map, it would let any role named `admin` grant ADMIN."""
ClaimValue = Annotated[object, AfterValidator(_text_or_boolean)]
ClaimValues = Annotated[dict[str, ClaimValue], NoDecode, BeforeValidator(_as_map)]


class JwtSettings(Section):
    jwks_url: HttpUrl
    issuer: str
    audience: Names
    audience_claim: ClaimPath = ("aud",)
    principal_claim: ClaimPath = ("sub",)
    tenant_claim: ClaimPath = ("tenant",)
    default_tenant: str | None = None
    scope_claim: ClaimPath = ("scope",)
    scope_map: ScopeMap = Field(default_factory=dict)
    required_claims: ClaimValues = Field(default_factory=dict)
    nbf_leeway_ms: int = Field(30_000, ge=0, le=300_000)

    @model_validator(mode="after")
    def _shared_claim_needs_a_map(self) -> Self:
        # Roles and groups are shared among applications, and another's `admin` must not be Muster's.
        if self.scope_claim != ("scope",) and not self.scope_map:
            raise ValueError(
                "a `scope_claim` other than `scope` needs a `scope_map`. "
                "List the names that grant scopes, as in `scope_map: {muster-admin: admin}`"
            )
        return self
