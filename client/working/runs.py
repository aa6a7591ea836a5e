"""Beginning, keeping and settling one run."""

import asyncio
import math
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import orjson

from muster.client import inputs, messages, tracing
from muster.client.connection import ERROR, TIMEOUT, Connection, refuses_token
from muster.client.credentials import Credentials
from muster.client.errors import PayloadError, RequestError, UnfitValue
from muster.client.holding import Hold
from muster.client.inputs import Amounts, Json
from muster.client.leases import LEASE, Lease
from muster.client.tasks import TASK
from muster.client.working.activities import Activities
from muster.client.working.settlements import HANDED_BACK, Settlement
from muster.model.errors import ErrorCode, MusterError

# A gateway may hang up on a request far over its limit, which would pass for an outage.
_LARGEST_RESULT = 16 * 1024 * 1024
_TOKEN_PAUSE_SECONDS = 0.5

_RUN = f"id attempt isNewWorkspace abortRequested claim {{ lease {{ {LEASE} }} }}"
_DELEGATION = f"""delegation {{
    id lifecycle workspace traceContext acceptedMessage {{ sequence }}
    task {TASK} task {{ selector {{ capabilities }} }}
}}"""
_SOURCE_RUN = "sourceRun { id outcome delegation { id } }"
_BEGIN = f"""mutation ($input: BeginRunInput!) {{
    beginRun(input: $input) {{
        run {{ {_RUN} {_DELEGATION} messages {{ {messages.MESSAGE} {_SOURCE_RUN} }} }}
        token
        {ERROR}
    }}
}}"""
_CONTINUE = f"""mutation ($input: ContinueRunInput!) {{
    continueRun(input: $input) {{ run {{ abortRequested }} {ERROR} }}
}}"""
_TAKE_MESSAGES = f"""mutation ($input: ContinueRunInput!) {{
    continueRun(input: $input) {{
        run {{ abortRequested delegation {{ appliedMessage {{ sequence }} }} }} {ERROR}
    }}
}}"""
_SETTLE = f"mutation ($input: SettleRunInput!) {{ settleRun(input: $input) {{ {ERROR} }} }}"


