"""Where queued work waits. These words are also those of the tables.

- A *line* is an ordered list in which polls look for work. Work that may be taken is in exactly one: that of
  its queue, that of its lane, or that of the one worker that may take it.
- A *queue* has the tasks of one selector and pool. Its *anchors* are the keys under which it is indexed:
  digests of traits, one of which every matching worker has.
- A *lane* has the tasks of a queue that share a priority, fairness key, throttles and workspace.
- A line is sorted by *rank*, which is the priority negated, and then by *turn*, a position in the log.
- The *front* of a line is its first few entries, which are all that a poll reads.
"""

from functools import lru_cache

from muster.model.ids import digest, index_key
from muster.model.records import record
from muster.model.selectors import Selector
from muster.model.work.throttles import ThrottleUse


@record
class LaneTerms:
    """What the tasks of one lane share: all that decides who may take them and when, except their age."""

    queue_id: str
    rank: int
    fairness_key: str | None
    throttles: tuple[ThrottleUse, ...]
    workspace_id: str | None

    @property
    def id(self) -> str:
        """The id of the lane."""
        return digest((self,))


# Cached apart from `digest`, where the ids of many keys would push out those of the few queues.
@lru_cache(maxsize=1_024)
def queue_id_of(selector: Selector, pool_name: str | None) -> str:
    return digest((selector, pool_name))


def workspace_id_of(submitter: str, pool_name: str | None, name: str) -> str:
    return digest((submitter, pool_name, name))


def line_of(worker_id: str | None) -> str:
    """The line of a worker's delegations, and of the tasks that are reserved for that worker."""
    return "for:" + index_key(worker_id or "")
