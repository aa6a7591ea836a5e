"""Keeps the pools in the database equal to the settings file, but never to a part of it."""

import asyncio
import logging
import time
from pathlib import Path
from typing import NoReturn

from muster.fleet.background.loops import surviving, wait_at_most
from muster.fleet.fleet import Fleet
from muster.fleet.pools import admin
from muster.gateway.settings.file import parse_settings, read_content
from muster.gateway.settings.pools import load_pools, pools_in
from muster.gateway.settings.truncation import Completeness, FileVersion, completeness_of
from muster.model.errors import SetupError
from muster.model.pools import DeclaredPool

log = logging.getLogger(__name__)

CHECK_SECONDS = 0.5
_DOUBT_SECONDS = 10


class PoolFile:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._asked = asyncio.Event()
        self._at_start = _parsed(path, read_content(path)) if path else None
        self._applied: FileVersion | None = None
        self.declared = self._at_start.pools if self._at_start else load_pools(None)

        # Content, and not a time or an inode, since each way of saving treats those differently.
        self._seen: bytes | str = self._at_start.content if self._at_start else b""
        """The content at the last check, or why there was none."""
        self._seen_since = time.monotonic()
        self._due_at: float | None = None
        """When to judge what was seen, unless it changes first."""

    async def declare(self, fleet: Fleet) -> None:
        committed = await admin.declared_pools(fleet)
        version = self._at_start
        if version and (not committed or self._accepts(version, committed, is_asked=False)):
            await self._apply(fleet, version)
        else:
            # A gateway with no file, or with part of one, has nothing to say against the pools that exist.
            await admin.declare_new(fleet, self.declared if version or not committed else ())
        await admin.resume_after_shutdown(fleet)

    def ask_for_reload(self) -> None:
        self._asked.set()

    async def keep_reloading(self, fleet: Fleet) -> NoReturn:
        """Reloads at once when asked to, and otherwise once a change has been seen twice."""
        while True:
            await wait_at_most(CHECK_SECONDS, self._asked)
            is_asked = self._asked.is_set()
            self._asked.clear()
            if self._path:
                # If the database is away, the reload stays due.
                with surviving("Reloading the pools"):
                    await self._check(fleet, self._path, is_asked=is_asked)

    async def _check(self, fleet: Fleet, path: Path, *, is_asked: bool) -> None:
        seen, now = await asyncio.to_thread(_content_or_error, path), time.monotonic()
        has_changed = seen != self._seen
        if has_changed:
            self._seen, self._seen_since = seen, now
        if has_changed or is_asked:
            self._due_at = now
        if is_asked or (not has_changed and self._due_at is not None and self._due_at <= now):
            try:
                if isinstance(seen, str):
                    raise SetupError(seen)
                version = await asyncio.to_thread(_parsed, path, seen)
            except SetupError as error:
                self._due_at = None
                log.error("The pools stay as they were, as their settings are invalid: %s", error)
                return
            if self._accepts(version, await admin.declared_pools(fleet), is_asked=is_asked):
                await self._apply(fleet, version)
                log.info("Reloaded the pools from %s", path)

    def _accepts(self, version: FileVersion, committed: list[DeclaredPool], *, is_asked: bool) -> bool:
        """Whether to apply `version`. If not, logs why, and notes when to judge it again."""
        completeness = completeness_of(version, self._applied, committed)
        trusted_at = self._seen_since + _DOUBT_SECONDS
        if not version.keys and version.pools != committed and not version.content.lstrip().startswith(b"{"):
            due_at, why = None, "holds no settings. To remove every pool, write `pools: {}` in it"
        elif completeness is Completeness.CUT:
            due_at, why = None, "seems cut off within its last line. If it is whole, end it with a line break"
        elif completeness is Completeness.DOUBTFUL and not is_asked and time.monotonic() < trusted_at:
            due_at, why = trusted_at, f"may be half written. It applies once unchanged for {_DOUBT_SECONDS} s"
        else:
            return True
        self._due_at = due_at
        log.warning("The pools stay as they were, as %s %s.", version.path, why)
        return False

    async def _apply(self, fleet: Fleet, version: FileVersion) -> None:
        self.declared = version.pools  # First, since a shutdown may come between their commits.
        await admin.declare(fleet, version.pools)
        self._applied, self._due_at = version, None


def _content_or_error(path: Path) -> bytes | str:
    try:
        return read_content(path)
    except SetupError as error:
        return str(error)


def _parsed(path: Path, content: bytes) -> FileVersion:
    keys = parse_settings(path, content)
    return FileVersion(path, content, keys, pools_in(path, keys))
