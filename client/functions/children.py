"""Gives each child a key under which a later call of the function finds it again.

A child without a key of its own is recorded in a step, before it is started. A later call finds it by its
arguments, so the order in which branches come to their children does not matter.
"""

import asyncio
import hashlib
import threading
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

import orjson

from muster.client import background, values
from muster.client.errors import PayloadError
from muster.client.functions import branches
from muster.client.functions.steps import OWN_PREFIX, SavedSteps
from muster.client.functions.suspension import Suspension
from muster.client.inputs import Json, Parent
from muster.client.worker.runs import HeldRun
from muster.model.errors import ErrorCode

_PREFIX = f"{OWN_PREFIX}child/"
_MATCH_TIMEOUT_SECONDS = 10
_CONFLICT = (
    "An earlier call of the function started other work at this point. Each call must start its children "
    "with the same arguments: keep what varies in a `run.step`, and use `expires_in`, not a `deadline` from "
    "the clock. For a new child, give a new `key`."
)


@dataclass(frozen=True)
class _ChildRecord:
    """Stored in a step, so its fields keep their names."""

    digest: str
    """The hash of the child's arguments."""
    branch: str | None
    """None for a thread that does not carry the function's context."""
    number: int
    """How many children the branch had started before this one."""


@dataclass
class _EarlierChild:
    key: str
    is_matched: asyncio.Event = field(default_factory=asyncio.Event)


class _EarlierChildren:
    """The children that earlier calls recorded. Each can be matched once."""

    def __init__(self, steps: Json) -> None:
        self.keys: set[str] = set()
        self._alike = defaultdict[tuple[str | None, ...], deque[_EarlierChild]](deque)
        self._by_position: dict[tuple[str | None, int], _EarlierChild] = {}
        for name, value in steps.items():
            if name.startswith(_PREFIX):
                note, child = _ChildRecord(**value), _EarlierChild(name.removeprefix(_PREFIX))
                self.keys.add(child.key)
                self._alike[note.digest, note.branch].append(child)
                self._alike[note.digest,].append(child)
                self._by_position[note.branch, note.number] = child

    async def match(self, note: _ChildRecord) -> str | None:
        """The key of the child that this one repeats, if any."""
        for alike in (self._alike[note.digest, note.branch], self._alike[note.digest,]):
            while alike:
                if key := _take(alike.popleft()):
                    return key
        if not (other := self._by_position.get((note.branch, note.number))):
            return None
        # Either the arguments have changed, which the gateway will refuse under that key, or branches that
        # share a list of jobs have dealt them out differently.
        if note.branch != "":
            with suppress(TimeoutError):
                await asyncio.wait_for(other.is_matched.wait(), _MATCH_TIMEOUT_SECONDS)
        return _take(other)


def _take(child: _EarlierChild) -> str | None:
    if child.is_matched.is_set():
        return None
    child.is_matched.set()
    return child.key


class Children(Parent):
    """The children of one call. Any thread or loop may start one."""

    def __init__(self, held: HeldRun, input_id: str, saved: SavedSteps, suspension: Suspension) -> None:
        super().__init__(held.id, held.span.traceparent)
        self._input_id = input_id
        self._saved = saved
        self._suspension = suspension
        self._earlier: _EarlierChildren | None = None
        self._positions: dict[branches.Branch | None, tuple[int, int]] = {}
        self._lock = threading.Lock()

    @property
    def has_any(self) -> bool:
        return bool(self._positions)

    def is_replay(self, key: str) -> bool:
        return self._earlier is not None and key in self._earlier.keys

    async def start(self, fields: Json, key: str | None, write: Callable[[Json], Awaitable[Json]]) -> Json:
        fields = values.encode(fields, "")
        with self._suspension.deferred():
            try:
                return await write(fields | {"key": await self.key_for(fields, key)})
            except PayloadError as error:
                raise explained(error, key) from None

    async def key_for(self, fields: Json, key: str | None) -> str:
        """`fields` are encoded, and `key` is the caller's own."""
        branch = branches.current.get()
        with self._lock:
            index, started = self._positions.get(branch, (len(self._positions), 0))
            self._positions[branch] = index, started + 1
        if key is not None:
            return key
        # A step that is skipped leaves its children unmatched, so they must match nothing outside it.
        digest = digest_of([branch.steps[-1:] if branch else (), fields | {"parentRunId": None}])
        note = _ChildRecord(digest, branch.path if branch else None, started)
        # Stored children that have no record are under keys of this form.
        return await background.run(self._find(note, f"{self._input_id}/{index}.{started + 1}"))

    async def _find(self, note: _ChildRecord, new_key: str) -> str:
        steps = await self._saved.read()
        self._earlier = earlier = self._earlier or _EarlierChildren(steps)
        if key := await earlier.match(note):
            return key
        if new_key in earlier.keys:
            new_key += f"/{self.run_id}"
        await self._saved.save(_PREFIX + new_key, vars(note))
        return new_key


def digest_of(json: object) -> str:
    return hashlib.blake2b(orjson.dumps(json, option=orjson.OPT_SORT_KEYS), digest_size=16).hexdigest()


def explained(error: PayloadError, key: str | None) -> PayloadError:
    """The gateway's own message speaks of a key, which the caller may never have seen."""
    if key is None and error.code == ErrorCode.IDEMPOTENCY_CONFLICT:
        return PayloadError(error.details | {"message": _CONFLICT})
    return error
