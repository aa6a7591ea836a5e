"""Muster's own bearer tokens."""

from datetime import datetime

import strawberry

from muster.model import callers, paging
from muster.schema.common import UnloggedConnection
from muster.schema.declarations import about, defaulting, shows
from muster.schema.payloads import Payload, outcome

_LIFE = "Its life. It also ends with the caller's, unless that has MANAGE_ACCESS."


@shows(callers.Token, "One of Muster's own bearer tokens, without its secret.")
class Token:
    id: strawberry.ID = about("For `revokeToken`.")
    principal: str = about("The name under which its holder acts and owns things.")
    scopes: list[callers.Scope] = about("What it may do. A worker's or task's token has none.")
    worker_id: strawberry.ID | None = about("Set where it is good for this worker alone.")
    task_id: strawberry.ID | None = about("Set where it only follows this task.")
    created_by: str | None = about("The principal that made it. Null where it was made on the database.")
    created_at: datetime = about("When it was made.")
    expires_at: datetime | None = about("When it ends by itself. Null: never.")
    revoked_at: datetime | None = about(
        "When it, or the token that it ends with, was revoked. Null: not yet."
    )


@shows(paging.Edge, "A token and its place in a list.")
class TokenEdge:
    cursor: str = about("Give this as `after` to list the tokens that follow.")
    node: Token = about("The token.")


@shows(paging.Page, "A page of tokens, in order of id, which is oldest first.")
class TokenConnection(UnloggedConnection):
    edges: list[TokenEdge] = about("The tokens, each with its cursor.")
    nodes: list[Token] = about("The tokens.")


@strawberry.input(description="A token to make.")
class CreateTokenInput:
    principal: str = about("The name under which its holder is to act and own things.")
    scopes: list[callers.Scope] = about("At least one, and none that the caller lacks.")
    expires_in_seconds: int | None = about("Its life. By default it has no end.")


@strawberry.input(description="A token to make for one worker.")
class CreateWorkerTokenInput:
    worker_id: strawberry.ID = about("A worker that the caller owns.")
    expires_in_seconds: int | None = about(_LIFE)


@strawberry.input(description="A token to make for one task.")
class CreateTaskTokenInput:
    task_id: strawberry.ID = about("A task whose body the caller may read.")
    expires_in_seconds: int = defaulting(3600, _LIFE)


@strawberry.input(description="A token to revoke.")
class RevokeTokenInput:
    id: strawberry.ID = about("The token's id, which is not its secret.")


@strawberry.type(description="The result of making or revoking a token.")
class TokenPayload(Payload):
    token: callers.Token | None = outcome(Token | None, "The token after the write.")
    secret: str | None = outcome(
        str | None, "What to send as the bearer. Only the call that makes it shows it."
    )
