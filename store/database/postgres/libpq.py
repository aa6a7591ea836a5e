"""Asks libpq what an address means: its syntax, variables, service files and password file."""

from collections.abc import Mapping
from typing import NamedTuple

from psycopg import pq
from psycopg.conninfo import make_conninfo

from muster.model.errors import SetupError

KEYWORDS = frozenset(option.keyword.decode() for option in pq.Conninfo.parse(b""))

# libpq resolves an address only as it starts to connect. This value stops it after that, before it dials.
_STOP = "do-not-dial"


class Resolved(NamedTuple):
    parameters: dict[str, str]
    password: str
    """For the first host, whether it was given or stands in the password file."""


def parse(url: str) -> dict[str, str]:
    return _values(pq.Conninfo.parse(url.encode()))


def resolve(given: Mapping[str, str]) -> Resolved:
    """Fills in what the address leaves out, and refuses the values that `psql` would."""
    attempt = pq.PGconn.connect_start(make_conninfo(**{**given, "target_session_attrs": _STOP}).encode())
    try:
        if _STOP not in (complaint := attempt.get_error_message()):
            raise SetupError(f"The database's address cannot be used: {complaint}")
        parameters = _values(attempt.info)
        del parameters["target_session_attrs"]
        return Resolved(parameters, attempt.password.decode())
    finally:
        attempt.finish()


def _values(options: list[pq.ConninfoOption]) -> dict[str, str]:
    return {option.keyword.decode(): option.val.decode() for option in options if option.val}
