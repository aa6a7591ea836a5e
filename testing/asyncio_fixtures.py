"""A client on each event loop that pytest-asyncio may run a test on. Loaded when a test needs one."""

from collections.abc import AsyncIterator
from typing import Literal

import pytest_asyncio

from muster.client import Client, connect
from muster.testing.gateways import Endpoint


def _client_on(loop_scope: Literal["function", "class", "module", "package", "session"]) -> object:
    @pytest_asyncio.fixture(loop_scope=loop_scope)
    async def client(muster_gateway: Endpoint) -> AsyncIterator[Client]:
        async with connect(*muster_gateway) as opened:
            yield opened

    return client


_muster_on_function_loop = _client_on("function")
_muster_on_class_loop = _client_on("class")
_muster_on_module_loop = _client_on("module")
_muster_on_package_loop = _client_on("package")
_muster_on_session_loop = _client_on("session")
