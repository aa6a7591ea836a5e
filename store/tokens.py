"""Muster's own tokens."""

import sqlalchemy as sa

from muster.model.callers import Token
from muster.store import tables
from muster.store.columns import one_of
from muster.store.reader import Reader, Records

TOKENS = Records(tables.tokens, Token)

_BY_DIGESTS = TOKENS.select_everywhere.where(one_of(TOKENS.c.digest, "digests"))


async def by_digests(reader: Reader, digests: list[str]) -> dict[str, Token]:
    return {token.digest: token for token in await reader.find(TOKENS, _BY_DIGESTS, digests=digests)}


async def everywhere(reader: Reader) -> list[Token]:
    return await reader.find(TOKENS, TOKENS.select_everywhere.order_by(TOKENS.c.tenant, TOKENS.c.id))


async def any_issued(reader: Reader) -> bool:
    return bool(await reader.rows(sa.select(TOKENS.c.id).limit(1)))
