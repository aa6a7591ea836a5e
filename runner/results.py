"""What a command's status and output make of its run."""

from collections.abc import Collection
from typing import Any

from muster.client import Json
from muster.client.worker.settlements import Settlement
from muster.model.errors import MusterError, Refusal
from muster.model.limits import Limits
from muster.runner.commands import Finished
from muster.runner.parsing import parsed_or_text
from muster.runner.texts import log_text

LONGEST_OUTPUT = 16 * 1024 * 1024
"""Bytes. A gateway's own limit is usually far lower; this one bounds what is read into memory."""


class _UnfitOutput(MusterError):
    """The output cannot be a result."""


def settlement_of(finished: Finished, choices: Collection[str] = ()) -> Settlement:
    failure: Json = {"exitStatus": finished.status, "stderr": log_text(finished.stderr)}
    try:
        output = _output_of(finished)
    except _UnfitOutput as error:
        # A command that succeeded has done its work, and another attempt would only print the same.
        return Settlement("FAILED", {"error": str(error), **failure}, retryable=finished.status != 0)
    if finished.status == 0:
        # A choice is text even where it reads as JSON, such as `1`, and `echo` ends it with a newline.
        is_chosen = choices and (line := finished.stdout.decode().strip()) in choices
        return Settlement.completion(line if is_chosen else output)
    return Settlement("FAILED", _with_output(failure, output) if finished.stdout else failure)


def _output_of(finished: Finished) -> Any:
    if len(finished.stdout) > LONGEST_OUTPUT:
        raise _UnfitOutput(f"The command's output is over {LONGEST_OUTPUT} bytes. Have it print less.")
    try:
        return parsed_or_text(finished.stdout.decode())
    except UnicodeDecodeError as error:
        raise _UnfitOutput(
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
