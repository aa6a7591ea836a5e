"""Subjects, definitions and recipients."""

from collections.abc import Awaitable
from datetime import datetime

import strawberry

from muster.model import subjects as model
from muster.schema.declarations import about, not_null, present, resolved, shows
from muster.schema.payloads import LoggedPayload, Payload, outcome
from muster.schema.relations import Info


@shows(model.Subject, "The upstream thing that a worker stands for, for life.")
class Subject:
    kind: model.SubjectKind = about("Its sort.")
    ref: str = about("Its name upstream.")


@strawberry.input(description="Names an upstream thing. A tenant has at most one worker for each.")
class SubjectInput:
    kind: model.SubjectKind = about("Its sort.")
    ref: str = about(
        "Its name upstream. For an AGENT_DEFINITION, the definition's id. For a RECIPIENT, its name in the "
        "directory. For any other kind, a name of your choice."
    )

    def to_model(self) -> model.Subject:
        return model.Subject(self.kind, self.ref)


@shows(model.DefinitionPin, "One exact version of an agent definition.")
class DefinitionPin:
    definition_id: str = about(
        "The definition. It is not called `id`, lest a client cache merge two versions."
    )
    version: str = about("The version.")
    hash: str = about("The hash of that version's content.")


@strawberry.input(description="Names a published version of an agent definition.")
class DefinitionPinInput:
    definition_id: str = about("The definition.")
    version: str = about("The version.")
    hash: str = about("The hash that `publishDefinition` gave for it.")

    def to_model(self) -> model.DefinitionPin:
        return model.DefinitionPin(self.definition_id, self.version, self.hash)


@shows(model.Definition, "A published version of an agent definition. It never changes.")
class Definition:
    definition_id: str = about("The name that its versions share.")
    version: str = about("This version's name.")
    hash: str = about("`sha256:` and the hex digest of the content as UTF-8.")
    published_at: datetime = about("When it was first published.")

    @resolved(str, "The definition itself. Muster does not interpret it.")
    @staticmethod
    def content(root: model.Definition, info: Info) -> Awaitable[str]:
        return info.context.definition_text(root)


@strawberry.input(description="A version to publish.")
class PublishDefinitionInput:
    definition_id: str = about("The name that its versions share.")
    version: str = about("This version's name.")
    content: str = about("The definition itself.")


@strawberry.type(description="The result of `publishDefinition`.")
class DefinitionPayload(Payload):
    definition: model.Definition | None = outcome(Definition | None, "The published version.")


@shows(
    model.Recipient,
    "A directory's word on whether a person, group or queue can take work. Its worker reads it every "
    "time. A page of workers costs the directory one call, and still loads when that is down.",
)
class Recipient:
    ref: str = about("Its name in the directory.")
    available: bool = about("Whether it is ready for work.")
    reason: str | None = about("Why or why not. Null where the directory gives no reason.")
    max_concurrent: int | None = about("The most work that it takes at once. Null: no ceiling.")
    current: int = about("The work that it has from outside Muster.")


@strawberry.input(description="Creates or changes a recipient. A field that is left out keeps its value.")
class PutRecipientInput:
    ref: str = about("Its name in the directory.")
    available: strawberry.Maybe[bool | None] = about(
        "Whether it is ready for work; at first, no. Never null."
    )
    reason: strawberry.Maybe[str | None] = about("Why or why not. Null clears it.")
    max_concurrent: strawberry.Maybe[int | None] = about("Its ceiling. Null removes it.")
    current: strawberry.Maybe[int | None] = about("The work that it has from outside Muster. Never null.")

    def to_model(self) -> model.RecipientUpdate:
        return model.RecipientUpdate(
            self.ref,
            not_null("available", present(self.available)),
            present(self.reason),
            present(self.max_concurrent),
            not_null("current", present(self.current)),
        )


@strawberry.type(description="The result of `putRecipient`.")
class RecipientPayload(LoggedPayload):
    recipient: model.Recipient | None = outcome(Recipient | None, "The recipient after the write.")


@strawberry.type(description="The result of `refreshRecipients`.")
class RefreshRecipientsPayload(LoggedPayload):
    pass
