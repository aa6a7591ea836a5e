"""A command's bytes as text for a log, which must be kept whatever they are."""

import codecs

_LONGEST_CHARACTER = 4


def log_text(data: bytes) -> str:
    r"""A byte that is not UTF-8 is shown as `\xe9`. So is NUL, which a gateway cannot store."""
    return data.decode(errors="backslashreplace").replace("\0", r"\x00")


def last_bytes(data: bytes, most: int) -> bytes:
    """The end of `data`, which does not begin within a character."""
    if len(data) <= most:
        return data
    start = len(data) - most
    latest = min(start + _LONGEST_CHARACTER - 1, len(data))
    while start < latest and _continues_a_character(data[start]):
        start += 1
    return data[start:]


def whole_length(data: bytes) -> int:
    """The length of `data`, less a last character that still lacks some of its bytes."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="ignore")
    decoder.decode(data[-_LONGEST_CHARACTER:])
    unfinished, _ = decoder.getstate()
    return len(data) - len(unfinished)


def _continues_a_character(byte: int) -> bool:
    return byte & 0b1100_0000 == 0b1000_0000
