"""A webhook, which is a stored subscription whose batches are posted, and the rules for changing one."""

import base64
import secrets
from dataclasses import field
from datetime import datetime, timedelta

import orjson

from muster.model.callers import Caller, Scope
from muster.model.cursors import Cursor
from muster.model.errors import ErrorCode, invalid, refusal
from muster.model.ids import new_id
from muster.model.limits import Limits
from muster.model.records import ABSENT, Absent, given, record, replace

SECRET_OVERLAP = timedelta(days=1)
MOST_SECRETS = 10
_FIRST_RETRY_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 300


@record
class Stream:
    """The subscription that a webhook stands for."""

    document: str
    variables: str = "{}"
    """As JSON."""


@record
class Secret:
    value: str = field(repr=False)
    signs_until: datetime | None = None
    """Set once a newer secret has replaced it."""


@record
class Webhook:
    id: str
    """Its name."""
    owner: str
    token_id: str | None
    """The token with which its owner last put it. None for a JWT."""
    scopes: tuple[Scope, ...]
    revision: str
    """New at each put, so that a batch prepared for the earlier settings is not stored."""
    url: str = field(repr=False)
    stream: Stream
    secrets: tuple[Secret, ...]
    """Newest first."""
    cursor: Cursor
    """Every matching change up to here has been delivered."""
    paused: bool = False
    needs_attention: bool = True
    """Whether the leader has yet to hear of a put, or of its token's revocation."""
    failing_since: datetime | None = None
    last_error: str | None = None
    # The pending batch holds the changes after `cursor`. It is stored before its first try.
    batch_id: str | None = None
    batch_until: Cursor | None = None
    batch_stream: Stream | None = None
    """Set where `stream` has changed since, as every try must carry the same changes."""

    @property
    def name(self) -> str:
        return self.id

    @property
    def document(self) -> str:
        return self.stream.document

    @property
    def variables(self) -> object:
        return orjson.loads(self.stream.variables)

    @property
    def delivery_state(self) -> tuple[object, ...]:
        """Differs after any put, and whenever delivery moves on."""
        return self.revision, self.cursor, self.batch_id

    def caller(self, tenant: str) -> Caller:
        return Caller(tenant, self.owner, self.scopes, token_id=self.token_id)

    def secrets_at(self, now: datetime) -> tuple[Secret, ...]:
        return tuple(each for each in self.secrets if each.signs_until is None or now < each.signs_until)

    def moved_to(self, cursor: Cursor) -> "Webhook":
        """The webhook at `cursor`, with no batch pending."""
        return replace(self, cursor=cursor, batch_id=None, batch_until=None, batch_stream=None)

    def mended(self) -> "Webhook":
        return replace(self, failing_since=None, last_error=None)

    def failed(self, reason: str, now: datetime) -> "Webhook":
        return replace(self, failing_since=self.failing_since or now, last_error=reason)

    def stopped(self, reason: str, now: datetime) -> "Webhook":
        return replace(self.failed(reason, now), paused=True)


@record
class PutWebhook:
    name: str
    url: str | Absent = field(default=ABSENT, repr=False)
    document: str | Absent = ABSENT
    variables: object = ABSENT
    paused: bool | Absent = ABSENT
    after: Cursor | None = None
    rotate_secret: bool = False

    def check(self, limits: Limits) -> None:
        limits.check_id("name", self.name)
        limits.check_text("url", given(self.url, None))
        limits.check_content("document", given(self.document, ""))
        if self.variables is not ABSENT:
            if not isinstance(self.variables, dict):
                raise invalid("variables", "must be a JSON object")
            limits.check_json("variables", self.variables)

    @property
    def only_pauses(self) -> bool:
        return self == PutWebhook(self.name, paused=True)

    def stream_over(self, stored: Webhook | None, limits: Limits) -> Stream:
        """The subscription that the webhook has after this put."""
        if stored is None and self.document is ABSENT:
            raise invalid("document", "is needed, since no webhook has this name yet")
        old = stored.stream if stored else Stream("")
        variables = old.variables
        if self.variables is not ABSENT:
            variables = orjson.dumps(self.variables, option=orjson.OPT_SORT_KEYS).decode()
        stream = Stream(given(self.document, old.document), variables)
        if stream != old and len((stream.document + stream.variables).encode()) > limits.webhook_bytes:
            raise limits.exceeded("webhook_bytes", "The size of `document` and `variables`")
        return stream

    def created(self, caller: Caller, stream: Stream, head: Cursor) -> Webhook:
        if self.url is ABSENT:
            raise invalid("url", "is needed, since no webhook has this name yet")
        return Webhook(
            self.name,
            caller.principal,
            caller.token_id,
            caller.scopes,
            new_revision(),
            self.url,
            stream,
            (_new_secret(),),
            self.after or head,
            given(self.paused, False),
        )

    def applied_to(self, stored: Webhook, stream: Stream, now: datetime) -> Webhook:
        """A pending batch stays as it is, unless `after` gives it up."""
        webhook = replace(
            stored, url=given(self.url, stored.url), stream=stream, paused=given(self.paused, stored.paused)
        )
        if stored.batch_id and stream != stored.stream:
            webhook = replace(webhook, batch_stream=stored.batch_stream or stored.stream)
        if self.after:
            webhook = webhook.moved_to(self.after)
        if self.paused is True:  # Whoever pauses a failing webhook knows of it, and needs no more alerts.
            webhook = replace(webhook, failing_since=None)
        elif webhook != stored and not webhook.paused:
            webhook = webhook.mended()
        return replace(webhook, secrets=_rotated(stored, now)) if self.rotate_secret else webhook


def new_revision() -> str:
    return new_id("")


def retry_seconds(failures: int, chance: float) -> float:
    """The wait after so many failures in a row. `chance`, from 0 to 1, is its jitter."""
    longest = min(_FIRST_RETRY_SECONDS * 2.0 ** min(failures - 1, 20), _LONGEST_RETRY_SECONDS)
    return longest * (1 + chance) / 2


def _new_secret() -> Secret:
    return Secret("whsec_" + base64.b64encode(secrets.token_bytes(32)).decode())


def _rotated(webhook: Webhook, now: datetime) -> tuple[Secret, ...]:
    """Each old secret signs for a full day, so a repeated rotation does not drop the one that is in use."""
    newest, *older = webhook.secrets_at(now)
    if len(older) + 1 >= MOST_SECRETS:
        message = f"A webhook signs with at most {MOST_SECRETS} secrets, and each old one signs for a day."
        raise refusal(ErrorCode.LIMIT_EXCEEDED, message)
    return _new_secret(), replace(newest, signs_until=now + SECRET_OVERLAP), *older
