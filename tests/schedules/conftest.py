from datetime import UTC, datetime

import pytest

from muster.store.database.clock import Clock, PostgresClock


@pytest.fixture
def clock(monkeypatch):
    """The time of every embedded gateway. It runs on from wherever it is set."""
    real_now = Clock().now

    class Settable:
        def set(self, text):
            self.offset = datetime.fromisoformat(text).replace(tzinfo=UTC) - real_now()

    settable = Settable()
    settable.set("2030-01-01T12:00:10")
    for kind in (Clock, PostgresClock):
        monkeypatch.setattr(kind, "now", lambda _: real_now() + settable.offset)
    return settable
