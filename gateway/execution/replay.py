"""What resolvers gave in a first attempt, so that a second does not wait out the same outage again."""

from collections.abc import Callable, Sequence
from typing import Any

from graphql import FieldNode, GraphQLResolveInfo, MiddlewareManager

from muster.model.errors import TRANSIENT, Fault
from muster.model.paging import Page

# Records may be large, and would otherwise be dropped once shown. Past this many, the rest are read again.
_MOST_RECORDS = 1_000


def _is_outage(outcome: object) -> bool:
    return isinstance(outcome, Fault) and outcome.code in TRANSIENT


def _records_in(outcome: object) -> int:
    listed = outcome.nodes if isinstance(outcome, Page) else outcome
    return len(listed) if isinstance(listed, list | tuple) else 1


class Replay:
    def __init__(self) -> None:
        self.has_outage = False
        self._room = _MOST_RECORDS
        self._columns: list[tuple[FieldNode, Sequence[Any], Sequence[Any]]] = []

    def note_results(self, node: FieldNode, records: Sequence[Any], results: Sequence[Any]) -> None:
        if self._room >= 0:
            self._room -= sum(map(_records_in, results))
        if self._room >= 0:
            self._columns.append((node, records, results))

    def note_failure(self, node: FieldNode, records: Sequence[Any], outcomes: Sequence[Any]) -> None:
        if any(map(_is_outage, outcomes)):
            self.has_outage = True
            self._columns.append((node, records, outcomes))

    def middleware(self) -> MiddlewareManager:
        """Stands in for the resolvers that have been called. The executor raises any error that it gives."""
        known = {
            (id(node), id(record)): (record, outcome)  # Kept, so that no other object takes its id.
            for node, records, outcomes in self._columns
            for record, outcome in zip(records, outcomes, strict=False)
        }

        def replay(
            resolve: Callable[..., Any], record: Any, info: GraphQLResolveInfo[Any], /, **given: Any
        ) -> Any:
            found = known.get((id(info.field_nodes[0]), id(record)))
            return found[1] if found else resolve(record, info, **given)

        return MiddlewareManager(replay)
