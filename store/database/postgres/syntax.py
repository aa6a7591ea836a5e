"""Splits a URL or a keyword string into parameters, which may include names that libpq would refuse.

No error repeats the text, which may hold a password.
"""

import re
from urllib.parse import parse_qsl

import psycopg

from muster.model.errors import SetupError
from muster.store.database.postgres import libpq

_PAIR = re.compile(
    r"\s*([\w.]+)\s*=\s*(?:'((?:\\.|[^\\'])*)'|(?!')((?:\\.|[^\\\s])*))\s*", re.ASCII | re.DOTALL
)
_URL = re.compile(r"(?P<scheme>.*?)://(?P<base>(?:[^@/]*@)?[^?]*)\??(?P<query>.*)", re.DOTALL)
# libpq ends a password at its first @ or /, and reads all before an @ as the login, even past a ?.
_MISREAD_AT_SIGN = re.compile(r"[^@/]*@[^/?]*@|[^@/]*/[^?]*@|[^@/:]*(:\d+)?\?\w+=[^/]*@")
_CHOOSE_THE_DATA = ("user", "dbname", "database", "schema", "currentSchema", "search_path", "options")
_UNREADABLE_URL = (
    "The database URL cannot be read. Write it as postgresql://USER:PASSWORD@HOST:PORT/NAME, "
    "and percent-encode any @, / or % within a part."
)


def read_keywords(text: str) -> dict[str, str]:
    """As in `host=db password='a b'`."""
    parameters, position = {}, 0
    while position < len(text):
        pair = _PAIR.match(text, position)
        if not pair:
            raise SetupError(
                "The database's keywords cannot be read. Write them as in host=db dbname=muster, "
                "with single quotes around a value that has spaces."
            )
        parameters[pair[1]] = re.sub(r"(?s)\\(.)", r"\1", pair[2] or pair[3] or "")
        position = pair.end()
    return parameters


def read_url(text: str) -> dict[str, str]:
    url = _URL.fullmatch(text)
    if not url or _MISREAD_AT_SIGN.match(url["base"]) or "%00" in text:
        raise SetupError(_UNREADABLE_URL)
    try:
        base = libpq.parse("postgresql://" + url["base"].replace(" ", "%20"))  # As libpq did before 18.
        query = _read_query(url["query"], plus_is_a_space="+" in url["scheme"] or "jdbc" in url["scheme"])
    except (psycopg.Error, ValueError):
        raise SetupError(_UNREADABLE_URL) from None

    # Drivers disagree on which of the two counts, and the wrong one could be another database.
    for name in sorted(query.keys() & {*base, *(["port"] if "host" in base else [])}):
        if query[name] != base.get(name):
            raise SetupError(
                f"The database URL has `{name}` after the ?, where the part before the ? has settled it. "
                "Give the host, port, user, password and database all on one side."
            )
    return base | query


def _read_query(text: str, *, plus_is_a_space: bool) -> dict[str, str]:
    pairs = parse_qsl(text, keep_blank_values=True, errors="strict")
    if not plus_is_a_space:
        spaced, pairs = pairs, parse_qsl(text.replace("+", "%2B"), keep_blank_values=True)
        for name, _ in sorted(set(pairs) - set(spaced)):
            if name in _CHOOSE_THE_DATA:
                raise SetupError(
                    f"`{name}` in the database URL has a +, which drivers read in two ways. "
                    "Write %20 for a space, or %2B for a plus."
                )
    query = dict(pairs)
    if "database" in query:
        query.setdefault("dbname", query.pop("database"))
    # SQLAlchemy's way to list servers: ?host=a:1&host=b:2
    if servers := [value for name, value in pairs if name == "host" and re.fullmatch(r"[^/:]+:\d+", value)]:
        query |= libpq.parse(f"postgresql://{','.join(servers)}")
    return query
