"""Beginning, keeping and settling one run."""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, Self

from muster.client import inputs, messages
from muster.client.connection import ERROR, TIMEOUT, Connection
from muster.client.holding import Hold
from muster.client.inputs import Amounts, Json
from muster.client.leases import LEASE, Lease
from muster.client.tasks import TASK

_RUN = f"id attempt abortRequested claim {{ lease {{ {LEASE} }} }}"
_SOURCE_RUN = "sourceRun { id outcome delegation { id } }"
_BEGIN = f"""mutation ($input: BeginRunInput!) {{
    beginRun(input: $input) {{
        run {{ {_RUN} delegation {{ id task {TASK} }} messages {{ {messages.MESSAGE} {_SOURCE_RUN} }} }}
        token
        {ERROR}
    }}
}}"""
_CONTINUE = f"""mutation ($input: ContinueRunInput!) {{
    continueRun(input: $input) {{ run {{ abortRequested }} {ERROR} }}
}}"""
_TAKE_MESSAGES = f"""mutation ($input: ContinueRunInput!) {{
    continueRun(input: $input) {{ run {{ abortRequested delegation {{ pendingMessage {{ id }} }} }} {ERROR} }}
}}"""
_SETTLE = f"mutation ($input: SettleRunInput!) {{ settleRun(input: $input) {{ {ERROR} }} }}"


@dataclass(frozen=True)
class Settlement:
    """What a run is settled with."""

    outcome: str
    result: Any = None
    disposition: str | None = None
    requeue: bool = False
    retryable: bool = True
    wait_for: tuple[str, ...] = ()

    @classmethod
    def completion(cls, result: Any) -> Self:
        return cls("COMPLETED", result, "COMPLETED")

    @classmethod
    def failure(cls, cause: str) -> Self:
        return cls("FAILED", {"error": cause})


ABORTED = Settlement("ABORTED")
HANDED_BACK = Settlement("ABORTED", requeue=True)


class HeldRun:
    def __init__(self, connection: Connection, request: Json, payload: Json) -> None:
        run = payload["run"]
        self._hold = Hold(connection, "run", run["id"], request["ttlSeconds"])
        self.id: str = run["id"]
        self.worker_id: str = request["workerId"]
        self.delegation_id: str = run["delegation"]["id"]
        self.attempt: int = run["attempt"]
        self.messages: list[Json] = run["messages"]
        self.lease: Lease | None = run["claim"]["lease"] and Lease.decode(run["claim"]["lease"], self._hold)
        self.task: Json | None = run["delegation"]["task"]
        self.token: str = payload["token"]
        self.own = Connection(connection.link, self.token)
        """Reaches the run's delegation and children, which a worker's token does not."""
        self.abort_requested = asyncio.Event()
        if run["abortRequested"]:
            self.abort_requested.set()

    async def keep(self) -> NoReturn:
        """Renews until cancelled, or raises `HoldLost`."""
        await self._hold.keep(partial(self.carry_on, is_renewal=True))

    async def carry_on(
        self, update: Any = None, usage: Amounts | None = None, *, is_renewal: bool = False
    ) -> None:
        # The work has had its input, so newer messages are left for the next run.
        fields = {"update": update, "usage": inputs.amounts_input(usage), "takeMessages": False}
        payload = await self._hold.call(_CONTINUE, fields | {"key": inputs.new_key()}, is_renewal=is_renewal)
        if payload["run"]["abortRequested"]:
            self.abort_requested.set()

    async def completion_with_children(self, result: Any) -> Settlement:
        """Takes what children have reported meanwhile, or that would start the finished work again."""
        later = partial(messages.receipts_after, self.own, self.delegation_id, self.messages[-1]["sequence"])
        queued = {message["kind"] for message in await later() if message["state"] == "QUEUED"}
        if queued and "INPUT" not in queued:
            await self._take_all_messages()
            if any((message["kind"], message["state"]) == ("INPUT", "APPLIED") for message in await later()):
                return HANDED_BACK  # It came between the calls, and must not go unread.
        return Settlement.completion(result)

    async def _take_all_messages(self) -> None:
        while True:
            run = (await self._hold.call(_TAKE_MESSAGES, {"key": inputs.new_key()}))["run"]
            if run["abortRequested"] or not run["delegation"]["pendingMessage"]:
                return

    async def settle(self, settlement: Settlement) -> None:
        fields = {
            "outcome": settlement.outcome,
            "disposition": settlement.disposition,
            "result": settlement.result,
            "requeue": settlement.requeue,
            "waitFor": {"children": settlement.wait_for} if settlement.wait_for else None,
        }
        await self._hold.call(_SETTLE, fields if settlement.retryable else fields | {"retryable": False})


async def begin(connection: Connection, request: Json, *, wait: float, patience: float) -> HeldRun | None:
    """`request` has `key`, `workerId` and `ttlSeconds`. Returns None if there is no work."""
    fields = request | {"waitMs": round(wait * 1000)}
    payload = await connection.mutate(_BEGIN, fields, patience=patience, timeout=wait + TIMEOUT)
    return HeldRun(connection, request, payload) if payload["run"] else None
