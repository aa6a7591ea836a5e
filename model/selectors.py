"""Which workers may take a task."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import TypeVar

import orjson

from muster.model.labels import LabelMatch
from muster.model.limits import Limits
from muster.model.records import record
from muster.model.worker_requests import WorkerFilter
from muster.model.workers import Worker, WorkerKind

Text = TypeVar("Text", bound=str)

_ANYONE = "*"


@record
class Selector:
    """Conditions that must all hold. None sets no condition."""

    ids: tuple[str, ...] | None = None
    kinds: tuple[WorkerKind, ...] | None = None
    capabilities: tuple[str, ...] | None = None
    labels: tuple[LabelMatch, ...] | None = None
    owners: tuple[str, ...] | None = None

    @property
    def as_filter(self) -> WorkerFilter:
        return WorkerFilter(
            self.kinds, capabilities=self.capabilities, ids=self.ids, labels=self.labels, owners=self.owners
        )

    def check(self, limits: Limits) -> None:
        self.as_filter.check(limits)
        if len(orjson.dumps(self)) > limits.selector_bytes:
            raise limits.exceeded("selector_bytes", "The size of `selector`")

    def tidied(self) -> "Selector":
        """Equal for selectors that differ only in order or repeats, so that their tasks share a queue."""
        labels = {LabelMatch(match.key, _distinct(match.values)) for match in self.labels or ()}
        return Selector(
            _distinct(self.ids),
            _distinct(self.kinds),
            _distinct(self.capabilities) or None,
            tuple(sorted(labels, key=orjson.dumps)) or None,
            _distinct(self.owners),
        )

    def admits(self, worker: Worker) -> bool:
        choices = ((self.ids, worker.id), (self.kinds, worker.kind), (self.owners, worker.owning_principal))
        if any(allowed is not None and value not in allowed for allowed, value in choices):
            return False
        if self.capabilities and not {each.ref for each in worker.capabilities}.issuperset(self.capabilities):
            return False
        return all(any(map(match.admits, worker.labels)) for match in self.labels or ())

    @property
    def clauses(self) -> list[tuple[str, ...]]:
        """A matching worker has a trait of each clause. The clauses likeliest to be rare come first."""
        labels = self.labels or ()
        return [
            *_any_of("id:", self.ids),
            *(clause for match in labels for clause in _any_of(f"label:{match.key}=", match.values)),
            *((f"capability:{ref}",) for ref in self.capabilities or ()),
            *_any_of("owner:", self.owners),
            *((f"key:{match.key}",) for match in labels if match.values is None),
            *_any_of("kind:", self.kinds),
        ] or [(_ANYONE,)]


def traits_of(worker: Worker) -> set[str]:
    return {
        _ANYONE,
        f"id:{worker.id}",
        f"kind:{worker.kind}",
        *([f"owner:{worker.owning_principal}"] if worker.owning_principal else []),
        *(f"capability:{capability.ref}" for capability in worker.capabilities),
        *(f"key:{label.key}" for label in worker.labels),
        *(f"label:{label.key}={label.value}" for label in worker.labels),
    }


def anchors_of(traits: Iterable[str]) -> tuple[str, ...]:
    """An anchor is a trait's digest, which fits any index. A collision costs only a needless comparison."""
    return tuple(sorted({hashlib.sha256(trait.encode()).hexdigest()[:16] for trait in traits}))


def least_crowded(choices: Iterable[tuple[str, ...]], queues_at: Mapping[str, int]) -> tuple[str, ...]:
    """Chooses the clause whose anchors a new queue is filed under. `choices` holds each clause's anchors.

    A clause with a trait that no other queue uses sets this queue apart, so its emptiest anchor decides.
    """

    def crowding(anchors: tuple[str, ...]) -> tuple[int, int]:
        counts = [queues_at[anchor] for anchor in anchors]
        return min(counts, default=-1), max(counts, default=-1)

    return min(choices, key=crowding)


def _any_of(prefix: str, values: tuple[str, ...] | None) -> list[tuple[str, ...]]:
    return [] if values is None else [tuple(prefix + value for value in values)]


def _distinct(values: Iterable[Text] | None) -> tuple[Text, ...] | None:
    return None if values is None else tuple(sorted(set(values)))
