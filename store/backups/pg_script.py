"""Finds a deployment's rows in the SQL that pg_dump writes.

None of that SQL is run. So a dump restores into any schema, and nothing else that it holds is touched.
"""

import re
from collections import defaultdict
from collections.abc import AsyncIterator
from pathlib import Path

from muster.model.errors import SetupError
from muster.model.records import record
from muster.store.backups.revisions import not_a_backup, require_restorable
from muster.store.migrations.schemas import VERSION_TABLE

_NAME = r'"(?:[^"]|"")+"|[^\s".,()]+'
_COPY = re.compile(rf"COPY ({_NAME})\.({_NAME}) \((.*)\) FROM stdin;\n")
_ENCODING = re.compile(r"SET client_encoding = '(\w+)';\n")
_END_OF_ROWS = b"\\.\n"
_BEGUN, _COMPLETE = b"-- PostgreSQL database dump\n", b"-- PostgreSQL database dump complete\n"
_CHUNK_BYTES = 2**20


@record
class Rows:
    """One table's rows, in the text format of COPY."""

    script: Path
    start: int
    end: int
    columns: list[str]
    encoding: str

    async def chunks(self) -> AsyncIterator[bytes]:
        with self.script.open("rb") as file:
            file.seek(self.start)
            while chunk := file.read(min(_CHUNK_BYTES, self.end - file.tell())):
                yield chunk

    def first(self) -> str | None:
        with self.script.open("rb") as file:
            file.seek(self.start)
            return file.readline().decode(errors="replace").strip() if self.end > self.start else None


@record
class Dump:
    revision: str
    tables: dict[str, Rows]


def read(script: Path, backup: Path, schema: str) -> Dump:
    """`script` was made from `backup`. If it holds several deployments, the one in `schema` is taken."""
    found = {name: tables for name, tables in _schemas(script, backup).items() if VERSION_TABLE in tables}
    if not found:
        raise not_a_backup(backup, "it has none of Muster's tables, or has their rows as INSERTs")
    if len(found) > 1 and schema not in found:
        raise SetupError(
            f"{backup} has deployments in the schemas {', '.join(map(repr, found))}, and none in {schema!r}. "
            "Nothing was changed."
        )
    tables = found.get(schema) or next(iter(found.values()))
    return Dump(require_restorable(backup, tables[VERSION_TABLE].first(), set(tables)), tables)


def _schemas(script: Path, backup: Path) -> dict[str, dict[str, Rows]]:
    schemas: dict[str, dict[str, Rows]] = defaultdict(dict)
    encoding, begun, completed = "UTF8", 0, 0
    with script.open("rb") as file:
        for line in file:
            begun, completed = begun + (line == _BEGUN), completed + (line == _COMPLETE)
            text = line.decode(errors="replace")
            if setting := _ENCODING.fullmatch(text):
                encoding = setting[1]
            elif copy := _COPY.fullmatch(text):
                start = file.tell()
                end = start + sum(map(len, iter(lambda: next(file, _END_OF_ROWS), _END_OF_ROWS)))
                columns = [_unquoted(name) for name in re.findall(_NAME, copy[3])]
                schemas[_unquoted(copy[1])][_unquoted(copy[2])] = Rows(script, start, end, columns, encoding)
    if begun != 1:
        raise not_a_backup(backup, "it is not what pg_dump writes of one database")
    if not completed:
        raise not_a_backup(backup, "it is cut short")
    return schemas


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name
