"""Reads a range of one chosen index, whatever the planner's statistics say."""

from collections.abc import Sequence
from operator import eq, ge, gt, le, lt
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class _ByDialect(FunctionElement[Any]):
    """Its first argument on SQLite, and its second on PostgreSQL."""

    inherit_cache = True


@compiles(_ByDialect)
def _by_dialect(element: _ByDialect, compiler: SQLCompiler, **options: Any) -> str:
    on_sqlite, on_postgres = element.clauses
    return compiler.process(on_sqlite if compiler.dialect.name == "sqlite" else on_postgres, **options)


def index_range(
    index: Sequence[sa.ColumnElement[Any]],
    prefix: Sequence[object],
    limit: int | sa.ColumnElement[int],
    *,
    beyond: object = None,
    inclusive: bool = False,
    descending: bool = False,
    partial: sa.ColumnElement[bool] | None = None,
    also: Sequence[sa.ColumnElement[Any]] = (),
    at_most: sa.ColumnElement[int] | None = None,
) -> sa.Subquery:
    """The first `limit` entries of an index whose leading columns equal `prefix`, which starts with a tenant.

    `beyond` is a value of the next column, after which they start, or at which if `inclusive`. `partial` is a
    partial index's condition. `also` are further columns to select.

    Given equalities, PostgreSQL expects one row of a tenant that is new to it, and then any index that begins
    with the tenant looks as good as this one. So it is given only where the range starts, which makes this
    order the one cheap plan. It reads on past the range's end, up to `limit`. `at_most` cuts that short where
    an enclosing statement knows a bound on the range's size.
    """
    start = [
        value if isinstance(value, sa.ColumnElement | sa.ScalarSelect) else sa.literal(value, column.type)
        for column, value in zip(index, [*prefix] if beyond is None else [*prefix, beyond], strict=False)
    ]
    equal = start[: len(prefix)]
    strictly, loosely = (lt, le) if descending else (gt, ge)
    follows = loosely if inclusive or beyond is None else strictly
    in_range = [*map(eq, index, equal), *map(follows, index[len(prefix) :], start[len(prefix) :])]
    hidden_tenant = sa.select(start[0]).correlate_except(None).scalar_subquery()
    from_start = follows(sa.tuple_(*index[: len(start)]), sa.tuple_(hidden_tenant, *start[1:]))
    entries = (
        sa.select(*index, *also)
        .where(_ByDialect(sa.and_(*in_range), from_start), *([] if partial is None else [partial]))
        .order_by(*(column.desc() if descending else column for column in index))
        .limit(limit)
        .correlate_except(index[0].table)
        .subquery()
    )
    if at_most is not None:
        # SQLite cannot correlate a limit, and stops at the range's end anyway.
        cut = sa.select(entries).limit(_ByDialect(sa.literal_column("-1"), at_most))
        entries = cut.correlate_except(entries).subquery()
    return sa.select(entries).where(*map(eq, entries.c, equal)).correlate_except(entries).subquery()
