"""Delegations: a conversation with one named worker."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, overload

from muster.client import inputs
from muster.client.connection import ERROR, PAGE_INFO, Connection
from muster.client.errors import NotCompleted
from muster.client.inputs import Amounts, Grant, Json, Parent
from muster.client.results import ResultWatcher, WorkKind, unwrap

T = TypeVar("T")

_DELEGATION = "{ id state endReason worker { id } parent { id } run { disposition } }"
_PAYLOAD = f"{{ delegation {_DELEGATION} {ERROR} }}"
_GET = f"query ($id: ID!) {{ delegation(id: $id) {_DELEGATION} }}"
_LIST = f"""query ($filter: DelegationFilter, $after: String) {{
    delegations(filter: $filter, first: 100, after: $after) {{ nodes {_DELEGATION} {PAGE_INFO} }}
}}"""
_START = f"mutation ($input: StartDelegationInput!) {{ startDelegation(input: $input) {_PAYLOAD} }}"
_SEND = f"mutation ($input: FollowUpDelegationInput!) {{ followUpDelegation(input: $input) {_PAYLOAD} }}"
_STOP = f"mutation ($input: StopDelegationInput!) {{ stopDelegation(input: $input) {_PAYLOAD} }}"


@dataclass(frozen=True)
class DelegationRecord:
    """A delegation as it was when it was read."""

    id: str
    worker_id: str
    state: str
    end_reason: str | None
    parent_id: str | None
    has_result: bool
    """Whether every message had been dealt with."""


@dataclass(frozen=True)
class Delegation(DelegationRecord):
    _delegations: "Delegations" = field(repr=False, compare=False)

    @overload
    async def result(self) -> Any: ...
    @overload
    async def result(self, returns: type[T]) -> T: ...
    async def result(self, returns: Any = None) -> Any:
        """Waits until every message is dealt with, and returns the last run's result.

        Raises `NotCompleted` if that run did not complete, or the delegation was stopped.
        """
        await self._delegations.watcher.wait(self.id)
        [result] = await self._delegations.watcher.results([self.id])
        return unwrap(result, returns)


def _has_answered(delegation: Json) -> bool:
    if delegation["state"] == "IDLE":
        return not delegation["run"] or delegation["run"]["disposition"] != "WAITING"
    return delegation["state"] not in ("STARTING", "ACTIVE", "STOPPING")


def _result_of(delegation: Json) -> Any:
    state, run = delegation["state"], delegation["run"]
    if delegation["endReason"] and state != "COMPLETED":
        return NotCompleted(delegation["id"], state, delegation["endReason"], run and run["result"])
    if run and run["outcome"] != "COMPLETED":
        return NotCompleted(delegation["id"], state, run["endReason"], run["result"])
    return run and run["result"]


KIND = WorkKind(
    "delegation",
    "{ state run { disposition } }",
    _has_answered,
    "{ id state endReason run { outcome endReason result } }",
    _result_of,
)


class Delegations:
    def __init__(self, connection: Connection, parent: Parent) -> None:
        self.connection = connection
        self.watcher = ResultWatcher(connection, KIND)
        self._parent = parent

    async def start(
        self,
        worker_id: str,
        body: Any,
        *,
        reusable: bool = False,
        pool: str | None = None,
        workspace: str | None = None,
        budget: Amounts | None = None,
        grant: Grant | None = None,
        detached: bool = False,
        key: str | None = None,
    ) -> Delegation:
        """The delegation ends when its work is done. A `reusable` one takes messages until it is stopped.

        Its function is called once for each message that it has not read from its inbox, with that message
        as its body and with steps of its own. If messages came while it was suspended, one run makes several
        calls, and all results but the last are updates in its history.
        """
        fields = {
            "parentRunId": self._parent.run_id,
            "workerId": worker_id,
            "body": body,
            "lifecycle": "REUSABLE" if reusable else "ASSIGNMENT",
            "pool": pool,
            "budget": inputs.amounts_input(budget),
            "grant": inputs.grant_input(grant),
            "detached": detached,
            **inputs.without_none({"workspace": workspace}),
        }
        return await self._write(_START, fields, key)

    async def send(self, delegation_id: str, body: Any, *, key: str | None = None) -> Delegation:
        return await self._write(_SEND, {"id": delegation_id, "body": body}, key)

    async def stop(self, delegation_id: str) -> Delegation:
        """Returns at once. It is STOPPING until an open run has ended."""
        fields = {"key": inputs.new_key(), "id": delegation_id, "waitMs": 0}
        return self._decode((await self.connection.write(_STOP, fields))["delegation"])

    async def get(self, delegation_id: str) -> Delegation:
        return self._decode(await self.connection.read(_GET, {"id": delegation_id}))

    async def list(
        self,
        *,
        worker_id: str | None = None,
        parent_id: str | None = None,
        states: Iterable[str] | None = None,
    ) -> AsyncIterator[Delegation]:
        only = {"workerId": worker_id, "parentId": parent_id, "states": inputs.texts(states)}
        async for delegation in self.connection.nodes(_LIST, {"filter": only}):
            yield self._decode(delegation)

    async def _write(self, document: str, fields: Json, key: str | None) -> Delegation:
        payload = await self._parent.start(fields, key, partial(self.connection.write, document))
        return self._decode(payload["delegation"])

    def _decode(self, delegation: Json) -> Delegation:
        return Delegation(
            id=delegation["id"],
            worker_id=delegation["worker"]["id"],
            state=delegation["state"],
            end_reason=delegation["endReason"],
            parent_id=delegation["parent"] and delegation["parent"]["id"],
            has_result=_has_answered(delegation),
            _delegations=self,
        )
