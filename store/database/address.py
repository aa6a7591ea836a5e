"""Tells what an operator gives as `--database`: a SQLite file, or an address of PostgreSQL."""

import os
import re
from pathlib import Path

import sqlalchemy as sa

from muster.model.errors import SetupError
from muster.model.records import record
from muster.store.database.postgres.address import PostgresAddress, parse_postgres

__all__ = ["FORMS", "PostgresAddress", "SqliteAddress", "parse_address", "require_existing"]

FORMS = "Give a file's path, sqlite:///PATH, or postgresql://USER:PASSWORD@HOST:PORT/NAME."
# The text may hold a password, so it is not repeated.
_UNREADABLE = f"The database URL cannot be read. {FORMS}"
_SCHEME = re.compile(r"(?:jdbc:)?(\w+)(?:\+\w+)?://")
_KEYWORDS = re.compile(
    r"(^|[\s;'\"])(host|hostaddr|port|dbname|database|user|password|passfile|service|sslmode|options)\s*=",
    re.IGNORECASE,
)
_BROKEN_URL = re.compile(r"(jdbc|postgres|postgresql)(:|//)|[^/]+:[^/]*@|[\w.-]+:\d+(/|$)")


@record
class SqliteAddress:
    path: Path
    warnings: tuple[str, ...] = ()

    def __str__(self) -> str:
        # A file that was named by mistake for a server may have a password in its name.
        return re.sub(r"(?is)(password\s*=|:(?=[^/]*@)).*", r"\1...", str(self.path))


def parse_address(text: str) -> SqliteAddress | PostgresAddress:
    written, text = text, text.strip()
    if scheme := _SCHEME.match(text):
        return _from_url(scheme[1], text)
    has_keywords = _KEYWORDS.search(text) and not text.startswith(("/", "./", "../", "~"))
    if not (has_keywords or "://" in text or _BROKEN_URL.match(text)):
        return _sqlite(text)
    if os.path.isfile(text):  # noqa: PTH113 - Path.is_file raises on a long name, and quotes it.
        raise SetupError(
            "The database reads like a server's address, but a file has that name. Put ./ before it."
        )
    if not has_keywords:
        raise SetupError(_UNREADABLE)
    return parse_postgres(written, is_url=False)


def _from_url(backend: str, text: str) -> SqliteAddress | PostgresAddress:
    if backend in ("postgres", "postgresql"):
        return parse_postgres(text, is_url=True)
    if backend != "sqlite":
        raise SetupError(f"Muster runs on SQLite and PostgreSQL, not on {backend!r}. {FORMS}")
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise SetupError(_UNREADABLE) from None
    return _sqlite(url.database or "", *(f"`{name}` is ignored on SQLite." for name in url.query))


def _sqlite(path: str, *warnings: str) -> SqliteAddress:
    if path in ("", ":memory:"):
        raise SetupError(f"Muster keeps its data durably, so SQLite needs a file. {FORMS}")
    return SqliteAddress(Path(path).expanduser().absolute(), warnings)


def require_existing(address: SqliteAddress | PostgresAddress) -> None:
    """Opening a SQLite file creates it, which would hide a mistyped path."""
    if isinstance(address, SqliteAddress) and not address.path.is_file():
        raise SetupError(f"There is no database at {address}. Name yours with --database. {FORMS}")
