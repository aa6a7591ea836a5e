"""Chooses the format of an answer from the `Accept` header."""

from enum import Enum
from functools import lru_cache

from muster.model.records import record

Headers = tuple[tuple[bytes, bytes], ...]


class Media(Enum):
    JSON = b"application/json; charset=utf-8"
    GRAPHQL = b"application/graphql-response+json; charset=utf-8"
    EVENTS = b"text/event-stream; charset=utf-8"


_BY_RANGE = {
    "application/json": Media.JSON,
    "application/*": Media.JSON,
    "*/*": Media.JSON,
    "application/graphql-response+json": Media.GRAPHQL,
    "text/event-stream": Media.EVENTS,
}


@record
class ResponseFormat:
    """`media` and `headers` are for an answer that is not an event stream."""

    is_acceptable: bool
    as_events: bool
    media: Media
    headers: Headers


def _headers_for(media: Media) -> Headers:
    return (b"content-type", media.value), (b"cache-control", b"no-store")


JSON_HEADERS = _headers_for(Media.JSON)


@lru_cache(maxsize=128)
def negotiate(accept: bytes) -> ResponseFormat:
    accepted = _acceptable(accept)
    media = next((each for each in accepted if each is not Media.EVENTS), Media.JSON)
    return ResponseFormat(bool(accepted), accepted[:1] == (Media.EVENTS,), media, _headers_for(media))


def _acceptable(accept: bytes) -> tuple[Media, ...]:
    """The media that the client accepts, best first: by quality, and then in its own order."""
    ranked = []
    for entry in (accept.decode("latin-1").lower().replace(" ", "") or "*/*").split(","):
        media_range, *parameters = entry.split(";")
        if media_range in _BY_RANGE and (quality := _quality(parameters)) > 0:
            ranked.append((quality, _BY_RANGE[media_range]))
    return tuple(media for _, media in sorted(ranked, key=lambda pair: -pair[0]))


def _quality(parameters: list[str]) -> float:
    try:
        return next((float(each[2:]) for each in parameters if each.startswith("q=")), 1)
    except ValueError:
        return 0
