"""Pages of a list, and positions in one."""

import base64
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, Protocol, TypeVar

from muster.model.cursors import Cursor
from muster.model.errors import invalid
from muster.model.limits import is_storable
from muster.model.records import record


class Identified(Protocol):
    @property
    def id(self) -> str: ...


T = TypeVar("T")
NodeT = TypeVar("NodeT", bound=Identified)


def page_cursor(order: str, position: str) -> str:
    return base64.urlsafe_b64encode(f"{order}:{position}".encode()).decode()


def parse_page_cursor(cursor: str, order: str, parse: Callable[[str], T]) -> T:
    """Undoes `page_cursor`. `parse` raises ValueError if the position is malformed."""
    try:
        named, _, position = base64.b64decode(cursor, b"-_", validate=True).decode().partition(":")
        if named == order and is_storable(position):
            return parse(position)
    except ValueError:
        pass
    raise invalid("after", "must be an edge's `cursor` or a page's `endCursor`, from a list in this order")


def id_cursor(node: Identified) -> str:
    return page_cursor("id", node.id)


def id_after(cursor: str | None) -> str:
    """The id that a page starts after. Every id sorts after the empty one."""
    return "" if cursor is None else parse_page_cursor(cursor, "id", str)


@record
class Edge(Generic[NodeT]):
    cursor: str
    node: NodeT


@record
class PageInfo:
    has_next_page: bool
    has_previous_page: bool
    start_cursor: str | None
    end_cursor: str | None


@record
class Page(Generic[NodeT]):
    nodes: Sequence[NodeT]
    has_next: bool
    has_previous: bool
    as_of: Cursor | None
    """None where the caller did not ask for it."""
    count: Callable[[], Awaitable[int]]
    """Counting costs more than paging, so it is done only on demand."""
    cursor_of: Callable[[NodeT], str] = id_cursor

    @property
    def edges(self) -> list[Edge[NodeT]]:
        return [Edge(self.cursor_of(node), node) for node in self.nodes]

    @property
    def page_info(self) -> PageInfo:
        if not self.nodes:
            return PageInfo(self.has_next, self.has_previous, None, None)
        first, last = self.nodes[0], self.nodes[-1]
        return PageInfo(self.has_next, self.has_previous, self.cursor_of(first), self.cursor_of(last))
