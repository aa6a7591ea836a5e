"""What the clients saw during a run, and what the database held once it was over."""

from dataclasses import dataclass, field

CEILING = 2
SLOTS_PER_MACHINE = 2
MACHINES = 3


@dataclass(frozen=True, slots=True)
class Call:
    """One attempt. With no `answer` it is indeterminate: it may take effect at any later time, or never."""

    name: str
    input: dict
    began: float
    ended: float
    answer: dict | None

    @property
    def refusal(self):
        return ((self.answer or {}).get("error") or {}).get("code")

    @property
    def succeeded(self):
        return self.answer is not None and self.refusal is None


@dataclass
class Subscription:
    """One connection of a subscriber: the cursors that it asked for, opened at, and was sent."""

    after: str
    opened_at: str
    cursors: list[str] = field(default_factory=list)


@dataclass
class History:
    start: str = ""
    calls: list[Call] = field(default_factory=list)
    subscribers: dict[str, list[Subscription]] = field(default_factory=dict)
    surprises: list[str] = field(default_factory=list)
    # Read after the last fault: every change since `start`, and each worker's fence.
    log: list[dict] = field(default_factory=list)
    fences: dict[str, int] = field(default_factory=dict)
    duty_handovers: int = 0

    def successes(self, *names):
        return [call for call in self.calls if call.name in names and call.succeeded]

    def changes(self, having):
        return [change for change in self.log if having in change]
