"""Ids that are unique across types, because each type has its own prefix."""

import hashlib
from collections.abc import Hashable
from enum import StrEnum
from functools import lru_cache

import orjson
from ulid import ULID

from muster.model.records import sha256, shortened

_INDEXED_BYTES = 512
_LONGER_THAN_ANY_ID = 257


class Prefix(StrEnum):
    WORKER = "wkr_"
    CLAIM = "clm_"
    LEASE = "lse_"
    MACHINE = "mch_"
    DELEGATION = "dlg_"
    MESSAGE = "msg_"
    RUN = "run_"

    def new_id(self) -> str:
        return new_id(self)

    @classmethod
    def of(cls, node_id: str) -> "Prefix":
        """The type that an id belongs to. Callers name their workers, so any other id is a worker's."""
        return next((prefix for prefix in cls if node_id.startswith(prefix)), cls.WORKER)


def new_id(prefix: str) -> str:
    return f"{prefix}{ULID()}"


def index_key(given_id: str) -> str:
    """Stands for the second id of an index: PostgreSQL has room for the tenant, one id and 512 bytes more.

    A longer id becomes its digest, padded so that no id can equal it.
    """
    encoded = given_id.encode()
    if len(encoded) <= _INDEXED_BYTES:
        return given_id
    return hashlib.sha256(encoded).hexdigest().ljust(_LONGER_THAN_ANY_ID, "=")


@lru_cache(maxsize=4_096)
def digest(parts: tuple[Hashable, ...]) -> str:
    """The id of what is known by these parts."""
    return shortened(sha256(orjson.dumps(parts)))
