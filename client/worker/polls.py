"""Taking runs. One poll takes several, and its key makes it safe to repeat."""

import asyncio
import math
from contextlib import suppress

from muster.client import inputs
from muster.client.connection import ERROR, accepted, refuses_token
from muster.client.credentials import Credentials
from muster.client.errors import RequestError
from muster.client.inputs import Json
from muster.client.leases import LEASE
from muster.client.tasks import TASK
from muster.client.worker.runs import MESSAGE, HeldRun, WorkerConnections
from muster.client.worker.settlements import HANDED_BACK
from muster.model.errors import MusterError

MOST_RUNS = 100
"""The most that one poll may ask for."""

_TOKEN_PAUSE_SECONDS = 0.5

_RUN = f"id attempt isNewWorkspace abortRequested claim {{ lease {{ {LEASE} }} }}"
_DELEGATION = f"""delegation {{
    id lifecycle workspace traceContext acceptedMessage {{ sequence }}
    task {TASK} task {{ selector {{ capabilities }} }}
}}"""
_SOURCE_RUN = "sourceRun { id outcome delegation { id } }"
_BEGIN = f"""mutation ($input: BeginRunsInput!) {{
    beginRuns(input: $input) {{
        run {{ {_RUN} {_DELEGATION} messages {{ {MESSAGE} {_SOURCE_RUN} }} }}
        token
        {ERROR}
    }}
}}"""


class Poll:
    def __init__(self, connections: WorkerConnections, fields: Json, count: int) -> None:
        """`fields` are the rest of a `BeginRunsInput`."""
        self._connections = connections
        self._request = fields | {"key": inputs.new_key(), "count": count}
        self._tokens: dict[str, str] = {}
        """The newest token of each run that the poll took."""
        self._lock = asyncio.Lock()

    async def send(self, *, wait: float, patience: float) -> list[HeldRun]:
        """A repeat gives those of the same runs that are still open."""
        variables = {"input": self._request | {"waitMs": round(wait * 1000)}}
        connection = self._connections.patient
        timeout = wait + connection.transport.timeouts.poll_margin
        data = await connection.execute(_BEGIN, variables, patience=patience, timeout=timeout)
        return [self._hold(accepted(payload)) for payload in data["beginRuns"]]

    async def take(self, *, wait: float, patience: float) -> list[HeldRun]:
        """Like `send`, but remembers the runs' tokens for `token_after`."""
        runs = await self.send(wait=wait, patience=patience)
        self._tokens = {run.id: run.token for run in runs}
        return runs

    async def token_after(self, run_id: str, refused: str) -> str:
        """A run's token ends with the worker's. Repeating the poll under the worker's new one gives another.

        One repeat serves all of the poll's runs. Returns `refused` if there is no other.
        """
        async with self._lock:
            with suppress(MusterError):
                newest = self._tokens.get(run_id)
                if newest and (newest == refused or not await self._is_accepted(newest)):
                    self._tokens = await self._new_tokens()
            return self._tokens.get(run_id, refused)

    def _hold(self, payload: Json) -> HeldRun:
        credentials = _RunCredentials(payload["token"], payload["run"]["id"], self)
        return HeldRun(self._connections, self._request, payload["run"], credentials)

    async def _new_tokens(self) -> dict[str, str]:
        while runs := await self.send(wait=0, patience=math.inf):
            if runs[0].id not in self._tokens:
                # The new token has another principal, so the key took new runs instead of replaying.
                await asyncio.gather(*(run.settle(HANDED_BACK) for run in runs))
                break
            if await self._is_accepted(runs[0].token):
                return {run.id: run.token for run in runs}
            # A gateway accepts a revoked token for a few seconds, but not the tokens that it makes.
            await asyncio.sleep(_TOKEN_PAUSE_SECONDS)
        return {}

    async def _is_accepted(self, token: str) -> bool:
        try:
            await self._connections.patient.with_token(token).execute("{ __typename }", patience=math.inf)
        except RequestError as error:
            if not refuses_token(error):
                raise
            return False
        return True


class _RunCredentials(Credentials):
    is_replaceable = True

    def __init__(self, token: str, run_id: str, poll: Poll) -> None:
        super().__init__(token)
        self._run_id = run_id
        self._poll = poll

    async def replace(self, refused: str) -> bool:
        if self.token == refused and self.is_replaceable:
            self.token = await self._poll.token_after(self._run_id, refused)
            self.is_replaceable = self.token != refused
        return self.token != refused
