"""Joins several statements into one, since asyncpg waits for each answer before it sends the next."""

import re
from collections import OrderedDict
from collections.abc import Callable, Sequence

from muster.store.database.statements import Shape

_PARAMETER = re.compile(r"\$(\d+)")
# Each connection must prepare and plan a joined statement, which only pays for one that keeps coming.
_USES_BEFORE_JOINING = 3
_COMBINATIONS_KEPT = 64


class Joiner:
    def __init__(self, join: Callable[[list[str]], str]) -> None:
        self._join = join
        self._recent: OrderedDict[tuple[Shape, ...], str | int] = OrderedDict()
        """The joined SQL of each combination or, until it has any, how often it was seen."""

    def sql_for(self, shapes: tuple[Shape, ...]) -> str | None:
        """It takes the arguments of each in turn. None where they are better sent one by one."""
        known = self._recent.pop(shapes, 0)
        if isinstance(known, int):
            known = known + 1 if known < _USES_BEFORE_JOINING else self._join(_renumbered(shapes))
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


def _as_one_query(parts: list[str]) -> str:
    """Each of its rows is the number of a part, and one of that part's rows."""
    arms = (f"SELECT {number}, ROW(part.*) FROM ({sql}) AS part" for number, sql in enumerate(parts))  # noqa: S608
    return " UNION ALL ".join(arms)


def _as_one_write(parts: list[str]) -> str:
    return f"WITH {', '.join(f'write_{number} AS ({sql})' for number, sql in enumerate(parts))} SELECT"


QUERIES = Joiner(_as_one_query)
WRITES = Joiner(_as_one_write)
