"""The `traceparent` of W3C Trace Context, which ties a task to its submitter's trace."""

import re

from muster.model.errors import invalid

_IDS_AND_FLAGS = "(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}"
# Versions after 00 may add fields, and ff is no version.
_TRACEPARENT = re.compile(f"00-{_IDS_AND_FLAGS}|(?!00|ff)[0-9a-f]{{2}}-{_IDS_AND_FLAGS}(-[!-~]{{0,200}})?")


def is_trace_context(value: str) -> bool:
    return _TRACEPARENT.fullmatch(value) is not None


def check_trace_context(value: str | None) -> None:
    if value is not None and not is_trace_context(value):
        raise invalid(
            "traceContext",
            "must be a W3C `traceparent`: `00-`, a trace id of 32 digits, `-`, a span id of 16, `-` and 2 of "
            "flags, in lower-case hex. Neither id may be all zeros",
        )
