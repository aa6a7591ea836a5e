"""A caller's text or JSON that may be long: a body, a result, an update or a definition."""

import orjson

from muster.model.records import record


@record
class Content:
    """Encoded text. A record is read without its long text, which only a field that shows it fetches."""

    size: int
    """In bytes."""
    text: str | None
    """None where it was left out."""


def text_content(text: str) -> Content:
    return Content(len(text.encode()), text)


def json_content(value: object) -> Content | None:
    return None if value is None else text_content(orjson.dumps(value).decode())
