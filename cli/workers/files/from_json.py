"""Rows from JSON, in which a number stays as it is written."""

import json
import re
from collections import Counter

from muster.cli.workers.files.rows import BadFile, BadValue, Problem, Row

_BETWEEN_ENTRIES = re.compile(r"[\s,]*")


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    values = {key: json.dumps(value) if isinstance(value, bool) else value for key, value in pairs}
    if len(values) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise BadValue(f"`{key}` is set twice.")
    return values


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_int=str, parse_float=str, parse_constant=str)


def read_rows(text: str) -> list[Row]:
    _check_is_list(text)
    # Each entry is decoded by itself, since only that tells its line.
    rows: list[Row] = []
    line, start, end = 1, 0, text.index("[") + 1
    while True:
        gap = _BETWEEN_ENTRIES.match(text, end)
        assert gap
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        if text[start] == "]":
            return rows
        try:
            values, end = _DECODER.raw_decode(text, start)
        except BadValue as error:
            raise BadFile(Problem(line, str(error))) from None
        rows.append(Row(line, values))


def _check_is_list(text: str) -> None:
    try:
        # An object comes as a tuple of its pairs, so that a second `workers` shows.
        whole = json.loads(text, object_pairs_hook=tuple, parse_int=str)
    except json.JSONDecodeError as error:
        message = (
            f"Mend the JSON at column {error.colno}: {error.msg}. It takes no comments or trailing commas."
        )
        if error.pos >= len(text.rstrip()):
            message = "The JSON ends with a bracket still open, so it may be cut off."
        raise BadFile(Problem(error.lineno, message)) from None
    match whole:
        case list() | tuple([("workers", list())]):
            return
    raise BadFile(Problem(1, 'The JSON must be a list of workers, such as [{"id": "builder"}].'))