class HeldRun:
    def __init__(self, connection: Connection, request: Json, payload: Json) -> None:
        run, delegation, link = payload["run"], payload["run"]["delegation"], connection.link
        self.id: str = run["id"]
        self.worker_id: str = request["workerId"]
        self.delegation_id: str = delegation["id"]
        self.is_reusable: bool = delegation["lifecycle"] == "REUSABLE"
        self.task: Json | None = delegation["task"]
        self.attempt: int = run["attempt"]
        self.workspace: str | None = delegation["workspace"]
        self.is_new_workspace: bool | None = run["isNewWorkspace"]
        self.messages: list[Json] = run["messages"]
        """Those that began it."""
        self.newest_at_start: int = delegation["acceptedMessage"]["sequence"]
        """The sequence of the newest message that had come when it began."""
        self.taken_to: int = self.messages[-1]["sequence"]
        """The sequence of the newest message that it has taken."""
        self.lease: Lease | None = run["claim"]["lease"] and Lease.decode(run["claim"]["lease"], connection)
        self.own = Connection(link, _RunCredentials(payload["token"], self.id, connection, request), math.inf)
        """Reaches the run's delegation and children, which a worker's token does not."""
        self.span = tracing.Span(delegation["traceContext"])
        self.usage: Amounts = {}
        self.activities = Activities()
        self.is_finished = False
        """Whether its work has been done, so that all would be done again if its settlement were dropped."""
        self.is_interrupted = False
        """Whether it has been aborted, lost or given up, so that no more work may begin."""
        self.abort_requested = asyncio.Event()
        self._note_abort(run)
        self._one_input: bool = request["oneInput"]
        self._hold = Hold(connection, "run", self.id, request["ttlSeconds"])
        # A run's own token outlives the expiry of the worker's. Only when both fail is a new one waited for.
        self._ways = (Connection(link, connection.credentials, 0), connection.with_token(payload["token"]))

    @property
    def token(self) -> str:
        return self.own.token

    @property
    def has_lost_its_token(self) -> bool:
        return not self.own.credentials.is_replaceable

    def start_span(self) -> None:
        attributes = {
            "messaging.message.id": self.task["id"] if self.task else self.delegation_id,
            "muster.worker.id": self.worker_id,
            "muster.run.id": self.id,
            "muster.run.attempt": self.attempt,
        }
        self.span = tracing.run(self.span.traceparent, self.task, attributes)

    async def keep(self) -> NoReturn:
        """Renews until cancelled, or raises `HoldLost`."""
        await self._hold.keep(partial(self.carry_on, is_renewal=True))

    async def carry_on(self, update: Any = None, *, is_renewal: bool = False) -> None:
        """Records the update and the run's `usage`."""
        # A machine that may have gone to another holder must be left. Other work outlasts any outage.
        patience = self._hold.patience if is_renewal and self.lease else math.inf
        fields = {"key": inputs.new_key(), "update": update, "takeMessages": False, **self._usage_input()}
        self._note_abort((await self._call(_CONTINUE, fields, patience, is_renewal=is_renewal))["run"])

    async def take_messages(self) -> bool:
        """Takes the next page, and says whether there was one."""
        fields = {"key": inputs.new_key(), "oneInput": self._one_input}
        run = (await self._call(_TAKE_MESSAGES, fields, math.inf))["run"]
        self._note_abort(run)
        before, self.taken_to = self.taken_to, run["delegation"]["appliedMessage"]["sequence"]
        return bool(self.taken_to > before)

    async def settle(self, settlement: Settlement) -> None:
        """Outlasts any outage."""
        if (size := len(orjson.dumps(settlement.result))) > _LARGEST_RESULT:
            raise UnfitValue(f"It has {size:,} bytes, and so exceeds `limits.body_bytes`.")
        fields = settlement.as_input(of_task=self.task is not None) | self._usage_input()
        await self._call(_SETTLE, fields, math.inf)

    async def _call(self, document: str, fields: Json, patience: float, *, is_renewal: bool = False) -> Json:
        call = partial(self._hold.call_through, is_renewal=is_renewal)
        for connection in self._ways:
            try:
                return await call(connection, document, fields, patience)
            except MusterError as error:
                is_anothers = isinstance(error, PayloadError) and error.code == ErrorCode.PERMISSION_DENIED
                if not (refuses_token(error) or is_anothers):
                    raise
        return await call(self._hold.connection, document, fields, patience)

    def _usage_input(self) -> Json:
        return {"usage": inputs.amounts_input(self.usage)} if self.usage else {}

    def _note_abort(self, run: Json) -> None:
        if run["abortRequested"]:
            self.abort_requested.set()


class _RunCredentials(Credentials):
    """A run's token ends with the worker's. Repeating the poll under the worker's new one gives another."""

    is_replaceable = True

    def __init__(self, token: str, run_id: str, connection: Connection, request: Json) -> None:
        super().__init__(token)
        self._run_id = run_id
        self._repeat_poll = partial(begin, connection, request, wait=0, patience=math.inf)
        self._lock = asyncio.Lock()

    async def replace(self, refused: str) -> bool:
        async with self._lock:
            if self.token == refused and self.is_replaceable:
                with suppress(MusterError):
                    self.token = await self._new_token() or refused
                self.is_replaceable = self.token != refused
        return self.token != refused

    async def _new_token(self) -> str | None:
        while run := await self._repeat_poll():
            if run.id != self._run_id:  # The worker's new token is of a principal to which the key was new.
                await run.settle(HANDED_BACK)
                break
            try:
                await run.own.with_token(run.token).execute("{ __typename }", patience=math.inf)
            except RequestError as error:
                if not refuses_token(error):
                    raise
                # A gateway honours a revoked token for a few seconds, but not the tokens that it makes.
                await asyncio.sleep(_TOKEN_PAUSE_SECONDS)
            else:
                return run.token
        return None


async def begin(connection: Connection, request: Json, *, wait: float, patience: float) -> HeldRun | None:
    """`request` is a `BeginRunInput`. Returns None if there is no work."""
    fields = request | {"waitMs": round(wait * 1000)}
    payload = await connection.mutate(_BEGIN, fields, patience=patience, timeout=wait + TIMEOUT)
    return HeldRun(connection, request, payload) if payload["run"] else None
