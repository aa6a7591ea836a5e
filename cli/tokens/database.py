"""Tokens, in the database itself."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeVar

from muster.cli.output import print_notice
from muster.cli.tokens.api import TokenRow
from muster.fleet.tokens import Tokens
from muster.gateway.settings.gateway import Settings
from muster.model.callers import Scope
from muster.model.errors import SetupError
from muster.store.database.address import SqliteAddress, parse_address, require_existing
from muster.store.store import open_store

T = TypeVar("T")


@dataclass(frozen=True)
class DatabaseTokens:
    config: Path | None
    database: str | None

    def create(self, tenant: str, principal: str, scopes: Sequence[Scope], lifetime: timedelta | None) -> str:
        secret, _ = self._run(lambda tokens: tokens.create(tenant, principal, scopes, lifetime), create=True)
        return secret

    def rows(self) -> list[TokenRow]:
        now = datetime.now(UTC)
        return [
            TokenRow(
                id=token.id,
                tenant=token.tenant,
                principal=token.principal,
                scopes=" ".join(token.scopes).lower(),
                expires=token.expires_at.isoformat(timespec="seconds") if token.expires_at else None,
                state=token.state(now),
                worker=token.worker_id,
            )
            for token in self._run(Tokens.all)
        ]

    def revoke(self, token_id: str) -> None:
        self._run(lambda tokens: tokens.revoke(token_id))

    def _run(self, act: Callable[[Tokens], Awaitable[T]], *, create: bool = False) -> T:
        settings = Settings.load(self.config, only=["database", "limits"], database=self.database)
        address = parse_address(settings.database)
        if not create:
            require_existing(address)
        is_new = isinstance(address, SqliteAddress) and not address.path.exists()
        variable = next(filter(os.environ.get, ("MUSTER_TOKEN", "MUSTER_TOKEN_FILE")), None)
        if is_new and variable and "database" not in settings.model_fields_set:
            raise SetupError(
                f"There is no database at {address}, and the gateway of {variable} would refuse a token "
                "from a new one. Ask that gateway with --url, or name a database with --database or --config."
            )

        async def run() -> T:
            async with open_store(settings.database, settings.limits, may_upgrade=False) as store:
                if is_new:
                    print_notice(
                        f"Created a new database at {address}. "
                        "If your gateway has another, name that with --database or --config."
                    )
                return await act(Tokens(store))

        return asyncio.run(run())
