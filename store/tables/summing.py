"""SQL for totals that are exact on both databases, and the join that feeds them."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from muster.store.tables.columns import Id

_LOW_BITS = 32


class _Spelt(FunctionElement[Any]):
    """An expression with a template for each database, which its arguments fill."""

    inherit_cache = True
    on_sqlite: str
    on_postgres: str


@compiles(_Spelt)
def _spelt(element: _Spelt, compiler: SQLCompiler, **options: Any) -> str:
    template = element.on_sqlite if compiler.dialect.name == "sqlite" else element.on_postgres
    return template.format(*(compiler.process(clause, **options) for clause in element.clauses))


class IntegerIn(_Spelt):
    """`IntegerIn(json, name)`: a member of the object that a text holds."""

    inherit_cache = True
    type = sa.BigInteger()
    on_sqlite = "json_extract({0}, '$.' || {1})"
    on_postgres = "CAST(CAST({0} AS json) ->> {1} AS bigint)"


class LabelValue(_Spelt):
    """`LabelValue(labels, key)`. Null where no label has the key."""

    inherit_cache = True
    type = Id
    on_sqlite = (
        "(SELECT json_extract(label.value, '$.value') FROM json_each({0}) AS label"
        " WHERE json_extract(label.value, '$.key') = {1})"
    )
    on_postgres = (
        "(SELECT label.value FROM json_to_recordset(CAST({0} AS json)) AS label (key text, value text)"
        ' WHERE label.key = {1} LIMIT 1) COLLATE "C"'
    )


class Microseconds(_Spelt):
    """`Microseconds(start, end)`, of two instants. It is 0 if a clock was put back between them."""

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


class Computed(_Spelt):
    """A LIMIT that lets every row through. It has a subquery's columns computed once, and its order kept."""

    inherit_cache = True
    type = sa.BigInteger()
    on_sqlite = "-1"
    on_postgres = "(SELECT CAST(NULL AS bigint))"


class JoinById(sa.Join):
    """An outer join that looks up one row of `table` for each row before it, whatever the statistics."""

    inherit_cache = True

    def __init__(
        self, left: sa.FromClause, table: sa.Table, tenant: sa.ColumnElement[str], id: sa.ColumnElement[str]
    ) -> None:
        super().__init__(left, table, sa.and_(table.c.tenant == tenant, table.c.id == id), isouter=True)


@compiles(JoinById, "postgresql")
def _join_by_seeking(join: JoinById, compiler: SQLCompiler, **options: Any) -> str:
    """Seeks as `has_key` does. Given a plain join, PostgreSQL may hash all of the tenant's rows."""
    assert isinstance(join.right, sa.Table)
    assert isinstance(join.onclause, sa.BooleanClauseList)
    left, name = compiler.process(join.left, **options), join.right.name
    tenant, id = (compiler.process(equality.right) for equality in join.onclause.clauses)
    return (
        f"{left} LEFT JOIN LATERAL (SELECT * FROM {name} WHERE (tenant, id) >= ((SELECT {tenant}), {id})"  # noqa: S608
        f" ORDER BY tenant, id LIMIT 1) AS {name} ON {compiler.process(join.onclause)}"
    )
