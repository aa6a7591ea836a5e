"""Keeps --prune from archiving the workers that a file has lost by being cut off."""

from muster.cli.workers.files.entries import Entry
from muster.cli.workers.files.rows import BadFile, Ending, Problem
from muster.client import Json


def check_is_whole(last: Entry, changes: list[Json], *, is_new: bool) -> None:
    """`changes` are the fields of the file's last worker that would change."""
    if last.ending is Ending.CLOSED:
        return
    is_within_a_line = last.ending is Ending.WITHIN_A_LINE
    if (is_new and is_within_a_line) or any(
        _is_part_of(each["after"], each["before"], is_within_a_line)
        for each in changes
        if each["field"] in last.input
    ):
        remedy = "a line break" if is_within_a_line else "a line `...`"
        message = (
            f"The file may be cut off within `{last.name[:60]}`, and --prune would archive the workers "
            f"that followed. If it is whole, end it with {remedy}."
        )
        raise BadFile(Problem(last.line, message))


def _is_part_of(after: object, before: object, is_within_a_line: bool) -> bool:
    """Whether a cut could have made `after` of `before`."""
    if isinstance(after, list) and isinstance(before, list):
        lost = [each for each in before if each not in after]
        return len(after) < len(before) or (is_within_a_line and bool(lost))
    if after is None:
        return before is not None
    # A duration that has lost its unit is no prefix in seconds, but it is smaller.
    if isinstance(after, int) and isinstance(before, int):
        return is_within_a_line and after < before
    return is_within_a_line and (isinstance(after, dict) or str(before).startswith(str(after)))
