"""Gives a new database its first token: one that its operator chose, or a new one that is handed over."""

import logging
import os
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

from muster.fleet.background.loops import through_outages
from muster.fleet.fleet import Fleet
from muster.fleet.tokens import FIRST_PRINCIPAL, Tokens, new_secret
from muster.model.callers import Scope
from muster.model.errors import SetupError
from muster.store.database.address import SqliteAddress

log = logging.getLogger(__name__)

# A dot would make it a JWT.
_SECRET = re.compile(r"[A-Za-z0-9_+/=-]{20,256}")


async def install_first_token(tokens: Tokens, path: Path) -> None:
    """The file is read only for a new database, so it may be taken away afterwards."""
    if not await tokens.any_issued():
        await tokens.create_first(_read(path))


async def hand_over_first_token(fleet: Fleet, *, may_print: bool) -> None:
    """If the database has never had a token, makes one, and prints it or saves it in a private file."""
    if await through_outages(fleet.tokens.any_issued):
        return
    secret, news = new_secret(), "This database is new. Its first token has every scope, and is"
    if may_print and not _is_output_the_journal():
        if await _issue(fleet.tokens, secret):
            print(f"{news} shown only now:\n{secret}")
        return
    address = fleet.store.database.address
    beside = address.path if isinstance(address, SqliteAddress) else Path.cwd() / "muster"
    path = beside.with_suffix(".first-token")
    try:
        if await _issue_into(path, fleet.tokens, secret):
            print(f"{news} in {path}")
    except OSError as error:
        scopes = " ".join(f"--scope {scope.lower()}" for scope in Scope)
        log.error(
            "The first token cannot be written to %s: %s. Make one with `muster token create %s`.",
            *(path, error.strerror, f"--principal {FIRST_PRINCIPAL} {scopes}"),
        )


def _is_output_the_journal() -> bool:
    """systemd names the journal's stream by device and inode, since a child inherits the variable."""
    if stream := os.environ.get("JOURNAL_STREAM"):
        output = os.fstat(sys.stdout.fileno())
        return stream == f"{output.st_dev}:{output.st_ino}"
    return False


async def _issue(tokens: Tokens, secret: str) -> bool:
    """False if another gateway was first."""
    await through_outages(partial(tokens.create_first, secret))
    # Looked up, because an attempt that seemed to fail may have been committed.
    return await through_outages(partial(tokens.find, secret)) is not None


async def _issue_into(path: Path, tokens: Tokens, secret: str) -> bool:
    """The secret is on disk before it is valid, and takes its name only if this gateway was first."""
    descriptor, name = tempfile.mkstemp(prefix=f"{path.name}.", dir=path.parent)  # With mode 600.
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "w") as file:
            print(secret, file=file, flush=True)
            os.fsync(descriptor)
        if is_first := await _issue(tokens, secret):
            draft.replace(path)  # noqa: ASYNC240 - Nothing is served yet.
        return is_first
    finally:
        draft.unlink(missing_ok=True)  # noqa: ASYNC240


def _read(path: Path) -> str:
    where = f"gateway.first_token_file: {path}"
    try:
        secret = path.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        if _looks_like_a_token(path):
            raise SetupError(
                f"gateway.first_token_file cannot be read: {error.strerror}. Its value looks like a token, "
                "so it is not shown. Give the path of a file that holds the token."
            ) from None
        raise SetupError(f"{where} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SetupError(f"{where} is not UTF-8 text.") from None
    if not _SECRET.fullmatch(secret):
        raise SetupError(
            f"{where} must hold one token of 20 to 256 letters, digits or `_+/=-`, "
            "such as `openssl rand -hex 32` prints."
        )
    return secret


def _looks_like_a_token(path: Path) -> bool:
    """Base64 has slashes too, so a path is told by its first part being there."""
    first = Path(*path.parts[: 2 if path.is_absolute() else 1])
    return bool(_SECRET.fullmatch(str(path).strip())) and not os.path.exists(first)  # noqa: PTH110
