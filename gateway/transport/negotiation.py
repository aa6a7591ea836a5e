"""Chooses the form of an answer from the `Accept` header."""

from enum import Enum
from functools import lru_cache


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


@lru_cache(maxsize=128)
def acceptable(accept: bytes) -> tuple[Media, ...]:
    """What the client takes, best first: by quality, and then in its own order."""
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
