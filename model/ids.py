"""Ids that are unique across types, because each type has its own prefix."""

import hashlib
import os
import threading
import time
from collections.abc import Hashable
from enum import StrEnum
from functools import lru_cache
from itertools import product

import orjson
from ulid import ULID, base32

from muster.model.records import sha256, shortened

_INDEXED_BYTES = 512
_LONGER_THAN_ANY_ID = 257
_DIGIT_PAIRS = ["".join(pair) for pair in product(base32.ENCODE, repeat=2)]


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


class _Ulids:
    """The ids of one millisecond share 60 random bits, and count up in their last four digits.

    So they sort in the order of their making, and only the first pays for its encoding. The count starts at
    random, because the dashboard tells ids apart by their last digits.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._millisecond = 0
        self._stem = ""
        self._count = 0

    def next(self) -> str:
        with self._lock:
            if (millisecond := time.time_ns() // 1_000_000) != self._millisecond:
                first = ULID(millisecond.to_bytes(6) + os.urandom(10))
                self._millisecond, self._stem = millisecond, str(first)[:-4]
                self._count = int(first) % 2**19  # The lower half of four digits leaves room to count.
            self._count += 1
            high, low = divmod(self._count, len(_DIGIT_PAIRS))
            return self._stem + _DIGIT_PAIRS[high] + _DIGIT_PAIRS[low]


new_ulid = _Ulids().next


def new_id(prefix: str) -> str:
    return prefix + new_ulid()


def index_key(given_id: str) -> str:
    """Fits an id into an index as its second id. PostgreSQL has room for the tenant, one id and 512 bytes.

    A longer id becomes its digest, padded so that no id can equal it.
    """
    encoded = given_id.encode()
    if len(encoded) <= _INDEXED_BYTES:
        return given_id
    return hashlib.sha256(encoded).hexdigest().ljust(_LONGER_THAN_ANY_ID, "=")


@lru_cache(maxsize=4_096)
def digest(parts: tuple[Hashable, ...]) -> str:
    """A stable id for the record that these parts identify."""
    return shortened(sha256(orjson.dumps(parts)))
