"""Values and bytes that a careless client might send."""

import json

from graphql import is_enum_type

from tests.support.documents import Values


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


TEXTS = [
    "",
    " ",
    "\0",
    "a\0b",
    "\ud800",
    "\uffff",
    "😀" * 256,
    "x" * 5000,
    "%_\\",
    "'\"",
    "\r\n",
    "lse_",
    "-1",
]
INTEGERS = [0, -1, 2**31 - 1, -(2**31), 2**31]
AWKWARD = {
    "String": TEXTS,
    "ID": [*TEXTS, 7, 2**70],
    "Cursor": [*TEXTS, 7, {}],
    "Int": INTEGERS,
    "BigInt": [*INTEGERS, 2**63 - 1, str(2**63 - 1), 2**63, -(2**63), "9" * 5000, "²", "", 1e308, True],
    "DateTime": [
        *("0001-01-01T00:00:00Z", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59.999999Z"),
        *("9999-12-31T23:59:59-23:59", "1969-12-31T23:59:59Z", "2030-02-30T00:00:00Z", "2030-01-01", "", 0),
    ],
    "JSON": [
        *(*TEXTS, 2**64 - 1, 2**64, -(2**63) - 1, 1e308, 5e-324, float("inf"), {"\0": 1}, {"a": None}, None),
        *map(nested, (99, 100, 101, 300)),
    ],
}
# A long wait is valid, and would only hold the test up.
WAITS = {"waitMs": [0, 0, 0, 1, -1], "timeoutMs": [1, 1, 1, 0, -(2**31)]}
FRAGMENTS = [
    *(
        b"\0",
        b"\xff",
        b"\xed\xa0\x80",
        b"\\ud800",
        b"\\u0000",
        b"\xef\xbb\xbf",
        b'"',
        b"\\",
        b"{",
        b"}",
        b"$",
    ),
    *(b"null", b"NaN", b"1e999", b"9" * 5000, b"[" * 5000, b"{a" * 5000, b"...", b"@skip", b"#"),
]
MEMBERS = [None, True, 0, 1.5, 2**70, "", "\0", "\ud800", "é" * 5000, [], [1], {}, {"a": {}}, nested(300)]


class AwkwardValues(Values):
    """Partly sound, so that an awkward value is not always hidden behind the refusal of another."""

    def __init__(self, random, sound, known_ids, sound_share):
        super().__init__(sound, always=tuple(WAITS))
        self._random = random
        self._known_ids = known_ids
        self._sound_share = sound_share

    def choices(self, owner, name, leaf):
        if name in WAITS:
            return WAITS[name]
        if is_enum_type(leaf) or leaf.name == "Boolean" or self._random.random() < self._sound_share:
            return super().choices(owner, name, leaf)
        if leaf.name == "Cursor" or name == "after":
            [cursor] = self.samples["Cursor"]
            near_misses = [cursor[:n] + mark + cursor[n + 1 :] for n in range(len(cursor)) for mark in "f_"]
            return self._random.choice([AWKWARD["Cursor"], near_misses])
        return AWKWARD[leaf.name] + (self._known_ids if leaf.name == "ID" else [])


def mangled(random, message):
    """The JSON of `message`, with one member replaced or some bytes spoiled."""
    if random.random() < 0.5:
        return json.dumps(_with_a_wrong_member(random, message)).encode()
    sound = json.dumps(message).encode()
    start = random.randrange(len(sound))
    end = start + random.choice([0, 0, 1, 5, len(sound)])
    return sound[:start] + random.choice(FRAGMENTS) + sound[end:]


def _with_a_wrong_member(random, value):
    if not isinstance(value, dict) or not value or random.random() < 0.15:
        return random.choice(MEMBERS)
    name = random.choice(list(value))
    return value | {name: _with_a_wrong_member(random, value[name])}
