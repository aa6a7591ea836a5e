"""What a command's status and output make of its run."""

import orjson

from muster.client.working.runs import Settlement
from muster.model.json_numbers import InexactInteger, read_json
from muster.runner.commands import Finished

LONGEST_OUTPUT = 16 * 1024 * 1024
"""Bytes. A gateway's own limit is usually far lower; this one bounds what is read into memory."""


def settlement_of(finished: Finished) -> Settlement:
    if len(finished.stdout) > LONGEST_OUTPUT:
        return Settlement.failure(f"The command's output is over {LONGEST_OUTPUT} bytes. Have it print less.")
    if finished.status and not finished.stdout.strip():
        stderr = finished.stderr.decode(errors="replace")
        return Settlement("FAILED", {"exitStatus": finished.status, "stderr": stderr})
    try:
        result = read_json(finished.stdout)
    except (orjson.JSONDecodeError, InexactInteger):
        result = finished.stdout.decode(errors="replace")
    return Settlement("FAILED", result) if finished.status else Settlement.completion(result)
