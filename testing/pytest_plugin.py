"""The fixtures that pytest finds through the `pytest11` entry point."""

from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING

import pytest

from muster.testing.gateways import Endpoint, running_gateway

if TYPE_CHECKING:
    from muster.client import Client, SyncClient


@pytest.fixture
def muster_gateway() -> Iterator[Endpoint]:
    """The `url` and `token` of a new Muster gateway, on a scratch database."""
    with running_gateway() as endpoint:
        yield endpoint


@pytest.fixture
def muster(request: pytest.FixtureRequest) -> "Client":
    """A client of `muster_gateway`, for an async test.

    It works with pytest-asyncio in either mode and any loop scope, and with anyio, whose Trio variant of a
    test is skipped. A project's own fixture of this name takes its place.
    """
    # A client's connections belong to one event loop, so the test's own plugin must open and close it.
    client: Client = request.getfixturevalue(_client_fixture_for(request))
    return client


@pytest.fixture
def muster_sync(muster_gateway: Endpoint) -> Iterator["SyncClient"]:
    """A blocking client of `muster_gateway`, for a plain test."""
    from muster.client import connect_sync  # noqa: PLC0415

    with connect_sync(*muster_gateway) as client:
        yield client


@pytest.fixture
async def _muster_on_anyio(muster_gateway: Endpoint) -> AsyncIterator["Client"]:
    from muster.client import connect  # noqa: PLC0415

    async with connect(*muster_gateway) as client:
        yield client


def _client_fixture_for(request: pytest.FixtureRequest) -> str:
    plugins, is_for_anyio = request.config.pluginmanager, "anyio_backend" in request.fixturenames
    # In auto mode, pytest-asyncio adds this mark itself.
    if plugins.has_plugin("asyncio") and (mark := request.node.get_closest_marker("asyncio")):
        if is_for_anyio:  # One plugin would run the test, and the other might run its fixtures.
            pytest.fail(
                "Both pytest-asyncio and anyio claim this test, so `muster` cannot tell its event loop. "
                "Use one of the two: with anyio, set `asyncio_mode = strict`.",
                pytrace=False,
            )
        loop_scope = mark.kwargs.get("loop_scope") or _default_loop_scope(request.config)
        plugins.import_plugin("muster.testing.asyncio_fixtures")
        return f"_muster_on_{loop_scope}_loop"
    if is_for_anyio:
        if request.getfixturevalue("anyio_backend_name") != "asyncio":
            pytest.skip("Muster's client runs on asyncio alone.")
        return "_muster_on_anyio"
    pytest.fail(
        "The fixture `muster` is for an async test that pytest-asyncio or anyio runs. Mark the test with "
        "`pytest.mark.asyncio` or `pytest.mark.anyio`, or use the fixture `muster_sync`.",
        pytrace=False,
    )


def _default_loop_scope(config: pytest.Config) -> str:
    try:
        return str(config.getini("asyncio_default_test_loop_scope"))
    except ValueError:
        pytest.fail("The fixture `muster` needs pytest-asyncio 0.26 or later. Upgrade it.", pytrace=False)
