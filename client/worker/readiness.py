"""Reports a worker's readiness, beside any other process that serves the same worker."""

import asyncio
import math
import time
from typing import NoReturn

from muster.client.backoff import pause_after
from muster.client.connection import TIMEOUT, Connection
from muster.client.errors import Outage, PayloadError
from muster.client.holds import is_internal_error
from muster.client.inputs import Json
from muster.model.errors import ErrorCode, MusterError

# Seconds.
_LONGEST_INTERVAL = 5.0
_CHECK_INTERVAL = 0.25
_SLACK = 2.0  # For a peer's heartbeat that comes late.

_FENCE = "query ($id: ID!) { worker(id: $id) { readiness { fence } } }"
_REPORT = """mutation ($input: ReportWorkerReadinessInput!) {
    reportWorkerReadiness(input: $input) {
        worker { readinessTtlSeconds archiveAfterSeconds }
        error { code message ... on StaleFence { currentFence } }
    }
}"""


class Reporter:
    """Reports for one worker, going on from whatever fence the gateway holds."""

    def __init__(self, connection: Connection, worker_id: str, ttl_seconds: int | None = None) -> None:
        """With `ttl_seconds`, a report of being ready lapses unless another follows."""
        self._connection = connection
        self._ttl_seconds = ttl_seconds
        self._worker_id = worker_id
        self._fence = 0
        self._interval = _LONGEST_INTERVAL
        self._peer_seen_at = -math.inf

    async def sign_on(self, readiness: Json) -> None:
        """Reports ready. `readiness` is what the gateway holds now."""
        self._fence = int(readiness["fence"] or 0)
        if readiness["ready"]:
            self._peer_seen_at = time.monotonic()
        await self.report(ready=True, patience=self._connection.transport.patience)

    async def report(self, *, ready: bool, reason: str | None = None, patience: float = 0) -> None:
        while not await self._try(ready, reason, patience):
            pass

    async def heartbeat(self) -> NoReturn:
        """Reports ready until cancelled, through any outage."""
        while True:
            await asyncio.sleep(self._interval)
            try:
                await self.report(ready=True, patience=_LONGEST_INTERVAL)
            except MusterError as error:
                if not isinstance(error, Outage) and not is_internal_error(error):
                    raise
                await pause_after(error, 0)

    async def sign_off(self, patience: float) -> None:
        """Reports not ready, unless another process goes on reporting for this worker."""
        is_alone = time.monotonic() - self._peer_seen_at > 3 * self._interval
        if is_alone and await self._try(False, "stopped", patience):
            return
        # A stopping process sends no heartbeat, so a fence that moves now shows a peer that is staying.
        self._fence = await self._present_fence(patience)
        give_up_at = time.monotonic() + self._interval + _SLACK
        while time.monotonic() < give_up_at:
            await asyncio.sleep(_CHECK_INTERVAL)
            if await self._present_fence(patience) != self._fence:
                return
        await self._try(False, "stopped", patience)

    async def _present_fence(self, patience: float) -> int:
        data = await self._connection.execute(_FENCE, {"id": self._worker_id}, patience=patience)
        return int(data["worker"]["readiness"]["fence"])

    async def _try(self, ready: bool, reason: str | None, patience: float) -> bool:
        """False if somebody else has reported since this one last did."""
        fields: Json = {"id": self._worker_id, "fence": self._fence + 1, "ready": ready, "reason": reason}
        fields["ttlSeconds"] = self._ttl_seconds if ready else None
        try:
            payload = await self._connection.mutate(_REPORT, fields, patience=patience, timeout=TIMEOUT)
        except PayloadError as error:
            if error.code != ErrorCode.STALE_FENCE:
                raise
            self._fence, self._peer_seen_at = int(error.details["currentFence"]), time.monotonic()
            return False
        self._fence += 1
        limits = [seconds for seconds in payload["worker"].values() if seconds]
        self._interval = min([_LONGEST_INTERVAL, *(seconds / 3 for seconds in limits)])
        return True
