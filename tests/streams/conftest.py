import pytest


@pytest.fixture
def subscribe(client, transport):
    """Opens a stream as `client`, in a test marked `on_each_transport`."""
    return getattr(client, transport)
