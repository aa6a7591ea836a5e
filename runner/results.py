"""Turns a command's exit status and output into its run's settlement."""

import json
from collections.abc import Collection
from decimal import Decimal, InvalidOperation
from typing import Any

import orjson

from muster.client import Json
from muster.client.worker.settlements import Settlement
from muster.model.errors import MusterError, Refusal
from muster.model.json_numbers import InexactInteger, read_json
from muster.model.limits import Limits
from muster.runner.commands import Finished
from muster.runner.outputs import log_text

LONGEST_OUTPUT = 16 * 1024 * 1024
"""Bytes. A gateway's own limit is usually far lower; this one bounds what is read into memory."""


class _InvalidOutput(MusterError):
    """The output cannot be a result."""


def settlement_of(finished: Finished, choices: Collection[str] = ()) -> Settlement:
    failure: Json = {"exitStatus": finished.status, "stderr": log_text(finished.stderr)}
    try:
        output = _output_of(finished)
    except _InvalidOutput as error:
        # A command that succeeded has done its work, and another attempt would only print the same.
        return Settlement("FAILED", {"error": str(error), **failure}, retryable=finished.status != 0)
    if finished.status == 0:
        # A choice is text even where it reads as JSON, such as `1`, and `echo` ends it with a newline.
        is_chosen = choices and (line := finished.stdout.decode().strip()) in choices
        return Settlement.completion(line if is_chosen else output)
    return Settlement("FAILED", _with_output(failure, output) if finished.stdout else failure)


def _output_of(finished: Finished) -> Any:
    if len(finished.stdout) > LONGEST_OUTPUT:
        raise _InvalidOutput(f"The command's output is over {LONGEST_OUTPUT} bytes. Have it print less.")
    try:
        return _json_or_text(finished.stdout.decode())
    except UnicodeDecodeError as error:
        raise _InvalidOutput(
            f"The command's output is not UTF-8: it has the byte {finished.stdout[error.start]:#04x} at "
            f"offset {error.start}. Have it print UTF-8, or Base64 for binary data."
        ) from None


def _with_output(failure: Json, output: Any) -> Json:
    """A gateway refuses a result as a whole, so output that it would refuse must not go with the status."""
    result = failure | {"stdout": output}
    try:
        Limits().check_json("stdout", result)
    except Refusal as refusal:
        return {"error": f"The command's output is left out. {refusal}", **failure}
    return result


class _Lossy(Exception):
    """Parsing would drop a member or change a number."""


def _json_or_text(text: str) -> Any:
    """Reads the output as JSON, but only where that loses nothing."""
    try:
        value = read_json(text)
        if orjson.dumps(value).decode() == text.removesuffix("\n").removesuffix("\r"):
            return value
        # A bare `1.10` or `12345e67` is likelier a version or a commit than a number.
        if not isinstance(value, dict | list | str):
            return text
        # orjson has no hooks, so the standard library reads it again to check it.
        json.loads(text, object_pairs_hook=_check_keys, parse_float=_check_decimal)
    except (orjson.JSONDecodeError, orjson.JSONEncodeError, InexactInteger, InvalidOperation, _Lossy):
        return text
    return value


def _check_keys(members: list[tuple[str, object]]) -> None:
    if len({key for key, _ in members}) < len(members):
        raise _Lossy


def _check_decimal(written: str) -> None:
    if Decimal(repr(float(written))) != Decimal(written):
        raise _Lossy
