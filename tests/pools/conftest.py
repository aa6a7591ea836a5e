"""Real machines for pools. Tests share them: one that stops an sshd starts its own."""

import pytest

from tests.support.containers import container_engine
from tests.support.sshd import running_sshd


@pytest.fixture(scope="session")
async def sshd(tmp_path_factory):
    async with running_sshd(tmp_path_factory.mktemp("sshd")) as sshd:
        yield sshd


@pytest.fixture(scope="session")
async def containers():
    async with container_engine() as containers:
        yield containers
