"""A wall clock that the harness can step. As when a real one is set, timers go on undisturbed."""

import mmap
from datetime import UTC, datetime, timedelta
from pathlib import Path

from muster.store.database.clock import Clock
from tests.support.programs import require_program, run_program, succeeded

SOURCE = Path(__file__).with_name("stepped_clock.c")


class SteppedClock:
    """Its offset is a 64-bit number in a file, which each process that follows it maps into memory."""

    def __init__(self, file):
        self._file = file
        file.write_bytes(bytes(8))
        file.chmod(0o644)

    def step(self, seconds):
        self._mapped_offset()[0] += seconds

    async def environment(self):
        """The variables that make PostgreSQL follow it. Gateways then follow PostgreSQL."""
        library = self._file.with_suffix(".so")
        succeeded(await run_program(require_program("gcc"), "-shared", "-fPIC", "-o", library, SOURCE))
        library.chmod(0o755)
        return {"LD_PRELOAD": library, "STEPPED_CLOCK": self._file}

    def patch_muster(self):
        """Make a gateway on SQLite follow it."""
        offset = self._mapped_offset()
        Clock.now = lambda _: datetime.now(UTC) + timedelta(seconds=offset[0])

    def _mapped_offset(self):
        with self._file.open("r+b") as file:
            return memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
