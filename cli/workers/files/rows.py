"""What every format is read into, and how a fault in one is told."""

from enum import Enum, auto

from muster.model.errors import MusterError
from muster.model.records import record


class Ending(Enum):
    """How a worker's text ends, and so what a file that was cut off there could have lost of it."""

    CLOSED = auto()
    BETWEEN_LINES = auto()
    WITHIN_A_LINE = auto()


@record
class Row:
    line: int
    values: object
    """If it is sound, a dict by the file's own names. Numbers are still text. An empty cell is None."""
    ending: Ending = Ending.CLOSED


@record
class Problem:
    line: int
    message: str


class BadFile(MusterError):
    def __init__(self, *problems: Problem) -> None:
        super().__init__(problems[0].message)
        self.problems = problems


class BadValue(Exception):
    """Raised where the line is not known."""
