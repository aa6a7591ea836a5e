"""The bounds on what a caller may send, and the checks of input against them."""

import math
import re
from collections.abc import Collection

import orjson
from pydantic import Field, PositiveInt

from muster.model.errors import ErrorCode, Refusal, invalid, refusal
from muster.model.sections import Section

# PostgreSQL cannot hold NUL, and UTF-8 cannot hold half of a surrogate pair.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
# A value is later wrapped in an answer, and JSON libraries stop at about 250 levels.
_JSON_DEPTH = 100


class Limits(Section):
    request_bytes: PositiveInt = 1024 * 1024
    header_bytes: PositiveInt = 128 * 1024
    """It also bounds a query sent by GET. A WebSocket's upgrade is held to 128 headers of 8 KiB too."""
    transfer_ms: PositiveInt = 30_000
    """Exceeding it closes the connection."""
    depth: int = Field(15, ge=1, le=100)
    objects: PositiveInt = 50_000
    """Estimated before the operation runs. A batch's payloads count as its `inputs` or `count`."""
    fields: PositiveInt = 2_000
    tokens: PositiveInt = 100_000
    """Comments count. A variable's values count at each use, and a `JSON` value counts as one."""
    scans: PositiveInt = 100
    """The scans are `workerStats`, `totalCount`, `definitions`, and any field with a `filter`."""
    answer_bytes: PositiveInt = 64 * 1024 * 1024
    """Counted as it is built. A field or object adds a few dozen bytes to its JSON, and an error 4 KiB."""
    page_size: PositiveInt = 500
    """It applies even where `first` is the field's default."""
    operations_per_socket: PositiveInt = 100
    sockets: PositiveInt = 20_000
    """A stream or waiting call counts once more for each 16 KiB of its variables."""
    subscriptions: PositiveInt = 30_000
    idle_connections: PositiveInt = 10_000
    """WebSockets count until they show a token. So does each 16 KiB of requests that are not yet run."""
    requests_per_second: PositiveInt = 10_000
    # Ids and labels are indexed, and a PostgreSQL index entry holds about 2,700 bytes: see `index_key`.
    id_length: int = Field(256, ge=32, le=256)
    text_length: PositiveInt = 1_024
    capabilities: PositiveInt = 256
    capability_bytes: PositiveInt = 32 * 1024
    labels: PositiveInt = 64
    label_bytes: int = Field(512, ge=1, le=512)
    body_bytes: PositiveInt = 256 * 1024
    definition_versions: PositiveInt = 10_000
    bulk_size: PositiveInt = 1_000
    delegation_page_size: PositiveInt = 100
    delegation_depth: int = Field(8, ge=0, le=64)
    """Also the default `maxDepth`. A child beyond its grant is `PERMISSION_DENIED`."""
    delegation_life_ms: int = Field(24 * 60 * 60 * 1000, ge=1, le=10**12)
    live_children: PositiveInt = 10_000
    messages: PositiveInt = 1_000
    queued_messages: PositiveInt = 64
    steps: PositiveInt = 50_000
    step_bytes: PositiveInt = 32 * 1024 * 1024
    tools: PositiveInt = 256
    queued_tasks: PositiveInt = 1_000_000
    task_queues: PositiveInt = 10_000
    """A requeue or an escalation is never refused."""
    throttles: PositiveInt = 1_000
    task_attempts: PositiveInt = 1_000
    schedules: PositiveInt = 100_000
    webhooks: PositiveInt = 500
    webhook_bytes: PositiveInt = 32 * 1024
    usage_rows: PositiveInt = 10_000
    selector_bytes: PositiveInt = 32 * 1024
    tenant_tokens: PositiveInt = 10_000
    worker_tokens: PositiveInt = 100
    task_tokens: PositiveInt = 1_000
    task_token_requests_per_second: PositiveInt = 100
    task_token_streams: PositiveInt = 200
    pool_queue: PositiveInt = 1_000
    """Over all gateways."""
    pending_bytes: PositiveInt = 256 * 1024 * 1024
    """A request counts as at least its size plus 4 KiB, and not at all while it waits."""
    document_bytes: PositiveInt = 128 * 1024 * 1024
    """A document counts as its text, plus 400 bytes a token."""
    write_queue: PositiveInt = 10_000

    def describe(self, limit: str, what: str) -> str:
        return f"{what} passes the limit of {getattr(self, limit):,} (limits.{limit})."

    def exceeded(self, limit: str, what: str) -> Refusal:
        return refusal(ErrorCode.LIMIT_EXCEEDED, self.describe(limit, what))

    def check_id(self, field: str, value: str | None) -> None:
        if value is None:
            return
        if not value:
            raise invalid(field, "must not be empty")
        if len(value) > self.id_length:
            raise self.exceeded("id_length", f"The length of `{field}`")
        _check_storable(field, value)

    def check_ids(self, field: str, values: Collection[str] | None) -> None:
        if values:
            self.check_count("bulk_size", field, len(values))
            for value in values:
                self.check_id(field, value)

    def check_text(self, field: str, value: str | None) -> None:
        if value is None:
            return
        if len(value) > self.text_length:
            raise self.exceeded("text_length", f"The length of `{field}`")
        _check_storable(field, value)

    def check_content(self, field: str, value: str) -> None:
        _check_storable(field, value)
        if len(value.encode()) > self.body_bytes:
            raise self.exceeded("body_bytes", f"The size of `{field}`")

    def check_json(self, field: str, value: object) -> None:
        _check_json_value(field, value, _JSON_DEPTH)
        if len(orjson.dumps(value)) > self.body_bytes:
            raise self.exceeded("body_bytes", f"The size of `{field}`")

    def check_count(self, limit: str, field: str, count: int) -> None:
        if count > getattr(self, limit):
            raise self.exceeded(limit, f"The number of `{field}`")

    def check_first(self, first: int, limit: str = "page_size") -> None:
        check_at_least("first", first, 1)
        if first > getattr(self, limit):
            raise self.exceeded(limit, "`first`")


def check_at_least(field: str, value: int | None, least: int) -> None:
    if value is not None and value < least:
        raise invalid(field, f"must be at least {least}")


def fits_64_bits(number: int) -> bool:
    """Signed or unsigned."""
    return -(2**63) <= number < 2**64


def is_storable(text: str) -> bool:
    return _UNSTORABLE.search(text) is None


def storable(text: str) -> str:
    """Replaces the characters that cannot be stored, in text such as a driver's error."""
    return _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def _check_storable(field: str, value: str) -> None:
    if not is_storable(value):
        raise invalid(field, "must not contain NUL or an unpaired surrogate")


def _check_json_value(field: str, value: object, levels_left: int) -> None:
    match value:
        case dict() | list():
            if not levels_left:
                raise invalid(field, f"must not nest deeper than {_JSON_DEPTH} levels")
            for member in [*value, *value.values()] if isinstance(value, dict) else value:
                _check_json_value(field, member, levels_left - 1)
        case str():
            _check_storable(field, value)
        case int() if fits_64_bits(value):
            pass
        case float() if math.isfinite(value):
            pass
        case _ if value is not None:
            raise invalid(field, "holds a value that JSON cannot, such as a number beyond 64 bits")
