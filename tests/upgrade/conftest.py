from contextlib import aclosing

import pytest

from tests.support.gateway import Gateway
from tests.support.programs import free_port


@pytest.fixture
def database(empty_database):
    """An earlier release makes the tables."""
    return empty_database


@pytest.fixture
def launch(cleanup, tmp_path_factory):
    """Starts today's gateway, without waiting for it to serve."""

    async def launch(database, port=None, **options):
        port = port or free_port()
        gateway = Gateway(tmp_path_factory.mktemp("gateway"), database, port=port, **options)
        await cleanup.enter_async_context(aclosing(gateway))
        await gateway.launch()
        gateway.serve_at(f"http://127.0.0.1:{port}", port)
        cleanup.callback(lambda: print(gateway.output()))
        return gateway

    return launch
