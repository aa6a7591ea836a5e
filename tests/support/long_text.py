"""Text that takes the most bytes for its length, and that no database can compress."""

import random
from functools import cache

_FOUR_BYTE_LETTERS = range(0x20000, 0x2A6D0)
_SPREAD = [*_FOUR_BYTE_LETTERS, *range(0x30000, 0x31340), *range(0x17000, 0x187F0)]


@cache
def long_text(name, length=256):
    """The same for the same name."""
    return "".join(map(chr, random.Random(name).choices(_SPREAD, k=length)))
