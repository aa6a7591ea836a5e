"""Lookups by key, by parent and by index range, written so that a planner can take only the right index."""

from collections.abc import Iterable, Sequence
from operator import eq, ge, gt, le, lt
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from muster.model.records import Name
from muster.store.sql.column_types import AsJson
from muster.store.sql.functions import DialectFunction


class _OneOf(DialectFunction):
    inherit_cache = True
    on_sqlite = "{0} IN (SELECT value FROM json_each({1}))"
    on_postgres = "{0} = ANY({1})"


_TextList = postgresql.ARRAY(sa.Text).with_variant(AsJson(list[str]), "sqlite")
_NumberList = postgresql.ARRAY(sa.BigInteger).with_variant(AsJson(list[int]), "sqlite")


def one_of(column: sa.ColumnElement[Any], parameter: str) -> sa.ColumnElement[bool]:
    """`IN` over a list parameter, as one prepared statement whatever the list's length."""
    type_ = _NumberList if isinstance(column.type, sa.Integer) else _TextList
    return _OneOf(column, sa.bindparam(parameter, type_=type_))


def named(column: sa.ColumnElement[str], members: Iterable[Name]) -> sa.ColumnElement[bool]:
    """Spelt out, not bound: a plan made for a common value must not be reused for a rare one."""
    names = [sa.literal_column(f"'{member.name}'", sa.Text) for member in sorted(set(members))]
    if not names:
        return sa.false()
    return column == names[0] if len(names) == 1 else column.in_(names)


def among(column: sa.ColumnElement[Any], values: Sequence[str]) -> sa.ColumnElement[bool]:
    """Like `one_of`, for a list that is at hand."""
    return _OneOf(column, sa.bindparam(None, list(values), type_=_TextList))


class _HasKey(FunctionElement[bool]):
    """Its arguments are the columns of a unique index, and then the value wanted of each."""

    inherit_cache = True


class _HasOneOfKeys(FunctionElement[bool]):
    """Like `_HasKey`, with a list for the last value."""

    inherit_cache = True


