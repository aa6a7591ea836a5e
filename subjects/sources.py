"""Where recipients are read from."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import httpx
from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from muster.model.subjects import Recipient


class RecipientSource(Protocol):
    async def fetch(self, tenant: str, refs: Sequence[str]) -> Iterable[Recipient]:
        """The recipients that exist among up to 500 `refs`. Raises if the directory cannot say."""


class _Entry(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, strict=True)

    ref: str
    available: bool
    reason: str | None = None
    max_concurrent: int | None = None
    current: int = 0


class _Answer(BaseModel):
    recipients: list[_Entry]


class HttpSource:
    def __init__(self, client: httpx.AsyncClient, url: str, token: str | None) -> None:
        self._client = client
        self._url = url
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    async def fetch(self, tenant: str, refs: Sequence[str]) -> list[Recipient]:
        question = {"tenant": tenant, "refs": refs}
        # `RemoteDirectory` sets the time limit, for every kind of source.
        response = await self._client.post(self._url, json=question, headers=self._headers, timeout=None)
        if not response.is_success:
            # httpx's own error would put the URL, and any secret in it, in the log.
            raise ValueError(f"HTTP status {response.status_code}")
        return [
            Recipient(**dict(entry)) for entry in _Answer.model_validate_json(response.content).recipients
        ]
