"""Reads a file of workers into entries."""

import sys
from enum import StrEnum, auto
from pathlib import Path

from muster.cli.workers.files import from_csv, from_json, from_yaml
from muster.cli.workers.files.entries import Entry, entries_of
from muster.cli.workers.files.rows import BadFile, Problem
from muster.model.errors import MusterError

STANDARD_INPUT = "-"


class Format(StrEnum):
    YAML = auto()
    JSON = auto()
    CSV = auto()


_BY_SUFFIX = {
    ".yaml": Format.YAML,
    ".yml": Format.YAML,
    ".json": Format.JSON,
    ".csv": Format.CSV,
    ".tsv": Format.CSV,
}
_READERS = {
    Format.YAML: from_yaml.read_rows,
    Format.JSON: from_json.read_rows,
    Format.CSV: from_csv.read_rows,
}


def source_name(file: str) -> str:
    return "standard input" if file == STANDARD_INPUT else file


def read_entries(file: str, file_format: Format | None) -> list[Entry]:
    """Returns at least one entry. Raises `BadFile` for problems that have a line."""
    file_format = file_format or _BY_SUFFIX.get(Path(file).suffix.lower())
    if file_format is None:
        raise MusterError(f"Say how to read {source_name(file)}: give --format yaml, json or csv.")
    text = _text(file)
    try:
        rows = _READERS[file_format](text) if text.strip() else []
    except RecursionError:
        raise MusterError(f"{source_name(file)} is nested too deeply.") from None
    if not rows:
        raise MusterError(f"There are no workers in {source_name(file)}, so nothing was changed.")
    return entries_of(rows)


def _text(file: str) -> str:
    try:
        content = sys.stdin.buffer.read() if file == STANDARD_INPUT else Path(file).read_bytes()
        return content.decode("utf-8-sig")
    except OSError as error:
        raise MusterError(f"Cannot read {source_name(file)}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = "This is not UTF-8 text. Save it as UTF-8, which a spreadsheet calls `CSV UTF-8`."
        raise BadFile(Problem(line, message)) from None
