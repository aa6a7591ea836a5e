"""The definition catalogue and the built-in recipient directory."""

from operator import attrgetter

import sqlalchemy as sa

from muster.model.ids import index_key
from muster.model.subjects import Definition, Recipient
from muster.store import tables
from muster.store.reader import Reader, Records
from muster.store.sql.column_types import whole
from muster.store.sql.lookups import one_of

DEFINITIONS = Records(tables.definitions, Definition, derived={"version_key": attrgetter("version_key")})
RECIPIENTS = Records(tables.recipients, Recipient)

_VERSIONS = DEFINITIONS.select.where(DEFINITIONS.c.definition_id == sa.bindparam("definition_id"))
_IN_ORDER = _VERSIONS.order_by(DEFINITIONS.c.published_at, DEFINITIONS.c.version)
_VERSION = _VERSIONS.where(DEFINITIONS.c.version_key == sa.bindparam("key"))
_COUNT = _VERSIONS.with_only_columns(sa.func.count())
_TEXTS = _VERSIONS.with_only_columns(DEFINITIONS.c.version, whole(DEFINITIONS.c.content)).where(
    one_of(DEFINITIONS.c.version_key, "keys")
)


async def count_versions(reader: Reader, definition_id: str) -> int:
    count: int = await reader.scalar(_COUNT, definition_id=definition_id)
    return count


async def definition_texts(reader: Reader, versions: list[str], definition_id: str) -> dict[str, str]:
    rows = await reader.rows(_TEXTS, definition_id=definition_id, keys=list(map(index_key, versions)))
    return {row[0]: row[1] for row in rows}


async def definition_versions(reader: Reader, definition_id: str) -> list[Definition]:
    return await reader.find(DEFINITIONS, _IN_ORDER, definition_id=definition_id)


async def definition(reader: Reader, definition_id: str, version: str) -> Definition | None:
    return await reader.first(DEFINITIONS, _VERSION, definition_id=definition_id, key=index_key(version))
