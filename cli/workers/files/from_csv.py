"""Rows from a table, as spreadsheets and editors save one."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice, zip_longest

from muster.cli.workers.files.rows import BadFile, BadValue, Problem, Row, RowEnd, field_named, fields_named
from muster.model.records import record, replace

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # Lines.
_TOTAL = re.compile(r"((grand |sub)?totals?|sum)(:.*)?", re.IGNORECASE)


@record
class _Header:
    line: int
    separator: str
    names: list[str]


def read_rows(text: str) -> list[Row]:
    lines = io.StringIO(text, newline="").readlines()
    header = _find_header(lines[:_HEADER_WITHIN])
    try:
        fields_named([name for name in header.names if name])
    except BadValue as error:
        raise BadFile(Problem(header.line, str(error))) from None
    rows, problems = [], []
    for line, cells in _records(lines, header):
        try:
            if line < header.line:
                _check_is_title(cells, header)
            elif any(cells) and cells != header.names and not _is_comment(cells):
                rows.append(Row(line, _values(cells, header)))
        except BadValue as error:
            problems.append(Problem(line, str(error)))
    if problems:
        raise BadFile(*problems)
    if rows and rows[-1].line == line and not text.endswith(("\n", "\r", '"')):
        rows[-1] = replace(rows[-1], end=RowEnd.WITHIN_A_LINE)
    return rows


def _find_header(lines: list[str]) -> _Header:
    """The first line that names a worker's id or ref, split by the separator that makes most sense of it."""
    for number, line in enumerate(lines, 1):
        candidates = [_Header(number, separator, _cells(line, separator)) for separator in _SEPARATORS]
        header = max(
            candidates, key=lambda candidate: sum(bool(field_named(name)) for name in candidate.names)
        )
        if {"id", "ref"} & set(map(field_named, header.names)) and not line.startswith("#"):
            return header
    raise BadFile(
        Problem(
            1,
            "There is no header with a column `id` or `ref`. "
            "Start with one, and separate columns with commas, semicolons or tabs.",
        )
    )


def _cells(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return []


def _records(lines: list[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Yields each row's first line number, and its cells."""
    # One line at a time, since a title need not be valid CSV.
    for number, title in enumerate(lines[: header.line - 1], 1):
        yield number, _cells(title, header.separator)
    table = islice(lines, header.line, None)
    reader = csv.reader(table, delimiter=header.separator, skipinitialspace=True, strict=True)
    line = header.line + 1
    try:
        for cells in reader:
            yield line, [cell.strip().replace("\r\n", "\n") for cell in cells]
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        message = f'This row is not CSV ({error}). Close each quote, and write "" for one within a cell.'
        raise BadFile(Problem(line, message)) from None


def _check_is_title(cells: list[str], header: _Header) -> None:
    """Sorting a sheet can move its header down, and --prune would then archive the rows above it."""
    filled = sum(map(bool, cells))
    if len(cells) == len(header.names) and filled > max(1, len(cells) / 2):
        raise BadValue(f"This looks like a worker, but the header is on line {header.line}. Move it below.")


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("# ") and not any(cells[1:])


def _values(cells: list[str], header: _Header) -> dict[str, str | None]:
    if cells[0].startswith("#"):
        raise BadValue(
            "A leading # could be a value or a row that is commented out. "
            "Remove the row, or put another column first."
        )
    if _TOTAL.fullmatch(cells[0]):
        raise BadValue(
            f"`{cells[0]}` could be a value or a sheet's row of totals. "
            "Remove the row, or put another column first."
        )
    if len(cells) == 1 and sum(map(bool, header.names)) > 1:
        raise BadValue(
            f"This row has no `{header.separator}`, which separates the header's columns. It may be cut off."
        )
    if any(header.names[len(cells) :]):
        raise BadValue(
            f"This row has {len(cells)} of the header's {len(header.names)} cells, so it may be cut off. "
            f"If the rest are meant to be empty, add a `{header.separator}` for each."
        )
    values = {}
    for number, (name, cell) in enumerate(zip_longest(header.names, cells), 1):
        if name:
            values[name] = cell or None
        elif cell:
            raise BadValue(
                f"Column {number} holds `{cell}`, but has no name in the header. "
                f"Name it, or put quotes around a cell that holds `{header.separator}`."
            )
    return values
