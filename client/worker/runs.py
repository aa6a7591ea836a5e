"""A run that this process holds: its messages, renewals and settlement."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, Self

import orjson

from muster.client import inputs, tracing
from muster.client.batcher import Batcher
from muster.client.concurrency import WaitGroup
from muster.client.connection import ERROR, TIMEOUT, Connection, refuses_token
from muster.client.credentials import Credentials
from muster.client.errors import PayloadError, UnfitValue
from muster.client.holds import Hold, longest_wait
from muster.client.inputs import Amounts, Json
from muster.client.leases import Lease
from muster.client.worker.settlements import Settlement
from muster.model.errors import ErrorCode, MusterError

# A gateway may hang up on a request far over its limit, which would pass for an outage.
_LARGEST_RESULT = 16 * 1024 * 1024

MESSAGE = "id sequence kind body sourceDelegation { id } sourceTask { id }"
_CONTINUE = f"""mutation ($input: ContinueRunInput!) {{
    continueRun(input: $input) {{ run {{ abortRequested }} {ERROR} }}
}}"""
_TAKE_MESSAGES = f"""mutation ($input: ContinueRunInput!) {{
    continueRun(input: $input) {{
        run {{ abortRequested delegation {{ appliedMessage {{ sequence }} }} }} {ERROR}
    }}
}}"""
_SETTLE = f"mutation ($inputs: [SettleRunInput!]!) {{ settleRuns(inputs: $inputs) {{ {ERROR} }} }}"


@dataclass(frozen=True)
class Message:
    id: str
    sequence: int
    kind: str
    """INPUT, or a child's CHILD_UPDATE or CHILD_COMPLETION."""
    body: Any
    child_id: str | None
    """The task or delegation that it reports on."""

    @classmethod
    def decode(cls, message: Json) -> Self:
        child = message["sourceTask"] or message["sourceDelegation"]
        return cls(
            message["id"], message["sequence"], message["kind"], message["body"], child and child["id"]
        )


class WorkerConnections:
    """How the runs of one worker call the gateway."""

    def __init__(self, worker: Connection, ttl_seconds: int) -> None:
        self.patient = worker
        """Waits for a refused token to be replaced."""
        self.immediate = Connection(worker.transport, worker.credentials, math.inf)
        """Fails at once if the token is refused."""
        self._longest_wait = longest_wait(ttl_seconds)
        self._settlements = self._batcher(self.immediate)

    async def settle(self, connection: Connection, fields: Json) -> Json:
        """Only settlements under the worker's present token share requests."""
        is_shared = connection is self.immediate
        return await (self._settlements if is_shared else self._batcher(connection)).write(fields)

    def _batcher(self, connection: Connection) -> Batcher:
        return Batcher(
            connection, _SETTLE, patience=math.inf, timeout=TIMEOUT, longest_wait=self._longest_wait
        )


