"""SQLAlchemy compiles each shape of statement once, into SQL that a driver runs.

Running it through an engine instead would cost several times what the driver does.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

import sqlalchemy as sa
from sqlalchemy.sql.cache_key import CacheKey
from sqlalchemy.sql.compiler import SQLCompiler

from muster.model.records import generated

Row = Sequence[Any]
Parameters = Mapping[str, object]
AnyStatement = sa.SelectBase | sa.UpdateBase | sa.TextClause
Use = tuple[AnyStatement, Parameters]

SHAPES_KEPT = 500


class Shape:
    """The compiled SQL and converters that are shared by statements that differ only in their values."""

    def __init__(
        self, statement: AnyStatement, dialect: sa.Dialect, key: CacheKey | None, columns: Sequence[str]
    ) -> None:
        compiled = statement.compile(dialect=dialect, cache_key=key, column_keys=list(columns))
        assert isinstance(compiled, SQLCompiler)
        if compiled.post_compile_params:
            raise TypeError("A list must be one parameter. Use `one_of`, `among` or `named`, and not `in_`.")
        self._compiled = compiled
        self.sql = compiled.string
        self._names = compiled.positiontup or []
        self.arity = len(self._names)
        bound = (compiled.binds[name].type.dialect_impl(dialect) for name in self._names)
        self._encoders = _numbered(type_.bind_processor(dialect) for type_ in bound)
        selected = statement.selected_columns if isinstance(statement, sa.SelectBase) else ()
        types = (column.type.dialect_impl(dialect) for column in selected)
        self._decode = _decoder([type_.result_processor(dialect, None) for type_ in types])

    def constants(self, key: CacheKey | None) -> Parameters:
        """The values that are written into the statement with this key."""
        written = key.bindparams if key else None
        values = self._compiled.construct_params(None, written, escape_names=False, _check=False)
        return {name: value for name, value in values.items() if not self._compiled.binds[name].required}

    def arguments(self, values: Parameters) -> list[object]:
        arguments = list(map(values.__getitem__, self._names))
        for place, encode in self._encoders:
            arguments[place] = encode(arguments[place])
        return arguments

    def decode(self, rows: Sequence[Row]) -> Sequence[Row]:
        return self._decode(rows)


def _decoder(processors: Sequence[Callable[[Any], Any] | None]) -> Callable[[Sequence[Row]], Sequence[Row]]:
    """Generated, so that a null and a column with no processor cost no call."""
    if not any(processors):
        return lambda rows: rows
    numbers = range(len(processors))
    values = (f"None if v{n} is None else decode{n}(v{n})" if processors[n] else f"v{n}" for n in numbers)
    source = f"""
def make({", ".join(f"decode{n}" for n in numbers)}):
    return lambda rows: [({", ".join(values)},) for [{", ".join(f"v{n}" for n in numbers)}] in rows]
"""
    return generated(source, "make")(*processors)  # type: ignore[no-any-return]


def _numbered(processors: Iterable[Callable[[Any], Any] | None]) -> list[tuple[int, Callable[[Any], Any]]]:
    return [(place, processor) for place, processor in enumerate(processors) if processor]


class _Cached(NamedTuple):
    columns: Sequence[str]
    shape: ref[Shape]
    """Weak, since a shape refers to its statement, which would then never be collected."""
    constants: Parameters


class Renderer:
    """Turns statements into the SQL and arguments of one dialect, and caches their shapes."""

    def __init__(self, dialect: sa.Dialect) -> None:
        self.dialect = dialect
        self._shapes: OrderedDict[object, Shape] = OrderedDict()
        # Finding a shape takes a walk through the statement, and most statements are constants.
        self._by_statement: WeakKeyDictionary[AnyStatement, _Cached] = WeakKeyDictionary()

    def render(self, statement: AnyStatement, uses: Sequence[Parameters]) -> tuple[Shape, list[list[object]]]:
        """Gives the arguments of each use. An insert or update sets the columns that the first use names."""
        columns = tuple(uses[0]) if statement.is_dml else ()
        known = self._by_statement.get(statement)
        if known and known.columns == columns and (shape := known.shape()):
            constants = known.constants
        else:
            shape, constants = self._find_shape(statement, columns)
            self._by_statement[statement] = _Cached(columns, ref(shape), constants)
        return shape, [shape.arguments({**constants, **use} if constants else use) for use in uses]

    def _find_shape(self, statement: AnyStatement, columns: Sequence[str]) -> tuple[Shape, Parameters]:
        key = statement._generate_cache_key()
        if key is None:  # SQLAlchemy cannot tell its shape, as with a VALUES list.
            alone = Shape(statement, self.dialect, None, columns)
            return alone, alone.constants(None)
        name = (key.key, columns)
        shape = self._shapes.pop(name, None) or Shape(statement, self.dialect, key, columns)
        self._shapes[name] = shape
        while len(self._shapes) > SHAPES_KEPT:
            self._shapes.popitem(last=False)
        return shape, shape.constants(key)
