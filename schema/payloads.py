"""What mutations answer with."""

from typing import Any

import strawberry

from muster.model import errors
from muster.model.cursors import Cursor
from muster.schema.errors import Error


def outcome(graphql_type: object, description: str) -> Any:
    """A field that holds a record, is shown as `graphql_type`, and is null unless the resolver gives it."""
    return strawberry.field(graphql_type=graphql_type, description=description, default=None)


@strawberry.type
class Payload:
    error: errors.Error | None = strawberry.field(
        graphql_type=Error | None,
        description="Null on success. When it is set, the other fields are null.",
        default=None,
    )


@strawberry.type
class LoggedPayload(Payload):
    cursor: Cursor | None = strawberry.field(
        description="The head of the change log straight after this write.", default=None
    )