class HeldRun:
    def __init__(
        self, connections: WorkerConnections, request: Json, run: Json, credentials: Credentials
    ) -> None:
        """`request` is the input of the poll that took it."""
        connection, delegation = connections.patient, run["delegation"]
        self.id: str = run["id"]
        self.worker_id: str = request["workerId"]
        self.delegation_id: str = delegation["id"]
        self.is_reusable: bool = delegation["lifecycle"] == "REUSABLE"
        self.task: Json | None = delegation["task"]
        self.attempt: int = run["attempt"]
        self.workspace: str | None = delegation["workspace"]
        self.is_new_workspace: bool | None = run["isNewWorkspace"]
        self.messages: list[Json] = run["messages"]
        """The messages that began the run."""
        self.newest_at_start: int = delegation["acceptedMessage"]["sequence"]
        """The sequence of the newest message that had come when it began."""
        self.taken_to: int = self.messages[-1]["sequence"]
        """The sequence of the newest message that it has taken."""
        self.lease: Lease | None = run["claim"]["lease"] and Lease.decode(run["claim"]["lease"], connection)
        self.connection = Connection(connection.transport, credentials, math.inf)
        """Has the run's own token, which reaches its delegation and children. A worker's token does not."""
        self.span = tracing.Span(delegation["traceContext"])
        self.usage: Amounts = {}
        self.busy = WaitGroup()
        """The run's code on other threads. Its slot stays taken until all of that has ended."""
        self.is_finished = False
        """Whether its work has been done, so that all would be done again if its settlement were dropped."""
        self.is_interrupted = False
        """Whether the run is aborted, lost or handed back, so that no more work may begin."""
        self.is_abort_requested = False
        self.interruption: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Resolves when the run's work should stop."""
        self._note_abort(run)
        self._one_input: bool = request["oneInput"]
        self._hold = Hold(connection, "run", self.id, request["ttlSeconds"])
        self._connections = connections
        self._first_token = credentials.token

    @property
    def token(self) -> str:
        return self.connection.token

    @property
    def has_lost_its_token(self) -> bool:
        return not self.connection.credentials.is_replaceable

    def start_span(self) -> None:
        attributes = {
            "messaging.message.id": self.task["id"] if self.task else self.delegation_id,
            "muster.worker.id": self.worker_id,
            "muster.run.id": self.id,
            "muster.run.attempt": self.attempt,
        }
        self.span = tracing.run(self.span.traceparent, self.task, attributes)

    def interrupt(self) -> None:
        if not self.interruption.done():
            self.interruption.set_result(None)

    async def keep(self) -> NoReturn:
        """Renews until cancelled, or raises `HoldLost`."""
        await self._hold.keep(partial(self.continue_run, is_renewal=True))

    async def continue_run(self, update: Any = None, *, is_renewal: bool = False) -> None:
        """Records the update and the run's `usage`."""
        # A machine that may have gone to another holder must be left. Other work outlasts any outage.
        patience = self._hold.patience if is_renewal and self.lease else math.inf
        fields = {"key": inputs.new_key(), "update": update, "takeMessages": False, **self._usage_input()}
        self._note_abort((await self._continue(_CONTINUE, fields, patience, is_renewal=is_renewal))["run"])

    async def take_messages(self) -> bool:
        """Takes the next page, and says whether there was one."""
        fields = {"key": inputs.new_key(), "oneInput": self._one_input}
        run = (await self._continue(_TAKE_MESSAGES, fields, math.inf))["run"]
        self._note_abort(run)
        before, self.taken_to = self.taken_to, run["delegation"]["appliedMessage"]["sequence"]
        return bool(self.taken_to > before)

    async def settle(self, settlement: Settlement) -> None:
        """Outlasts any outage."""
        if (size := len(orjson.dumps(settlement.result))) > _LARGEST_RESULT:
            raise UnfitValue(f"It has {size:,} bytes, and so exceeds `limits.body_bytes`.")
        fields = settlement.as_input(of_task=self.task is not None) | self._usage_input()
        await self._under_any_token(partial(self._connections.settle, fields=fields | {"id": self.id}))

    async def _continue(
        self, document: str, fields: Json, patience: float, *, is_renewal: bool = False
    ) -> Json:
        return await self._under_any_token(
            lambda each: self._hold.call_through(each, document, fields, patience, is_renewal=is_renewal)
        )

    async def _under_any_token(self, call: Callable[[Connection], Awaitable[Json]]) -> Json:
        """A run's own token outlives the expiry of the worker's. Only when both fail is a new one awaited."""
        for connection in (self._connections.immediate, self.connection.with_token(self._first_token)):
            try:
                return await call(connection)
            except MusterError as error:
                is_denied = isinstance(error, PayloadError) and error.code == ErrorCode.PERMISSION_DENIED
                if not (refuses_token(error) or is_denied):
                    raise
        return await call(self._connections.patient)

    def _usage_input(self) -> Json:
        return {"usage": inputs.amounts_input(self.usage)} if self.usage else {}

    def _note_abort(self, run: Json) -> None:
        if run["abortRequested"]:
            self.is_abort_requested = True
            self.interrupt()
