"""Webhooks: putting, listing and deleting them."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from muster.client import inputs
from muster.client.connection import ERROR, Connection
from muster.client.inputs import Json

_WEBHOOK = "{ name owner url document variables paused cursor failingSince lastError }"
_LIST = f"{{ webhooks {_WEBHOOK} }}"
_PUT = f"""mutation ($input: PutWebhookInput!) {{
    putWebhook(input: $input) {{ webhook {_WEBHOOK} secret {ERROR} }}
}}"""
_DELETE = f"mutation ($input: NameInput!) {{ deleteWebhook(input: $input) {{ {ERROR} }} }}"


@dataclass(frozen=True)
class Webhook:
    """A webhook as it was when it was read."""

    name: str
    owner: str
    url: str = field(repr=False)
    document: str
    variables: Json
    paused: bool
    cursor: str
    """Every matching change up to here has been delivered."""
    failing_since: datetime | None
    last_error: str | None
    secret: str | None = field(repr=False)
    """Given only by the put that makes or rotates it."""

    @classmethod
    def decode(cls, webhook: Json, secret: str | None = None) -> Self:
        return cls(
            name=webhook["name"],
            owner=webhook["owner"],
            url=webhook["url"],
            document=webhook["document"],
            variables=webhook["variables"],
            paused=webhook["paused"],
            cursor=webhook["cursor"],
            failing_since=webhook["failingSince"] and datetime.fromisoformat(webhook["failingSince"]),
            last_error=webhook["lastError"],
            secret=secret,
        )


class Webhooks:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def put(
        self,
        name: str,
        *,
        url: str | None = None,
        document: str | None = None,
        variables: Json | None = None,
        paused: bool | None = None,
        after: str | None = None,
        rotate_secret: bool = False,
    ) -> Webhook:
        """Makes a webhook, or changes what is given.

        With `url` or `after`, it raises `Outage` if the answer is lost: a repeat would show no secret, or
        replay twice.
        """
        fields = {
            "name": name,
            "url": url,
            "document": document,
            "variables": variables,
            "paused": paused,
            "after": after,
            "rotateSecret": rotate_secret,
        }
        send = self._connection.write if url is None and after is None else self._connection.mutate
        payload = await send(_PUT, inputs.without_none(fields))
        return Webhook.decode(payload["webhook"], payload["secret"])

    async def list(self) -> AsyncIterator[Webhook]:
        """The caller's own, by name. MODERATE sees all."""
        for each in (await self._connection.execute(_LIST, patience=self._connection.patience))["webhooks"]:
            yield Webhook.decode(each)

    async def pause(self, name: str) -> Webhook:
        return await self.put(name, paused=True)

    async def resume(self, name: str) -> Webhook:
        """The changes made meanwhile are delivered."""
        return await self.put(name, paused=False)

    async def delete(self, name: str) -> None:
        """Drops its undelivered changes. The call is sent once, since a repeat would find nothing."""
        await self._connection.mutate(_DELETE, {"name": name})
