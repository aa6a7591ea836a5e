"""SQL functions that mean the same on SQLite and PostgreSQL, though each writes them in its own way."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

_LOW_BITS = 32


class DialectFunction(FunctionElement[Any]):
    """An expression with a template for each database, which its arguments fill."""

    inherit_cache = True
    on_sqlite: str
    on_postgres: str


@compiles(DialectFunction)
def _fill_template(element: DialectFunction, compiler: SQLCompiler, **options: Any) -> str:
    template = element.on_sqlite if compiler.dialect.name == "sqlite" else element.on_postgres
    return template.format(*(compiler.process(clause, **options) for clause in element.clauses))


class ByteLength(DialectFunction):
    inherit_cache = True
    type = sa.Integer()
    on_sqlite = "length(CAST({0} AS BLOB))"
    on_postgres = "octet_length({0})"


class InByteOrder(DialectFunction):
    """Text that sorts, and changes case, as it does on SQLite."""

    inherit_cache = True
    type = sa.Text()
    on_sqlite = "{0}"
    on_postgres = '{0} COLLATE "C"'


class IndexOf(DialectFunction):
    """`IndexOf(text, part)`: where `part` starts, or 0. Unlike LIKE, it has no wildcards or case rules."""

    inherit_cache = True
    type = sa.Integer()
    on_sqlite = "instr({0}, {1})"
    on_postgres = "strpos({0}, {1})"


class SpaceJoined(DialectFunction):
    """An aggregate: all the texts, in no order, with spaces between. Null if there are none."""

    inherit_cache = True
    type = sa.Text()
    on_sqlite = "group_concat({0}, ' ')"
    on_postgres = "string_agg({0}, ' ')"


class JsonItems(DialectFunction):
    """The items of a JSON list, as a table with the column `value`."""

    inherit_cache = True
    on_sqlite = "json_each({0})"
    on_postgres = "json_array_elements(CAST({0} AS json))"


class JsonInteger(DialectFunction):
    """`JsonInteger(json, name)`: a member of the object that a text holds."""

    inherit_cache = True
    type = sa.BigInteger()
    on_sqlite = "json_extract({0}, '$.' || {1})"
    on_postgres = "CAST(CAST({0} AS json) ->> {1} AS bigint)"


class CapabilityRef(DialectFunction):
    """The `ref` of one of the `JsonItems` of a worker's capabilities. Sorts in byte order."""

    inherit_cache = True
    type = sa.Text()
    on_sqlite = "json_extract({0}, '$.ref')"
    on_postgres = "({0} ->> 'ref') COLLATE \"C\""


class LabelValue(DialectFunction):
    """`LabelValue(labels, key)`. Null where no label has the key."""

    inherit_cache = True
    type = sa.Text()
    on_sqlite = (
        "(SELECT json_extract(label.value, '$.value') FROM json_each({0}) AS label"
        " WHERE json_extract(label.value, '$.key') = {1})"
    )
    on_postgres = (
        "(SELECT label.value FROM json_to_recordset(CAST({0} AS json)) AS label (key text, value text)"
        ' WHERE label.key = {1} LIMIT 1) COLLATE "C"'
    )


class Microseconds(DialectFunction):
    """`Microseconds(start, end)`: the time between two instants, or 0 if the clock was put back meanwhile."""

    inherit_cache = True
    type = sa.BigInteger()
    # SQLite's own functions keep only milliseconds, so the fraction is read from the text.
    on_sqlite = (
        "max((strftime('%s', substr({1}, 1, 19)) - strftime('%s', substr({0}, 1, 19))) * 1000000"
        " + substr({1}, 21, 6) - substr({0}, 21, 6), 0)"
    )
    on_postgres = "greatest(CAST(date_part('epoch', {1} - {0}) * 1000000 AS bigint), 0)"


def sums_of_halves(amount: sa.ColumnElement[int]) -> list[sa.ColumnElement[int]]:
    """For `whole_sum`. One amount may take all 63 bits, and SQLite's sum of two would then overflow."""
    high = amount.op(">>")(sa.literal_column(str(_LOW_BITS)))
    low = amount.op("&")(sa.literal_column(str(2**_LOW_BITS - 1)))
    return [sa.cast(sa.func.sum(half), sa.BigInteger) for half in (high, low)]


def whole_sum(high: int, low: int) -> int:
    return (high << _LOW_BITS) + low
