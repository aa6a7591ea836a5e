"""What a type needs in order to follow a relation. `resolvers` implements it."""

from collections.abc import Awaitable, Sequence
from datetime import datetime
from typing import Protocol

import strawberry

from muster.model.changes import Change
from muster.model.cursors import Cursor
from muster.model.eligibility import Eligibility
from muster.model.workers import Worker


class Loaders(Protocol):
    def worker(self, worker_id: str) -> Awaitable[Worker | None]: ...

    def worker_history(
        self, worker_id: str, first: int, before: Cursor | None
    ) -> Awaitable[Sequence[Change]]: ...

    def eligibility_at(self, worker_id: str, time: datetime) -> Awaitable[Eligibility | None]: ...


Info = strawberry.Info[Loaders, None]
