"""Looks at recipients, in batches, and turns every failure of a source into an observation."""

import asyncio
import logging
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from pydantic import TypeAdapter

from muster.model.errors import invalid
from muster.model.limits import Limits
from muster.model.subjects import Observation, Recipient
from muster.store.dataloader import DataLoader
from muster.store.queries.subjects import RECIPIENTS
from muster.store.reader import Reader
from muster.store.store import Store
from muster.store.transaction import Transaction
from muster.subjects.sources import RecipientSource

log = logging.getLogger(__name__)

MAX_REFS = 500
_MAX_COUNT = 2**30  # Open claims are added to it, and the sum must fit a GraphQL Int.
MOST_FAILING_TENANTS = 10_000  # Bounds the failing tenants, since one that never asks again is never removed.
_RECIPIENT = TypeAdapter(Recipient)

Observations = Mapping[str, Observation]


def check_recipient(limits: Limits, recipient: Recipient) -> None:
    limits.check_id("ref", recipient.ref)
    limits.check_text("reason", recipient.reason)
    for field, count in (("maxConcurrent", recipient.max_concurrent), ("current", recipient.current)):
        if count is not None and not 0 <= count <= _MAX_COUNT:
            raise invalid(field, f"must be from 0 to {_MAX_COUNT:,}")


class Directory:
    """The built-in directory, which lives in Muster's own database."""

    is_remote = False

    def __init__(self, store: Store) -> None:
        self._store = store
        self._loader = DataLoader(self._fetch)

    async def observe(self, tenant: str, refs: Iterable[str]) -> Observations:
        """A fresh observation of each ref. Concurrent callers share one call to the source."""
        return await self._loader.load_many(tenant, refs)

    async def observe_for_write(self, tenant: str, refs: Iterable[str]) -> Observations:
        """Asks a remote source ahead of a transaction. Pass the result to `observed_in`."""
        return {}

    async def observed_in(self, tx: Transaction, refs: Sequence[str], ahead: Observations) -> Observations:
        return await _read(tx, refs, tx.now)

    async def _fetch(self, tenant: str, refs: list[str]) -> Observations:
        return await _read(self._store.reader(tenant), refs, self._store.clock.now())


async def _read(reader: Reader, refs: Sequence[str], at: datetime) -> Observations:
    found = await reader.get_many(RECIPIENTS, refs)
    return {ref: Observation(at, found.get(ref)) for ref in refs}


class RemoteDirectory(Directory):
    is_remote = True

    def __init__(self, store: Store, source: RecipientSource, timeout_seconds: float) -> None:
        super().__init__(store)
        self._source = source
        self._timeout_seconds = timeout_seconds
        self._failing: set[str] = set()

    async def observe_for_write(self, tenant: str, refs: Iterable[str]) -> Observations:
        return await self.observe(tenant, refs)

    async def observed_in(self, tx: Transaction, refs: Sequence[str], ahead: Observations) -> Observations:
        return ahead

    async def _fetch(self, tenant: str, refs: list[str]) -> Observations:
        calls = (
            self._call(tenant, refs[start : start + MAX_REFS]) for start in range(0, len(refs), MAX_REFS)
        )
        return {ref: seen for answer in await asyncio.gather(*calls) for ref, seen in answer.items()}

    async def _call(self, tenant: str, refs: list[str]) -> Observations:
        at = self._store.clock.now()
        try:
            async with asyncio.timeout(self._timeout_seconds):
                answer = await self._source.fetch(tenant, refs)
            found = {recipient.ref: self._checked(recipient) for recipient in answer}
        except Exception as error:  # A source may be third-party code, and its failure must not fail a read.
            self._warn_once(tenant, error)
            return dict.fromkeys(refs, Observation(at, None, answered=False))
        if tenant in self._failing:
            self._failing.remove(tenant)
            log.info("The recipient source answers again for tenant %r", tenant)
        return {ref: Observation(at, found.get(ref)) for ref in refs}

    def _warn_once(self, tenant: str, error: Exception) -> None:
        if tenant not in self._failing:
            if len(self._failing) >= MOST_FAILING_TENANTS:
                self._failing.clear()
            self._failing.add(tenant)
            log.warning("The recipient source is failing for tenant %r: %r", tenant, error)

    def _checked(self, recipient: Recipient) -> Recipient:
        # A dataclass takes any value, so a source may have put the wrong type in one.
        recipient = _RECIPIENT.validate_json(_RECIPIENT.dump_json(recipient, warnings="error"), strict=True)
        check_recipient(self._store.limits, recipient)
        return recipient
