"""SQL expressions that mean the same on both databases, and leave their planners no bad choice."""

from collections.abc import Iterable, Sequence
from operator import eq
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from muster.model.records import Name
from muster.store.tables.columns import AsJson


class _OneOf(FunctionElement[bool]):
    inherit_cache = True


@compiles(_OneOf, "postgresql")
def _one_of_array(element: _OneOf, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} = ANY({values})"


@compiles(_OneOf, "sqlite")
def _one_of_json(element: _OneOf, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} IN (SELECT value FROM json_each({values}))"  # noqa: S608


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
        f"(SELECT place FROM (SELECT ctid AS place, {names} FROM {columns[0].table.name}"  # noqa: S608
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
    place = _seek(columns, [*leading, "wanted"])
    # The list's length is hidden too, so that one plan is kept for all lengths.
    return f"ctid = ANY(ARRAY(SELECT {place} FROM unnest((SELECT {keys})) AS wanted))"  # noqa: S608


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


class _Place(FunctionElement[Any]):
    """The physical address of the innermost table's row."""

    inherit_cache = True


@compiles(_Place)
def _place(_element: _Place, compiler: SQLCompiler, **_options: Any) -> str:
    return "rowid" if compiler.dialect.name == "sqlite" else "ctid"


class _AtPlaces(FunctionElement[bool]):
    """Its arguments are a list of parents, and a subquery for the row ids of one parent's children."""

    inherit_cache = True


@compiles(_AtPlaces, "sqlite")
def _at_rowids(element: _AtPlaces, compiler: SQLCompiler, **options: Any) -> str:
    parents, places = (compiler.process(clause, **options) for clause in element.clauses)
    listed = f"(SELECT json_group_array(place) FROM {places})"  # noqa: S608
    return f"rowid IN (SELECT child.value FROM json_each({parents}) AS parent, json_each({listed}) AS child)"  # noqa: S608


@compiles(_AtPlaces, "postgresql")
def _at_ctids(element: _AtPlaces, compiler: SQLCompiler, **options: Any) -> str:
    parents, places = (compiler.process(clause, **options) for clause in element.clauses)
    return (
        f"ctid = ANY(ARRAY(SELECT place FROM unnest({parents}) AS parent (value), LATERAL {places} AS child))"  # noqa: S608
    )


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


def hidden(parameter: sa.BindParameter[Any]) -> sa.ColumnElement[Any]:
    """Hides a parameter's value from the planner, which then keeps one plan for all values."""
    return sa.select(parameter).scalar_subquery()


def _first_of_each(
    table: sa.Table,
    where: Sequence[sa.ColumnElement[bool]],
    order: Sequence[sa.ColumnElement[Any]],
    parents: sa.ColumnElement[Any],
    limit: sa.ColumnElement[Any],
) -> sa.ColumnElement[bool]:
    chosen = sa.select(_Place().label("place")).select_from(table).where(*where).order_by(*order)
    return _AtPlaces(parents, chosen.limit(limit).correlate(None).scalar_subquery())


class InByteOrder(FunctionElement[str]):
    """Text that sorts, and changes case, as it does on SQLite."""

    inherit_cache = True
    type = sa.Text()


@compiles(InByteOrder)
def _in_byte_order(element: InByteOrder, compiler: SQLCompiler, **options: Any) -> str:
    text = compiler.process(element.clauses, **options)
    return text if compiler.dialect.name == "sqlite" else f'{text} COLLATE "C"'


class OwnIndexOnly(FunctionElement[str]):
    """A text column, spelt so that only an index on this same expression can serve a condition on it.

    PostgreSQL without statistics may otherwise take any index that begins with the tenant, and read it all.
    """

    inherit_cache = True
    type = sa.Text()


@compiles(OwnIndexOnly)
def _own_index_only(element: OwnIndexOnly, compiler: SQLCompiler, **options: Any) -> str:
    column = compiler.process(element.clauses, **options)
    return column if compiler.dialect.name == "sqlite" else f"({column} || '')"


class AmongTies(FunctionElement[Any]):
    """`AmongTies(tied, then)` orders rows that are equal in `tied`, by an index on the two.

    SQLite sorts if it is given both, and PostgreSQL may if it is not.
    """

    inherit_cache = True


@compiles(AmongTies)
def _among_ties(element: AmongTies, compiler: SQLCompiler, **options: Any) -> str:
    tied, then = (compiler.process(clause, **options) for clause in element.clauses)
    return then if compiler.dialect.name == "sqlite" else f"{tied}, {then}"


class IndexOf(FunctionElement[int]):
    """`IndexOf(text, part)`: where `part` starts, or 0. Unlike LIKE, it has no wildcards or case rules."""

    inherit_cache = True
    type = sa.Integer()


@compiles(IndexOf)
def _index_of(element: IndexOf, compiler: SQLCompiler, **options: Any) -> str:
    function = "instr" if compiler.dialect.name == "sqlite" else "strpos"
    return f"{function}({compiler.process(element.clauses, **options)})"


class SpaceJoined(FunctionElement[str]):
    """An aggregate: all the texts, in no order, with spaces between. Null if there are none."""

    inherit_cache = True
    type = sa.Text()


@compiles(SpaceJoined)
def _space_joined(element: SpaceJoined, compiler: SQLCompiler, **options: Any) -> str:
    function = "group_concat" if compiler.dialect.name == "sqlite" else "string_agg"
    return f"{function}({compiler.process(element.clauses, **options)}, ' ')"
