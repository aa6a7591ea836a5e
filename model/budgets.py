"""What a delegation may do and spend, and what it may pass on to a child."""

from collections.abc import Iterator
from enum import auto

from muster.model.errors import ErrorCode, refusal
from muster.model.limits import check_at_least
from muster.model.records import Name, record

_NAMES = ("tokens", "toolCalls", "costMicros")
_LARGEST = 2**63 - 1


class BudgetScope(Name):
    SUBTREE = auto()
    INDEPENDENT = auto()


@record
class Grant:
    tools: tuple[str, ...]
    max_depth: int

    def covers(self, other: "Grant") -> bool:
        return set(other.tools) <= set(self.tools) and other.max_depth <= self.max_depth


@record
class Amounts:
    """A budget, in which None sets no ceiling; or a report of usage, in which None changes nothing."""

    tokens: int | None = None
    tool_calls: int | None = None
    cost_micros: int | None = None

    def __iter__(self) -> Iterator[int | None]:
        return iter((self.tokens, self.tool_calls, self.cost_micros))

    def check(self, field: str) -> None:
        if self != NO_AMOUNTS:
            for name, amount in zip(_NAMES, self, strict=True):
                check_at_least(f"{field}.{name}", amount, 0)


NO_AMOUNTS = Amounts()


@record
class Usage:
    tokens: int = 0
    tool_calls: int = 0
    cost_micros: int = 0

    def __iter__(self) -> Iterator[int]:
        return iter((self.tokens, self.tool_calls, self.cost_micros))

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(min(mine + theirs, _LARGEST) for mine, theirs in zip(self, other, strict=True)))

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(*(mine - theirs for mine, theirs in zip(self, other, strict=True)))

    def at_least(self, amounts: Amounts) -> "Usage":
        return Usage(*(max(mine, theirs or 0) for mine, theirs in zip(self, amounts, strict=True)))

    def passes(self, budget: Amounts) -> bool:
        return any(ceiling is not None and used > ceiling for used, ceiling in zip(self, budget, strict=True))


def check_reservation(asked: Amounts, budget: Amounts, committed: Usage) -> None:
    """Refuses unless a parent's `budget`, less what is `committed`, covers a child's `asked`."""
    for name, wanted, ceiling, gone in zip(_NAMES, asked, budget, committed, strict=True):
        if ceiling is not None and (wanted is None or wanted > ceiling - gone):
            left = max(ceiling - gone, 0)
            message = f"The parent has {left:,} `{name}` left. Give the child a `budget.{name}` within that."
            raise refusal(ErrorCode.LIMIT_EXCEEDED, message)
