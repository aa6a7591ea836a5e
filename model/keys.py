"""Idempotency keys."""

from datetime import datetime, timedelta

from muster.model.records import record

KEY_LIFE = timedelta(days=1)


@record
class UsedKey:
    id: str
    """The fingerprint of the key, its owner and its operation."""
    request: str
    """The fingerprint of the input."""
    result_id: str
    kept_by: str
    """The lease, claim or work that keeps this key for as long as it is open."""
    used_at: datetime
