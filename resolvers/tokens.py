"""The root fields for tokens."""

from typing import Annotated

import strawberry

from muster.fleet import access
from muster.model.callers import Scope, Token
from muster.model.paging import Page
from muster.resolvers.context import Info, allowed, allowed_or_confined
from muster.resolvers.fields import refusable
from muster.schema import tokens as types
from muster.schema.common import After, First
from muster.schema.declarations import PERSONAL, SCAN, argument, resolved
from muster.schema.tokens import TokenPayload

_WHOSE = "Needs MANAGE_ACCESS, or WRITE for the tokens of the caller's workers."
_OWN_TASK_TOKENS = "For a task token that the caller made, DISPATCH will also do."


@strawberry.type
class TokenQuery:
    @resolved(types.TokenConnection, f"A page of tokens, ended ones too. {_WHOSE}", metadata=PERSONAL | SCAN)
    async def tokens(self, info: Info, first: First = 50, after: After = None) -> Page[Token]:
        context = allowed(info, Scope.MANAGE_ACCESS, Scope.WRITE)
        return await access.list_tokens(context.fleet, context.caller, first, after)


@strawberry.type
class TokenMutation:
    @refusable(TokenPayload, "Makes a token for any principal of the tenant. Needs MANAGE_ACCESS.")
    async def create_token(
        self, info: Info, input: Annotated[types.CreateTokenInput, argument("The token.")]
    ) -> TokenPayload:
        context = allowed(info, Scope.MANAGE_ACCESS)
        secret, token = await access.create_token(
            context.fleet, context.caller, input.principal, input.scopes, input.expires_in_seconds
        )
        return TokenPayload(token=token, secret=secret)

    @refusable(TokenPayload, f"Ends a token on every gateway within 5 seconds. {_WHOSE} {_OWN_TASK_TOKENS}")
    async def revoke_token(
        self, info: Info, input: Annotated[types.RevokeTokenInput, argument("The token.")]
    ) -> TokenPayload:
        context = allowed(info, Scope.MANAGE_ACCESS, Scope.WRITE, Scope.DISPATCH)
        return TokenPayload(token=await access.revoke_token(context.fleet, context.caller, input.id))


@strawberry.type
class ConfinedTokenMutation:
    @refusable(TokenPayload, "Makes a token that reads, reports and runs as one worker alone. Needs WRITE.")
    async def create_worker_token(
        self, info: Info, input: Annotated[types.CreateWorkerTokenInput, argument("The worker.")]
    ) -> TokenPayload:
        context = allowed(info, Scope.WRITE)
        secret, token = await access.create_worker_token(
            context.fleet, context.caller, input.worker_id, input.expires_in_seconds
        )
        return TokenPayload(token=token, secret=secret)

    @refusable(TokenPayload, "Makes a token for an end user, which only follows one task.")
    async def create_task_token(
        self, info: Info, input: Annotated[types.CreateTaskTokenInput, argument("The task.")]
    ) -> TokenPayload:
        context = allowed_or_confined(info, Scope.READ)
        secret, token = await access.create_task_token(
            context.fleet, context.caller, input.task_id, input.expires_in_seconds
        )
        return TokenPayload(token=token, secret=secret)
