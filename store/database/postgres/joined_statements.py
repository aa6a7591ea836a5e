"""Joins several statements into one, since asyncpg waits for each answer before it sends the next."""

import re
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial

from muster.store.database.statements import Shape

_PARAMETER = re.compile(r"\$(\d+)")
# Each connection must prepare and plan a joined statement. Near the database, that pays only if it recurs.
_USES_BEFORE_JOINING = 3
_COMBINATIONS_KEPT = 64


class Joiner:
    def __init__(self, join: Callable[[Sequence[Shape]], str]) -> None:
        self._join = join
        self._recent: OrderedDict[tuple[Shape, ...], str | int] = OrderedDict()
        """The joined SQL of each combination or, until it has any, how often it was seen."""

    def sql_for(self, shapes: tuple[Shape, ...], *, at_once: bool) -> str | None:
        """SQL that takes each statement's arguments in turn, or None if they are better sent one by one."""
        known = self._recent.pop(shapes, 0)
        if isinstance(known, int):
            known = self._join(shapes) if at_once or known >= _USES_BEFORE_JOINING else known + 1
        self._recent[shapes] = known
        if len(self._recent) > _COMBINATIONS_KEPT:
            self._recent.popitem(last=False)
        return known if isinstance(known, str) else None


def _renumbered(shapes: Sequence[Shape]) -> list[str]:
    parts, taken = [], 0
    for shape in shapes:
        pieces = _PARAMETER.split(shape.sql)
        pieces[1::2] = [f"${int(number) + taken}" for number in pieces[1::2]]
        parts.append("".join(pieces))
        taken += shape.arity
    return parts


def _arms(shapes: Sequence[Shape]) -> list[str]:
    """The arms of a UNION. Each row holds a statement's number, and one of that statement's rows."""
    parts = enumerate(_renumbered(shapes))
    return [f"SELECT {number}, ROW(part.*) FROM ({sql}) AS part" for number, sql in parts]  # noqa: S608


def _as_two_steps(shapes: Sequence[Shape], *, keeps_plan: bool) -> str:
    """A further argument says whether to run the first part, or the others."""
    is_first = f"CAST(${sum(shape.arity for shape in shapes) + 1} AS boolean)"
    if keeps_plan:
        # A planner that sees the argument plans each step afresh, though only the parts that the step runs.
        is_first = f"(SELECT {is_first})"
    first, *others = _arms(shapes)
    rest = f"SELECT * FROM ({' UNION ALL '.join(others)}) AS others"  # noqa: S608
    return f"{first} WHERE {is_first} UNION ALL {rest} WHERE NOT {is_first}"


def _as_one_write(shapes: Sequence[Shape]) -> str:
    parts = (f"write_{number} AS ({sql})" for number, sql in enumerate(_renumbered(shapes)))
    return f"WITH {', '.join(parts)} SELECT"


QUERIES = Joiner(lambda shapes: " UNION ALL ".join(_arms(shapes)))
TWO_STEPS = Joiner(partial(_as_two_steps, keeps_plan=True))
TWO_STEPS_PLANNED_AFRESH = Joiner(partial(_as_two_steps, keeps_plan=False))
WRITES = Joiner(_as_one_write)
