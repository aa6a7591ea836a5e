"""Admission control: the rate of requests, and the memory and sockets that they hold."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Protocol

from muster.model.callers import Caller
from muster.model.errors import Fault, FaultCode
from muster.model.limits import Limits
from muster.model.shares import Shares

REQUEST_BYTES = 4_096
SOCKET_BYTES = 16 * 1024
_BYTES_PER_JSON_VALUE = 64
_OF_PRINCIPALS = ("requests_per_second", "This principal's rate of requests")
_OF_TASK_TOKENS = ("task_token_requests_per_second", "The rate of requests by this task's tokens")


class Document(Protocol):
    footprint: int
    """The memory that the parsed document takes."""


class TooManySockets(Fault):
    """A limit on the gateway as a whole, which another gateway may not have reached."""


def footprint(json: bytes | bytearray) -> int:
    """About the memory that JSON takes once decoded, which can be many times its length."""
    return len(json) + _BYTES_PER_JSON_VALUE * (json.count(b",") + json.count(b"{") + json.count(b"["))


class Admission:
    """Counts what each tenant holds of the limits that all tenants share."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.pending = Shares(limits.pending_bytes)
        self.sockets = Shares(limits.sockets)
        self.subscriptions = Shares(limits.subscriptions)
        self._documents = Shares(limits.document_bytes)
        self._uses: dict[tuple[str, Document], int] = {}
        self._streams_of_tasks: dict[str, int] = {}

    def holding_sockets(self, caller: Caller, count: int) -> AbstractContextManager[None]:
        return self._holding(self.sockets, caller, count, "sockets", "open sockets and waiting calls")

    def holding_subscription(self, caller: Caller) -> AbstractContextManager[None]:
        return self._holding(self.subscriptions, caller, 1, "subscriptions", "open subscriptions")

    @contextmanager
    def _holding(self, shares: Shares, caller: Caller, count: int, limit: str, what: str) -> Iterator[None]:
        if count and not shares.has_room(caller.share, count):
            message = self.limits.describe(limit, f"The number of {what}")
            raise TooManySockets(FaultCode.LIMIT_EXCEEDED, message)
        with self._holding_for_task(caller.task_id, count) if caller.task_id else nullcontext():
            shares.take(caller.share, count)
            try:
                yield
            finally:
                shares.give_back(caller.share, count)

    @contextmanager
    def _holding_for_task(self, task_id: str, count: int) -> Iterator[None]:
        """Without this bound, one end user could take the sockets of all the others."""
        held = self._streams_of_tasks.get(task_id, 0) + count
        if held > self.limits.task_token_streams:
            what = "The number of sockets and subscriptions of this task's tokens"
            raise TooManySockets(FaultCode.LIMIT_EXCEEDED, self.limits.describe("task_token_streams", what))
        self._streams_of_tasks[task_id] = held
        try:
            yield
        finally:
            if left := self._streams_of_tasks.pop(task_id, 0) - count:
                self._streams_of_tasks[task_id] = left

    def use_document(self, share: str, document: Document) -> None:
        """A document counts once, however many of the tenant's operations share it."""
        uses = self._uses.get((share, document), 0)
        if not uses:
            if not self._documents.has_room(share, document.footprint):
                message = self.limits.describe("document_bytes", "The size of the documents in use")
                can_ever_fit = document.footprint <= self.limits.document_bytes
                raise Fault(FaultCode.OVERLOADED if can_ever_fit else FaultCode.LIMIT_EXCEEDED, message)
            self._documents.take(share, document.footprint)
        self._uses[share, document] = uses + 1

    def drop_document(self, share: str, document: Document) -> None:
        if uses := self._uses.pop((share, document)) - 1:
            self._uses[share, document] = uses
        else:
            self._documents.give_back(share, document.footprint)


class Reservation:
    """The memory that one operation holds, from its first byte until it is closed."""

    def __init__(self, admission: Admission, caller: Caller) -> None:
        self.caller = caller
        self.share = caller.share
        self.pending_bytes = 0
        self._admission = admission
        self._document: Document | None = None

    def grow(self, pending_bytes: int) -> None:
        """Reserves this much in all, or refuses. A request that is alone is never refused."""
        pending, more = self._admission.pending, pending_bytes - self.pending_bytes
        if more <= 0:
            return
        if pending.total > self.pending_bytes and not pending.has_room(self.share, more):
            message = self._admission.limits.describe("pending_bytes", "The size of the requests in progress")
            raise Fault(FaultCode.OVERLOADED, message)
        self.hold(pending_bytes)

    def hold(self, pending_bytes: int) -> None:
        """Sets the amount with no check, for memory that is already allocated or freed."""
        self._admission.pending.take(self.share, pending_bytes - self.pending_bytes)
        self.pending_bytes = pending_bytes

    @property
    def is_memory_plentiful(self) -> bool:
        """Whether the requests in progress, this one included, hold only a small part of what they may."""
        return self._admission.pending.total <= self._admission.limits.pending_bytes // 4

    def use(self, document: Document) -> None:
        self._admission.use_document(self.share, document)
        self._document = document

    def close(self) -> None:
        self.hold(0)
        if self._document:
            self._admission.drop_document(self.share, self._document)
            self._document = None


class RateLimited(Fault):
    """Unlike with other limits, the same request will succeed later."""


class RateLimiter:
    """Counts each principal's requests in windows of one second, and remembers none for longer."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._window_ends = 0.0
        self._counts: dict[tuple[str, str], int] = {}

    def admit(self, caller: Caller) -> None:
        now = time.monotonic()
        if now >= self._window_ends:
            self._window_ends = now + 1
            self._counts.clear()
        key = (caller.tenant, caller.identity)
        count = self._counts[key] = self._counts.get(key, 0) + 1
        limit, what = _OF_TASK_TOKENS if caller.task_id else _OF_PRINCIPALS
        if count > getattr(self._limits, limit):
            raise RateLimited(FaultCode.LIMIT_EXCEEDED, self._limits.describe(limit, what))
