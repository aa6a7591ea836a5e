"""Idempotency keys that have been used."""

from muster.model.idempotency import UsedKey
from muster.store import tables
from muster.store.reader import Records

USED_KEYS = Records(tables.used_keys, UsedKey)
