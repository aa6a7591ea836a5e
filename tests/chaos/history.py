"""What the clients saw during a run, and what the database held once it was over."""

from collections import Counter
from dataclasses import dataclass, field

from tests.chaos.events import Speller

CEILING = 2
SLOTS_PER_MACHINE = 2
MACHINES = 3
# Always ready, and whenever one is not running something, it waits in `beginRun`.
POLLERS = ["poller-0", "poller-1", "poller-2"]
# Never ready.
SLEEPER = "sleeper"
# Of the workers that tasks can match. The reporter comes and goes, and asks for work without waiting.
CAPABILITIES = {
    "poller-0": ["common", "left"],
    "poller-1": ["common", "right"],
    "poller-2": ["left", "right"],
    "reporter-1": ["common"],
    SLEEPER: ["dormant"],
}
POOL = "chaos"
# Its only slot is taken throughout, so whatever waits for it waits in vain.
FULL_POOL = "full"
# Starts the body of every task of a schedule, which carries no key.
SCHEDULED = "scheduled by "
# The fewest of the workload's calls that must be answered during a spell of greed.
FAIR_SHARE = 200


@dataclass(frozen=True, slots=True)
class Call:
    """One attempt. With no `answer` it is indeterminate: it may take effect at any later time, or never."""

    name: str
    input: dict
    began: float
    ended: float
    answer: dict | None
    failure: str | None = None
    """The code that came instead of an answer, if any did."""

    @property
    def refusal(self):
        return ((self.answer or {}).get("error") or {}).get("code")

    @property
    def succeeded(self):
        return self.answer is not None and self.refusal is None


def runs_in(answer):
    """Those in the answer of a `beginRuns`."""
    return [payload["run"] for payload in answer["payloads"] if payload["run"]]


@dataclass
class Subscription:
    """One connection of a subscriber: the cursors that it asked for, opened at, and was sent."""

    after: str
    opened_at: str
    cursors: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Spell:
    """A time of greed: how many answers the workload got meanwhile, and what the greedy tenant got."""

    nuisances: list[str]
    served: int
    outcomes: Counter = field(default_factory=Counter)


@dataclass
class History:
    start: str = ""
    calls: list[Call] = field(default_factory=list)
    answered: int = 0
    subscribers: dict[str, list[Subscription]] = field(default_factory=dict)
    surprises: list[str] = field(default_factory=list)
    spells: list[Spell] = field(default_factory=list)
    # For each calm between faults, the seconds until nothing was outstanding.
    recoveries: list[float] = field(default_factory=list)
    # After a calm in which that never came, what was still outstanding, and what each server was doing.
    late: list[str] = field(default_factory=list)
    autopsy: dict[str, list[str]] = field(default_factory=dict)
    # Read once the clients have stopped: every change since `start`, and each worker's fence.
    log: list[dict] = field(default_factory=list)
    events: list[dict] = field(default_factory=list)
    speller: Speller = field(default_factory=Speller)
    fences: dict[str, int] = field(default_factory=dict)
    throttle_counts: dict[tuple[str, str | None], dict] = field(default_factory=dict)
    duty_handovers: int = 0

    def record(self, call):
        self.calls.append(call)
        self.answered += call.answer is not None

    def extend_log(self, changes):
        self.log += changes
        self.events += [event for change in changes for event in self.speller.events_of(change)]

    @property
    def head(self):
        return self.log[-1]["cursor"] if self.log else self.start

    def successes(self, *names):
        return [call for call in self.calls if call.name in names and call.succeeded]

    def changes(self, having):
        return [change for change in self.events if having in change]
