"""Sees what an embedded gateway does: its statements, its writes and its waiting calls."""

import asyncio

from tests.support.statements import statements_sent
from tests.support.waiting import eventually


def statements_of(tenant):
    """Yield a list that gains the text of each statement that is run for the tenant."""
    return statements_sent(lambda sent: sent.tenant == tenant.name)


async def until_sockets(gateway, count):
    """A call that waits counts as a socket."""
    await eventually(lambda: gateway.app.service.admission.sockets.total == count)


async def until_quiet(gateway):
    """Until no write has been waiting for several looks in a row, so that a chain of them has ended."""
    writer, looks = gateway.app.service.fleet.store.writer, 0

    def has_stayed_quiet():
        nonlocal looks
        looks = 0 if writer.waiting else looks + 1
        return looks > 4

    await eventually(has_stayed_quiet)


async def abandon(calls):
    for call in calls:
        call.cancel()
    await asyncio.gather(*calls, return_exceptions=True)
