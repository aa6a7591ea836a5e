"""The token that a client calls with, and where a new one comes from when that is refused."""

import asyncio
import logging
import os
import re
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from muster.client.transport import TOKEN_REMEDY
from muster.model.errors import SetupError

log = logging.getLogger("muster.client")

TokenSource = str | Callable[[], str]


class Credentials:
    """A token that cannot be replaced."""

    is_replaceable = False

    def __init__(self, token: str) -> None:
        self.token = token

    async def replace(self, refused: str) -> bool:
        """Whether there is now another token than `refused`."""
        return False

    async def newer_token(self) -> str | None:
        """Returns a new token from the source, without waiting for this one to be refused."""
        return None


class _Reread(Credentials):
    is_replaceable = True

    def __init__(self, read: Callable[[], str]) -> None:
        super().__init__(_checked(read()))
        self._read = read
        self._lock = threading.Lock()

    async def replace(self, refused: str) -> bool:
        await asyncio.to_thread(self._read_again, refused)
        return self.token != refused

    def _read_again(self, refused: str) -> None:
        with self._lock:  # Calls that are refused together ask once.
            if self.token != refused:
                return
            try:
                self.token = _checked(self._read())
            except Exception as error:
                # The message of any other error may quote a secret.
                cause = error if isinstance(error, SetupError) else f"It raised {type(error).__name__}."
                log.warning("The token could not be read again. %s", cause)


class _InFile(_Reread):
    async def newer_token(self) -> str | None:
        try:
            token = _checked(await asyncio.to_thread(self._read))
        except SetupError:  # The file may be half written.
            return None
        return None if token == self.token else token


def find_credentials(token: TokenSource | None) -> tuple[Credentials, str | None]:
    """Also returns the run's id, if the token is MUSTER_RUN_TOKEN."""
    if token is not None:
        return _Reread(token) if callable(token) else Credentials(_checked(token)), None
    token, file = variable("MUSTER_TOKEN"), variable("MUSTER_TOKEN_FILE")
    if token and file:
        raise SetupError("Both MUSTER_TOKEN and MUSTER_TOKEN_FILE are set. Unset one.")
    if file:
        return _InFile(partial(_read_file, Path(file).absolute())), None
    if token:
        return Credentials(_checked(token)), None
    return Credentials(_checked(variable("MUSTER_RUN_TOKEN"))), variable("MUSTER_RUN_ID") or None


def variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _read_file(path: Path) -> str:
    try:
        token = path.read_text(encoding="utf-8-sig")
    except OSError as error:  # The path is not quoted, since it may be a token in the wrong variable.
        raise SetupError(f"The file that MUSTER_TOKEN_FILE names cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise SetupError("The file that MUSTER_TOKEN_FILE names is not UTF-8 text.") from None
    if not token.strip():
        raise SetupError("The file that MUSTER_TOKEN_FILE names is empty.")
    return token


def _checked(token: object) -> str:
    if not isinstance(token, str):
        raise TypeError(
            f"`token` must be text, or a plain function that returns it, not {type(token).__name__}."
        )
    if not (token := token.strip()):
        raise SetupError(f"There is no token to call with. {TOKEN_REMEDY}")
    if not re.fullmatch(r"[!-~]+", token):
        raise SetupError(f"The token holds a space or another character that no token has. {TOKEN_REMEDY}")
    return token
