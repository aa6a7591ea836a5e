"""The root fields for recipients and agent definitions."""

from typing import Annotated

import strawberry

from muster.fleet.workers import recipients
from muster.model import subjects as model
from muster.model.callers import Scope
from muster.resolvers.context import Info, allowed
from muster.resolvers.fields import refusable
from muster.schema.declarations import SCAN, argument, resolved
from muster.schema.workers.subjects import (
    Definition,
    DefinitionPayload,
    PublishDefinitionInput,
    PutRecipientInput,
    Recipient,
    RecipientPayload,
    RefreshRecipientsPayload,
)
from muster.subjects import catalogue


@strawberry.type
class SubjectQuery:
    @resolved(Recipient | None, "A recipient, read from the directory now. Null where it has none.")
    async def recipient(
        self, info: Info, ref: Annotated[str, argument("Its name in the directory.")]
    ) -> model.Recipient | None:
        context = allowed(info, Scope.READ)
        return await recipients.recipient(context.fleet, context.tenant, ref)

    @resolved(list[Definition], "The published versions of an agent definition, oldest first.", metadata=SCAN)
    async def definitions(
        self, info: Info, definition_id: Annotated[str, argument("The name that the versions share.")]
    ) -> list[model.Definition]:
        context = allowed(info, Scope.READ)
        return await catalogue.definitions(context.fleet.store, context.tenant, definition_id)


@strawberry.type
class SubjectMutation:
    @refusable(
        DefinitionPayload, "Publishes a version of an agent definition. Safe to repeat. Needs DIRECTORY."
    )
    async def publish_definition(
        self, info: Info, input: Annotated[PublishDefinitionInput, argument("The version.")]
    ) -> DefinitionPayload:
        context = allowed(info, Scope.DIRECTORY)
        definition = await catalogue.publish_definition(
            context.fleet.store, context.caller, input.definition_id, input.version, input.content
        )
        return DefinitionPayload(definition=definition)

    @refusable(RecipientPayload, "Creates or changes a recipient in the built-in directory. Needs DIRECTORY.")
    async def put_recipient(
        self, info: Info, input: Annotated[PutRecipientInput, argument("What to set.")]
    ) -> RecipientPayload:
        context = allowed(info, Scope.DIRECTORY)
        committed = await recipients.put_recipient(context.fleet, context.caller, input.to_model())
        return RecipientPayload(recipient=committed.value, cursor=committed.cursor)

    @refusable(
        RefreshRecipientsPayload,
        "Reads recipients from a remote directory now, ahead of the next poll. Needs DIRECTORY.",
    )
    async def refresh_recipients(
        self, info: Info, refs: Annotated[list[str], argument("The recipients that changed.")]
    ) -> RefreshRecipientsPayload:
        context = allowed(info, Scope.DIRECTORY)
        return RefreshRecipientsPayload(
            cursor=await recipients.refresh_recipients(context.fleet, context.caller, tuple(refs))
        )
