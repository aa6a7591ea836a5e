"""What is measured, on which servers, and what Muster must reach."""

from dataclasses import dataclass
from typing import Literal

NODE = ("apollo", "mercurius")
_ALL = ("muster", "muster-sqlite", "strawberry", *NODE)
_BOTH_SIZES = ("muster", "muster-large")
_BOTH_EXECUTORS = ("muster", "muster-stock")

NEIGHBOUR = "neighbour"
"""The row that has a table of its own."""
DISTANCE = "distance"
"""The row that starts its own gateways, on an empty database."""
ONE_GATEWAY = "muster-alone"
GATEWAYS = 3
ROUND_TRIP_MS = 2.5
MOST_ROUND_TRIPS = {"floor": 6, "goal": 3}

MOST_KIB_PER_SOCKET = 40
MOST_BYTES_OF_THE_RELEASE = 0.6
MOST_HANDOVER_MS = 50
LEAST_RATE_BESIDE_LIVE = 0.7
THROTTLED_PER_SECOND = 50
LEAST_SHARE_OF_A_RATE = 0.95


@dataclass(frozen=True)
class Sizes:
    workers: int = 100_000
    large: int = 1_000_000
    subscribers: int = 1_000
    burst: int = 2_000
    sockets: int = 10_000
    finished: int = 200
    """The tasks that `relations` pages through."""
    jobs: int = 3_200
    keys: int = 100_000


QUICK = Sizes(
    workers=1_000, large=10_000, subscribers=50, burst=200, sockets=500, finished=60, jobs=100, keys=500
)


@dataclass(frozen=True)
class Lead:
    """Muster's rate must be so many `times` that of the fastest of the `rivals`."""

    times: float
    rivals: tuple[str, ...]
    grade: Literal["floor", "goal"] | None = None


def _floor(times: float, *rivals: str) -> Lead:
    return Lead(times, rivals, "floor")


def _goal(times: float, *rivals: str) -> Lead:
    return Lead(times, rivals, "goal")


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    servers: tuple[str, ...]
    clients: int = 1
    leads: tuple[Lead, ...] = ()
    most_slowdown: float = 1.5
    """On each of the servers that hold more."""
    most_rounds: int | None = None

    def describe(self, sizes: Sizes) -> str:
        return self.title.format(clients=self.clients, **vars(sizes))


ROWS = [
    Row("fanout", "one change to {subscribers:,} subscribers", _ALL, 1, (Lead(1.25, NODE),)),
    Row("burst", "a burst of {burst:,} changes to {subscribers:,} subscribers", _ALL, 64, (Lead(3, NODE),)),
    Row(
        "filters",
        "one change to {subscribers:,} different filters",
        ("muster", *NODE),
        1,
        (_floor(1.5, *NODE), _goal(3, *NODE)),
    ),
    Row(
        "get",
        "one worker, {clients} clients",
        (*_ALL, "release", "muster-large"),
        32,
        (_floor(1.7, "release"), _goal(1, "mercurius")),
    ),
    Row(
        "page",
        "a page of 100 workers, {clients} clients",
        (*_ALL, "release"),
        8,
        (_floor(1.8, "release"), _goal(1.2, "mercurius")),
    ),
    Row("filtered", "a filtered page of 100, {clients} clients", _BOTH_SIZES, 8),
    Row("labelled", "a labelled page of 100, {clients} clients", _BOTH_SIZES, 8, most_slowdown=2),
    Row("ordered", "an ordered page of 100, {clients} clients", _BOTH_SIZES, 8, most_slowdown=2),
    Row("fragments", "a page of 100 through aliases and fragments, {clients} clients", _BOTH_EXECUTORS, 8),
    Row(
        "relations",
        "a page of 50 tasks with their relations, {clients} clients",
        (*_BOTH_EXECUTORS, "release"),
        8,
        (_floor(2, "release"), _goal(5, "release")),
    ),
    Row(
        "report",
        "readiness reports, {clients} clients",
        (*_ALL, "release", "muster-large"),
        64,
        (_floor(1.3, "release"), _goal(2, "mercurius")),
    ),
    Row("live", "reports beside {subscribers:,} on a live page", ("muster", "muster-sqlite"), 64),
    Row("claim", "claims by filter, {clients} clients", _BOTH_SIZES, 32),
    Row("lease", "a lease taken and released, {clients} clients", ("muster",), 32),
    Row("take", "a task submitted, taken and settled, {clients} clients", _BOTH_SIZES, 32, most_slowdown=2),
    Row(
        "flow",
        "a task through one queue, {clients} clients",
        ("muster", "muster-keyed", "muster-held"),
        32,
        most_slowdown=2,
    ),
    Row(
        "rate",
        f"runs under a rate of {THROTTLED_PER_SECOND} a second",
        ("muster", "muster-sqlite"),
        8,
        most_rounds=1,
    ),
    Row("handover", "a new task to an idle worker", ("muster", "muster-sqlite")),
    Row(
        "jobs",
        "{jobs:,} jobs submitted and then done, {clients} at a time",
        ("muster", "release", "procrastinate", "pgqueuer", "graphile"),
        32,
        (_floor(1, "procrastinate"), _goal(1, "graphile")),
        most_rounds=2,  # Each is long.
    ),
    # Memory hardly varies, and opening the sockets is slow.
    Row("sockets", "one change to {sockets:,} sockets", ("muster", *NODE), most_rounds=1),
    Row(
        DISTANCE,
        f"one tenant's tasks on {GATEWAYS} gateways, {ROUND_TRIP_MS} ms from the database",
        ("muster", ONE_GATEWAY),
        32,
        (_floor(1, ONE_GATEWAY), _goal(2, ONE_GATEWAY)),
    ),
    Row(NEIGHBOUR, "a noisy neighbour", ("muster", "muster-sqlite")),
]
