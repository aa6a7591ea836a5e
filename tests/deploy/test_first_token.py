"""Where the first token goes when the output of `muster serve` is kept as a log."""

import asyncio
import re
import stat
from pathlib import Path

import pytest

from tests.support.client import Client
from tests.support.gateway import MUSTER, run_cli
from tests.support.images import ROOT
from tests.support.programs import succeeded

ADMIN = {"viewer": {"principal": "admin"}}


@pytest.fixture
def as_in_the_image():
    """The Dockerfile's variables, but for where it listens."""
    variables = dict(re.findall(r"(?m)^ +(MUSTER_\w+)=(\S+)", (ROOT / "Dockerfile").read_text()))
    return variables | {"MUSTER_HOST": "127.0.0.1"}


@pytest.fixture
def under_systemd(tmp_path):
    """Makes a `muster` that is told, as systemd.exec(5) describes, that this file is the journal."""

    def program(journal):
        script = tmp_path / "service"
        script.write_text(
            f'#!/bin/sh\nexport JOURNAL_STREAM=$(stat -L -c %d:%i {journal})\nexec {MUSTER} "$@"\n'
        )
        script.chmod(0o755)
        return script

    return program


@pytest.fixture
def sqlite_file(tmp_path):
    return str(tmp_path / "fleet.db")


def named_file(gateway):
    [path] = re.findall(r"(?m)^This database is new\..* is in (.+)$", gateway.stdout())
    return Path(path)


async def viewer(gateway, secret):
    return await Client(gateway, secret.strip()).query("{ viewer { principal } }")


async def test_the_image_writes_it_once_to_a_private_file(start_gateway, as_in_the_image):
    gateway = await start_gateway(None, env=as_in_the_image)
    assert "mst_" not in gateway.output()
    path = named_file(gateway)
    secret = path.read_text()

    assert path == gateway.directory / "muster.first-token"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600

    path.unlink()
    await gateway.restart()

    assert await viewer(gateway, secret) == ADMIN
    assert not list(gateway.directory.glob("*first-token*"))


async def test_it_is_kept_out_of_the_journal(start_gateway, database, under_systemd):
    gateway = await start_gateway(database, program=under_systemd("/proc/$$/fd/1"))

    assert "mst_" not in gateway.output()
    assert await viewer(gateway, named_file(gateway).read_text()) == ADMIN


async def test_it_is_printed_for_a_program_that_only_inherited_the_journals_variable(
    start_gateway, under_systemd
):
    gateway = await start_gateway(None, program=under_systemd("/dev/null"))

    [secret] = re.findall(r"mst_\S+", gateway.stdout())
    assert await viewer(gateway, secret) == ADMIN


async def test_the_file_of_a_deleted_database_is_replaced_and_opens_nothing(
    start_gateway, sqlite_file, as_in_the_image
):
    path, stale = Path(sqlite_file).with_suffix(".first-token"), "mst_" + "a" * 43
    path.write_text(stale)
    path.chmod(0o644)

    gateway = await start_gateway(sqlite_file, env=as_in_the_image)

    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert await viewer(gateway, path.read_text()) == ADMIN
    assert (await Client(gateway, stale).post("{ viewer { principal } }")).status_code == 401


async def test_gateways_that_start_together_leave_one_file_that_works(
    start_gateway, database, as_in_the_image
):
    gateways = await asyncio.gather(*(start_gateway(database, env=as_in_the_image) for _ in range(3)))

    [winner] = [gateway for gateway in gateways if "is new" in gateway.stdout()]
    path = named_file(winner)
    folders = {path.parent, *(gateway.directory for gateway in gateways)}
    assert [file for folder in folders for file in folder.glob("*first-token*")] == [path]
    assert await viewer(winner, path.read_text()) == ADMIN


async def test_where_the_file_cannot_be_written_it_serves_and_gives_the_remedy(
    start_gateway, sqlite_file, as_in_the_image
):
    obstacle = Path(sqlite_file).with_suffix(".first-token")
    obstacle.mkdir()

    gateway = await start_gateway(sqlite_file, env=as_in_the_image)

    assert "mst_" not in gateway.output()
    assert list(obstacle.parent.glob("*first-token*")) == [obstacle]
    [remedy] = re.findall(rf"{obstacle}.*`muster (token create .+)`", gateway.stderr())
    secret = succeeded(await run_cli(*remedy.split(), "--database", sqlite_file))
    assert await viewer(gateway, secret) == ADMIN
