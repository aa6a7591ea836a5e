"""Keeps the pools in the database equal to the settings file."""

import asyncio
import logging
from pathlib import Path
from typing import NoReturn

from muster.fleet.background.loops import surviving, wait_at_most
from muster.fleet.fleet import Fleet
from muster.fleet.pools import operating
from muster.gateway.settings.pools import load_pools
from muster.model.errors import SetupError

log = logging.getLogger(__name__)

_CHECK_SECONDS = 0.5


class PoolFile:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._last_seen = self._version()
        self._loaded: tuple[int, ...] | None = self._last_seen
        self._asked = asyncio.Event()
        self.declared = load_pools(path)

    async def declare(self, fleet: Fleet) -> None:
        # A gateway that was given no file has nothing to say against the pools that another declared.
        if self._path or not await operating.all_pools(fleet):
            await operating.declare(fleet, self.declared)
        await operating.resume_after_shutdown(fleet)

    def ask_for_reload(self) -> None:
        self._asked.set()

    async def keep_reloading(self, fleet: Fleet) -> NoReturn:
        """Reloads at once when asked to, and otherwise when a look at the file shows a change."""
        while True:
            await wait_at_most(_CHECK_SECONDS, self._asked)
            is_asked = self._asked.is_set()
            self._asked.clear()
            version, last_seen = self._version(), self._last_seen
            self._last_seen = version
            # An editor empties a file before it writes it. So a version counts once it has been seen twice.
            has_changed = version == last_seen and version != self._loaded
            if self._path and (is_asked or has_changed):
                self._loaded = None  # If the database is away, a later look tries again.
                with surviving("Reloading the pools"):
                    await self._reload(fleet)
                    self._loaded = version

    async def _reload(self, fleet: Fleet) -> None:
        try:
            self.declared = await asyncio.to_thread(load_pools, self._path)
            await operating.declare(fleet, self.declared)
            log.info("Reloaded the pools from %s", self._path)
        except SetupError as error:
            log.error("The pools stay as they were, as their settings are invalid: %s", error)

    def _version(self) -> tuple[int, ...]:
        """Empty where there is no file."""
        try:
            status = self._path.stat() if self._path else None
        except OSError:
            return ()
        return (status.st_ino, status.st_mtime_ns, status.st_size) if status else ()
