"""Column types that mean the same on SQLite and PostgreSQL."""

from collections.abc import Callable
from datetime import UTC, datetime
from enum import Enum
from functools import lru_cache
from typing import Any

import orjson
import sqlalchemy as sa
from pydantic import TypeAdapter

from muster.model.content import Content, text_content
from muster.model.cursors import Cursor
from muster.store.sql.functions import ByteLength

Processor = Callable[[Any], Any]

# Ids sort in byte order, whatever the database's locale.
Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


class Converted(sa.TypeDecorator[Any]):
    """Text in the database, and something richer in Python. Null is None."""

    impl = sa.Text
    cache_ok = True

    def encoder(self) -> Processor:
        raise NotImplementedError

    def decoder(self) -> Processor:
        raise NotImplementedError

    def bind_processor(self, dialect: sa.Dialect) -> Processor:
        encode = self.encoder()
        return lambda value: None if value is None else encode(value)

    def result_processor(self, dialect: sa.Dialect, coltype: object) -> Processor:
        decode = self.decoder()
        return lambda value: None if value is None else decode(value)


class _UtcText(Converted):
    """SQLite has no time zones, so it gets UTC in a fixed width, which sorts by time."""

    cache_ok = True

    def encoder(self) -> Processor:
        return lambda instant: instant.astimezone(UTC).isoformat(timespec="microseconds")

    def decoder(self) -> Processor:
        return datetime.fromisoformat


Instant = sa.DateTime(timezone=True).with_variant(_UtcText(), "sqlite")


class Named(sa.TypeDecorator[Any]):
    """An enum, stored by name."""

    impl = sa.Text
    cache_ok = True

    def __init__(self, enum: type[Enum]) -> None:
        super().__init__()
        self.enum = enum

    def result_processor(self, dialect: sa.Dialect, coltype: object) -> Processor:
        members: dict[str | None, Enum | None] = {member.name: member for member in self.enum}
        return (members | {None: None}).__getitem__


class AsCursor(Converted):
    """A position in the change log."""

    cache_ok = True

    def encoder(self) -> Processor:
        return str

    def decoder(self) -> Processor:
        return Cursor.parse


class AsJson(Converted):
    """A value of the given Python type, stored as JSON text."""

    cache_ok = True

    def __init__(self, shape: Any, *, repeats: bool = False) -> None:
        """`repeats` is for small immutable values that many rows share: each is decoded once."""
        super().__init__()
        self.shape = shape
        self.repeats = repeats

    def encoder(self) -> Processor:
        return lambda value: orjson.dumps(value).decode()

    def decoder(self) -> Processor:
        return _decoder(self.shape, repeats=self.repeats)

    def result_processor(self, dialect: sa.Dialect, coltype: object) -> Processor:
        return self.decoder()


@lru_cache
def _decoder(shape: Any, *, repeats: bool) -> Processor:
    """The decoder takes null too, so that a cached value needs no wrapper in Python."""
    validate = TypeAdapter(shape).validator.validate_json

    def decode(text: str | None) -> Any:
        return None if text is None else validate(text)

    return lru_cache(maxsize=512)(decode) if repeats else decode


class AsContent(Converted):
    """Plain text in the database. Selecting it gives `=` and the text if that is short, and else its size."""

    cache_ok = True
    _SHORT_BYTES = sa.literal_column("2048", sa.Integer)

    def column_expression(self, column: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
        size, marked = ByteLength(column), sa.literal_column("'='", sa.Text) + whole(column)
        return sa.type_coerce(
            sa.case((size <= self._SHORT_BYTES, marked), else_=sa.cast(size, sa.Text)), self
        )

    def encoder(self) -> Processor:
        return lambda content: content.text

    def decoder(self) -> Processor:
        return lambda read: text_content(read[1:]) if read.startswith("=") else Content(int(read), None)


def whole(column: sa.ColumnElement[Any]) -> sa.ColumnElement[str]:
    """The text of an `AsContent` column, however long."""
    return sa.type_coerce(column, sa.Text)
