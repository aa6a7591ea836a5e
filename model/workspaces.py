"""A workspace: one submitter's name for one machine of a pool."""

from datetime import datetime

from muster.model.records import record


@record
class Workspace:
    id: str
    """See `Work.workspace_id`."""
    used_at: datetime
    """When work that names it last opened or ended."""
    open_work: int = 0
    machine_key: str | None = None
    """The `PoolSettings.key_of` its machine, which may have gone since. None before its first lease."""
    is_new: bool = True
    """Whether no run of it has begun on that machine."""
