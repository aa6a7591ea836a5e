"""Webhooks, and what callers send about them."""

from datetime import datetime

import strawberry

from muster.model import webhooks as model
from muster.model.cursors import Cursor
from muster.model.records import ABSENT
from muster.schema.declarations import about, defaulting, not_null, shows
from muster.schema.payloads import Payload, outcome
from muster.schema.scalars import JSON


@shows(
    model.Webhook,
    "A stored subscription. Each batch that is not empty is signed and posted, in order. A body is the "
    "JSON that a socket would get. It has up to 100 changes and 64 KiB at its first try, unless one "
    "change is larger. Every try has the same changes, but what they link to is read afresh. A try "
    "fails on any status but 2xx, a redirect included, or with no answer in 15 seconds. Any put ends "
    "the wait for the next try. A slow receiver delays no other.",
)
class Webhook:
    id: strawberry.ID = about("Its name. `node` does not find it.")
    name: str = about("Unique within the tenant.")
    owner: str = about(
        "The principal that made it. It reads with the rights of the token that last put it. A token that "
        "only expires, or a JWT, leaves it running. MODERATE may only see, pause or delete another's."
    )
    url: str = about(
        "Where its batches are posted, through the gateway's proxy and trusted CAs. A user and password in "
        "it are sent as basic authentication."
    )
    document: str = about("The subscription.")
    variables: JSON = about("Those of `document`.")
    paused: bool = about("Whether its changes wait. It pauses by itself where `lastError` says so.")
    cursor: Cursor = about("Every matching change up to here has been delivered.")
    failing_since: datetime | None = about(
        "When it began to fail, or paused by itself. Null while it works, and once a caller pauses it."
    )
    last_error: str | None = about("Why its last try failed, or it paused by itself. Null while it works.")


@strawberry.input(description="A webhook to make or change. A field that is left out keeps its value.")
class PutWebhookInput:
    name: str = about("Unique within the tenant.")
    url: strawberry.Maybe[str | None] = about(
        "Its host must be in the gateway's `webhooks.allowed_hosts`. A new webhook needs it."
    )
    document: strawberry.Maybe[str | None] = about(
        "A subscription to any stream but `live`. A new webhook needs it. A pending batch keeps the old one."
    )
    variables: strawberry.Maybe[JSON | None] = about("An object that replaces them all. Null: none.")
    paused: strawberry.Maybe[bool | None] = about("At first, or if null, false. A pause loses no change.")
    after: Cursor | None = about(
        "Goes on from this cursor, under new ids, and gives up a pending batch. At first, the log's head."
    )
    rotate_secret: bool = defaulting(False, "Makes a new secret. The old one signs too, for a day.")

    def to_model(self) -> model.PutWebhook:
        variables = self.variables
        return model.PutWebhook(
            self.name,
            not_null("url", self.url.value) if self.url else ABSENT,
            not_null("document", self.document.value) if self.document else ABSENT,
            ({} if variables.value is None else variables.value) if variables else ABSENT,
            bool(self.paused.value) if self.paused else ABSENT,
            self.after,
            self.rotate_secret,
        )


@strawberry.type(description="The result of a write to a webhook.")
class WebhookPayload(Payload):
    webhook: model.Webhook | None = outcome(
        Webhook | None, "The webhook after the write, or as it was when it was deleted."
    )
    secret: str | None = outcome(
        str | None, "What verifies its deliveries. Only the call that makes or rotates it shows it."
    )
