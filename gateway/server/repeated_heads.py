"""Recognises a request whose head the parser has accepted before, since most clients repeat theirs."""

import re
from typing import Self

from muster.gateway.transport.exchange import Head
from muster.model.records import record

_AROUND_THE_LENGTH = re.compile(rb"(.*\r\ncontent-length: )[0-9]+(\r\n[^ \t].*)", re.IGNORECASE | re.DOTALL)
_LONGEST_KEPT = 4_096
_MOST_DIGITS = 10


@record
class RepeatedHead:
    head: Head
    before_length: bytes
    after_length: bytes

    @classmethod
    def of(cls, head: Head, sent: bytes, header_bytes: int) -> Self | None:
        """None where `sent` states no length, or is long. With any length, it must fit in `header_bytes`."""
        is_short = len(sent) <= min(_LONGEST_KEPT, header_bytes - _MOST_DIGITS)
        parts = _AROUND_THE_LENGTH.fullmatch(sent) if is_short else None
        return cls(head, *parts.groups()) if parts else None

    def body_in(self, data: bytes) -> bytes | None:
        """None unless `data` is exactly one whole request, whose head differs at most in its length."""
        if not data.startswith(self.before_length):
            return None
        length, _, body = data[len(self.before_length) :].partition(self.after_length)
        return body if body and length == b"%d" % len(body) else None
