"""Types that belong to no one part of the API."""

from collections.abc import Awaitable
from datetime import datetime
from typing import Annotated, Any

import strawberry

from muster.model import callers, changes, paging
from muster.model.cursors import Cursor
from muster.schema.declarations import SCAN, about, argument, as_set, frozen, resolved, shows

First = Annotated[int, argument("The most items to return.")]
AfterId = Annotated[strawberry.ID | None, argument("Start after the item with this id.")]
After = Annotated[str | None, argument("Start after the item with this cursor.")]


@strawberry.interface(description="An object that `node` can find by its id.")
class Node:
    id: strawberry.ID = about("Unique within the tenant, across all types.")


@shows(callers.Caller, "The caller, as its token describes it.")
class Viewer:
    tenant: str = about("The tenant whose data the caller sees.")
    principal: str = about("The name under which the caller acts and owns things.")
    scopes: list[callers.Scope] = about("What the caller may do.")
    worker_id: strawberry.ID | None = about("Set where the token is good for this worker alone.")
    task_id: strawberry.ID | None = about("Set where the token only follows this task.")
    expires_at: datetime | None = about("When the token ends by itself. Null: never.")


@shows(paging.PageInfo, "Where a page stands in its list.")
class PageInfo:
    has_next_page: bool = about("Whether more items follow.")
    has_previous_page: bool = about("Whether the page was asked for with `after`.")
    start_cursor: str | None = about("The first item's cursor. Null for an empty page.")
    end_cursor: str | None = about("The last item's cursor, for the next `after`. Null for an empty page.")


@strawberry.type
class UnloggedConnection:
    """The fields that every connection has, whatever its nodes."""

    page_info: PageInfo = about("How to get the next page.")

    @resolved(
        int,
        "How many items match, on all pages together. It costs a count: ask only when needed.",
        metadata=SCAN,
    )
    @staticmethod
    def total_count(root: paging.Page[Any]) -> Awaitable[int]:
        return root.count()


@strawberry.type
class Connection(UnloggedConnection):
    as_of: Cursor = about("Subscribe after this cursor to get every change that the page may not show.")


@strawberry.interface(
    description="An entry of the change log. Its own fields are fixed at commit; what it links to is live."
)
class Change:
    cursor: Cursor = about("This change's position. A stream can resume after it.")
    at: datetime = about("When it was committed.")
    actor: str | None = about("The principal that caused it. Null where the gateway acted by itself.")


@shows(changes.Batch, "Changes in commit order, with none left out.")
class ChangeBatch:
    cursor: Cursor = about("Give this as `after` to go on from here. It advances even in an empty batch.")
    changes: list[Change] = about("The matching changes up to `cursor`.")


@strawberry.input(description="Conditions on changes, which must all hold. An empty list matches nothing.")
class ChangeFilter:
    topics: list[changes.Topic] | None = about("Only changes on these topics.")
    entity_ids: list[strawberry.ID] | None = about("Only changes of these entities. A pool's id is its name.")

    def to_model(self) -> changes.ChangeFilter:
        return changes.ChangeFilter(frozen(self.topics), as_set(self.entity_ids))


@strawberry.input(description="Something that is known by its name.")
class NameInput:
    name: str = about("Its name.")
