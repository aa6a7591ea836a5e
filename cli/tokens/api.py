"""Tokens, through a gateway's API."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from muster.cli.options import LARGEST_INT
from muster.cli.output import print_notice
from muster.client import Json
from muster.client.client import open_client
from muster.model.callers import Scope
from muster.model.errors import SetupError

_LIST = """query ($after: String) {
    tokens(first: 100, after: $after) {
        nodes { id principal scopes workerId expiresAt revokedAt } pageInfo { hasNextPage endCursor }
    }
}"""


@dataclass(frozen=True)
class TokenRow:
    """A token as `muster token list` shows it, whether read through the API or from the database."""

    id: str
    tenant: str
    principal: str
    scopes: str
    expires: str | None
    state: str
    worker: str | None


@dataclass(frozen=True)
class ApiTokens:
    url: str | None
    """None for MUSTER_URL."""

    def create(self, principal: str, scopes: Sequence[Scope], lifetime: timedelta | None) -> str:
        fields = {"principal": principal, "scopes": scopes, "expiresInSeconds": _seconds(lifetime)}
        return str(self._mutate("createToken", "CreateTokenInput", fields)["secret"])

    def create_confined(
        self, kind: Literal["worker", "task"], target_id: str, lifetime: timedelta | None
    ) -> str:
        fields = {f"{kind}Id": target_id, "expiresInSeconds": _seconds(lifetime)}
        own_scopes = asyncio.run(self._read_own_scopes())
        payload = self._mutate(f"create{kind.title()}Token", f"Create{kind.title()}TokenInput", fields)
        if end := _early_end(payload["token"], lifetime):
            print_notice(f"This token expires at {end}, sooner than asked, because MUSTER_TOKEN does.")
        if Scope.MANAGE_ACCESS not in own_scopes:
            print_notice("This token ends when MUSTER_TOKEN does, as that lacks the scope manage_access.")
        return str(payload["secret"])

    def rows(self) -> list[TokenRow]:
        return asyncio.run(self._read_rows())

    def revoke(self, token_id: str) -> None:
        self._mutate("revokeToken", "RevokeTokenInput", {"id": token_id})

    def _mutate(self, mutation: str, input_type: str, fields: Json) -> Json:
        document = f"""mutation ($input: {input_type}!) {{
            {mutation}(input: $input) {{ secret token {{ createdAt expiresAt }} error {{ code message }} }}
        }}"""

        async def send() -> Json:
            async with open_client(self.url, "--url") as client:
                return await client.mutate(document, fields)

        return asyncio.run(send())

    async def _read_own_scopes(self) -> list[str]:
        async with open_client(self.url, "--url") as client:
            return list((await client.execute("{ viewer { scopes } }"))["viewer"]["scopes"])

    async def _read_rows(self) -> list[TokenRow]:
        async with open_client(self.url, "--url") as client:
            tenant = (await client.execute("{ viewer { tenant } }"))["viewer"]["tenant"]
            return [_row(tenant, token) async for token in client.nodes(_LIST)]


def _seconds(lifetime: timedelta | None) -> int | None:
    if lifetime is None:
        return None
    if lifetime.total_seconds() > LARGEST_INT:
        raise SetupError("Through a gateway, --expires is at most 68 years. Leave it out for never.")
    return int(lifetime.total_seconds())


def _early_end(token: Json, asked: timedelta | None) -> str | None:
    """When the token expires, if that is sooner than asked."""
    if token["expiresAt"] is None:
        return None
    start, end = (datetime.fromisoformat(token[name]) for name in ("createdAt", "expiresAt"))
    return end.isoformat(timespec="seconds") if asked is None or end - start < asked else None


def _row(tenant: str, token: Json) -> TokenRow:
    expires_at = datetime.fromisoformat(token["expiresAt"]) if token["expiresAt"] else None
    has_expired = expires_at and datetime.now(UTC) >= expires_at
    return TokenRow(
        id=token["id"],
        tenant=tenant,
        principal=token["principal"],
        scopes=" ".join(token["scopes"]).lower(),
        expires=expires_at.isoformat(timespec="seconds") if expires_at else None,
        state="revoked" if token["revokedAt"] else "expired" if has_expired else "active",
        worker=token["workerId"],
    )