def _columns_and_values(element: FunctionElement[bool]) -> tuple[list[Any], list[Any]]:
    clauses = list(element.clauses)
    return clauses[: len(clauses) // 2], clauses[len(clauses) // 2 :]


@compiles(_HasKey, "sqlite")
def _has_key_plainly(element: _HasKey, compiler: SQLCompiler, **options: Any) -> str:
    return compiler.process(sa.and_(*map(eq, *_columns_and_values(element))), **options)


@compiles(_HasOneOfKeys, "sqlite")
def _has_one_of_keys_plainly(element: _HasOneOfKeys, compiler: SQLCompiler, **options: Any) -> str:
    (*columns, key), (*values, keys) = _columns_and_values(element)
    return compiler.process(sa.and_(*map(eq, columns, values), _OneOf(key, keys)), **options)


def _seek(columns: list[Any], values: list[str]) -> str:
    """SQL for the `ctid` of the row with a key, on PostgreSQL.

    Asked for `tenant = a AND id = b`, a planner that thinks the tenant small may take any index that begins
    with the tenant, and keep that plan as the tenant grows. Only the key's own index gives the first row in
    this order without sorting. The subquery hides the tenant from the statistics.
    """
    names, (tenant, *rest) = ", ".join(column.name for column in columns), values
    is_indexed = f"{columns[-1].name} IS NOT NULL AND " if columns[-1].nullable else ""
    return (
        f"(SELECT row_id FROM (SELECT ctid AS row_id, {names} FROM {columns[0].table.name}"  # noqa: S608
        f" WHERE {is_indexed}({names}) >= ((SELECT {tenant}), {', '.join(rest)}) ORDER BY {names} LIMIT 1)"
        f" AS nearest WHERE ({names}) = ({', '.join(values)}))"
    )


@compiles(_HasKey, "postgresql")
def _has_key_by_seeking(element: _HasKey, compiler: SQLCompiler, **options: Any) -> str:
    columns, values = _columns_and_values(element)
    return f"ctid = {_seek(columns, [compiler.process(value, **options) for value in values])}"


@compiles(_HasOneOfKeys, "postgresql")
def _has_one_of_keys_by_seeking(element: _HasOneOfKeys, compiler: SQLCompiler, **options: Any) -> str:
    columns, values = _columns_and_values(element)
    *leading, keys = (compiler.process(value, **options) for value in values)
    row_id = _seek(columns, [*leading, "wanted"])
    # The list's length is hidden too, so that one plan is kept for all lengths.
    return f"ctid = ANY(ARRAY(SELECT {row_id} FROM unnest((SELECT {keys})) AS wanted))"  # noqa: S608


def has_key(
    key: sa.Column[Any], tenant: sa.BindParameter[str], value: sa.ColumnElement[Any]
) -> sa.ColumnElement[bool]:
    """Reads one row, whatever the statistics. To update by it, hold the tenant's lock: rows move."""
    return _HasKey(key.table.c.tenant, key, tenant, value)


def has_one_of_keys(
    key: sa.Column[Any], tenant: sa.BindParameter[str], parameter: str, within: Sequence[sa.Column[Any]] = ()
) -> sa.ColumnElement[bool]:
    """Reads one row for each key of a list parameter, whatever the statistics.

    `within` are the columns between the tenant and `key` in a unique index. Each is a parameter, by its name.
    """
    values = [sa.bindparam(column.name, type_=sa.Text) for column in within]
    keys = sa.bindparam(parameter, type_=_TextList)
    return _HasOneOfKeys(key.table.c.tenant, *within, key, tenant, *values, keys)


def has_key_among(
    key: sa.Column[Any], tenant: sa.BindParameter[str], keys: sa.Select[Any]
) -> sa.ColumnElement[bool]:
    """Like `has_one_of_keys`, for the keys that a query gives, none of them null. Only for PostgreSQL."""
    return _HasOneOfKeys(
        key.table.c.tenant, key, tenant, sa.func.array(keys.correlate(None).scalar_subquery())
    )


class _AtKeys(_HasOneOfKeys):
    inherit_cache = True


@compiles(_AtKeys, "sqlite")
def _at_keys_by_rowid(element: _AtKeys, compiler: SQLCompiler, **options: Any) -> str:
    (_, key), values = _columns_and_values(element)
    tenant, keys = (compiler.process(value, **options) for value in values)
    return (
        f"rowid IN (SELECT found.rowid FROM json_each({keys}) AS wanted"  # noqa: S608
        f" CROSS JOIN {key.table.name} AS found"
        f" ON found.tenant = {tenant} AND found.{key.name} = wanted.value)"
    )


compiles(_AtKeys, "postgresql")(_has_one_of_keys_by_seeking)


def at_keys(
    key: sa.Column[Any], tenant: sa.BindParameter[str], keys: Sequence[str] | None = None
) -> sa.ColumnElement[bool]:
    """Like `has_one_of_keys`, but no order or grouping draws it to another index.

    Where the list is not at hand, it is the parameter `keys`.
    """
    if keys is None:
        return _AtKeys(key.table.c.tenant, key, tenant, sa.bindparam("keys", type_=_TextList))
    return _AtKeys(key.table.c.tenant, key, tenant, sa.bindparam(None, list(keys), type_=_TextList))


def unindexed(conditions: Sequence[sa.ColumnElement[bool]]) -> sa.ColumnElement[bool]:
    """Hides the conditions from the planner, so that it starts from the lookup by key beside them."""
    return sa.case((sa.and_(*conditions), sa.literal_column("1"))).is_not(None)


PARENT = sa.literal_column("parent.value", sa.Text)
"""Within `first_of_each`, the id of one parent."""
_PARENTS = sa.bindparam("parents", type_=_TextList)


class _RowId(DialectFunction):
    """The physical address of the innermost table's row."""

    inherit_cache = True
    on_sqlite = "rowid"
    on_postgres = "ctid"


class _AtRowIds(FunctionElement[bool]):
    """Its arguments are a list of parents, and a subquery for the row ids of one parent's children."""

    inherit_cache = True


@compiles(_AtRowIds, "sqlite")
def _at_rowids(element: _AtRowIds, compiler: SQLCompiler, **options: Any) -> str:
    parents, row_ids = (compiler.process(clause, **options) for clause in element.clauses)
    listed = f"(SELECT json_group_array(row_id) FROM {row_ids})"  # noqa: S608
    return f"rowid IN (SELECT child.value FROM json_each({parents}) AS parent, json_each({listed}) AS child)"  # noqa: S608


@compiles(_AtRowIds, "postgresql")
def _at_ctids(element: _AtRowIds, compiler: SQLCompiler, **options: Any) -> str:
    parents, row_ids = (compiler.process(clause, **options) for clause in element.clauses)
    children = f"unnest({parents}) AS parent (value), LATERAL {row_ids} AS child"
    return f"ctid = ANY(ARRAY(SELECT row_id FROM {children}))"  # noqa: S608


def first_of_each(
    table: sa.Table, where: Sequence[sa.ColumnElement[bool]], *order: sa.ColumnElement[Any]
) -> sa.ColumnElement[bool]:
    """The first `:limit` children of each of the `:parents`. `where` names the tenant and `PARENT`.

    This must be a statement's only condition. Given a join or another, a planner may start from the children.
    """
    return _first_of_each(table, where, order, _PARENTS, sa.bindparam("limit"))


def first_of_each_by_one_plan(
    table: sa.Table, where: Sequence[sa.ColumnElement[bool]], *order: sa.ColumnElement[Any]
) -> sa.ColumnElement[bool]:
    """Like `first_of_each`, which PostgreSQL plans for each use. Here it keeps the plan as the table grows.

    So only one index may suit `where`, whose parameters must be `hidden`.
    """
    limit = sa.bindparam("limit", type_=sa.Integer)
    return _first_of_each(table, where, order, hidden(_PARENTS), hidden(limit))


def all_of_each(table: sa.Table, *where: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    """Like `first_of_each`, for all the children."""
    # A limit keeps the planner from turning the lookups into a join.
    return _first_of_each(table, where, (), hidden(_PARENTS), sa.literal_column(str(2**62)))


def hidden(value: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    """Hides a value from the planner, which then keeps one plan for all values."""
    return sa.select(value).scalar_subquery()


def hidden_count(count: int) -> sa.ColumnElement[int]:
    """For LIMIT or OFFSET. PostgreSQL sorts all the rows if it expects fewer than a count that it sees."""
    return hidden(sa.literal_column(str(count), sa.Integer))


def _first_of_each(
    table: sa.Table,
    where: Sequence[sa.ColumnElement[bool]],
    order: Sequence[sa.ColumnElement[Any]],
    parents: sa.ColumnElement[Any],
    limit: sa.ColumnElement[Any],
) -> sa.ColumnElement[bool]:
    chosen = sa.select(_RowId().label("row_id")).select_from(table).where(*where).order_by(*order)
    return _AtRowIds(parents, chosen.limit(limit).correlate(None).scalar_subquery())


class OwnIndexOnly(DialectFunction):
    """A text column, spelt so that only an index on this same expression can serve a condition on it.

    PostgreSQL without statistics may otherwise take any index that begins with the tenant, and read it all.
    """

    inherit_cache = True
    type = sa.Text()
    on_sqlite = "{0}"
    on_postgres = "({0} || '')"


class AmongTies(DialectFunction):
    """`AmongTies(tied, then)` orders rows that are equal in `tied`, by an index on the two.

    SQLite sorts if it is given both, and PostgreSQL may if it is not.
    """

    inherit_cache = True
    on_sqlite = "{1}"
    on_postgres = "{0}, {1}"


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


class OptimisationFence(DialectFunction):
    """A LIMIT that lets every row through. The subquery's columns are computed once, and its order kept."""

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
