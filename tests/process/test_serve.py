"""Starting and stopping `muster serve`, and its other commands and routes."""

import asyncio
import re
import signal
import socket
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import graphql
import httpx
import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.gateway import complaint, run_cli
from tests.support.postgres import running_cluster
from tests.support.programs import free_port, run_program, succeeded
from tests.support.waiting import eventually
from tests.support.workers import register

CHANGES = "subscription { changes { cursor changes { __typename } } }"


async def status_of(gateway, path):
    return (await gateway.http.get(gateway.base_url + path)).status_code


async def test_the_schema_command_prints_what_is_served(client, tmp_path):
    printed = graphql.build_schema(succeeded(await run_cli("schema", cwd=tmp_path)))

    served = graphql.build_client_schema(await client.query(graphql.get_introspection_query()))
    assert graphql.find_breaking_changes(printed, served) == []
    assert graphql.find_breaking_changes(served, printed) == []
    assert list(tmp_path.iterdir()) == []


@pytest.mark.heavy
async def test_the_command_runs_as_a_module(tmp_path):
    printed = succeeded(await run_program(sys.executable, "-m", "muster.cli", "--help", cwd=tmp_path))
    assert "serve" in printed


async def test_by_default_it_serves_loopback_from_a_file_in_the_working_folder(start_gateway):
    gateway = await start_gateway(None)

    assert gateway.url == f"http://127.0.0.1:{gateway.port}/graphql"
    assert (gateway.directory / "muster.db").is_file()


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
async def test_health_routes_need_no_token(gateway, path):
    assert await status_of(gateway, path) == 200


@pytest.mark.parametrize("path", ["/", "/graphql"], ids=["dashboard", "graphiql"])
async def test_a_page_and_its_files_need_no_token(gateway, path):
    page = await gateway.http.get(gateway.base_url + path, headers={"Accept": "text/html"})

    files = re.findall(r'(?:src|href)="(static/[^"]+)"', page.text)
    assert {await status_of(gateway, f"/{file}") for file in files} == {200}


async def test_without_its_database_a_gateway_is_alive_but_not_ready(start_gateway):
    async with running_cluster() as cluster:
        gateway = await start_gateway(cluster.url())
        client = await gateway.tenant().client()

        async def readiness_is(status):
            return await status_of(gateway, "/readyz") == status

        await cluster.stop()
        await eventually(lambda: readiness_is(503))
        assert await status_of(gateway, "/healthz") == 200

        await cluster.start()
        await eventually(lambda: readiness_is(200))
        await register(client)


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
async def test_a_signal_ends_open_streams_and_exits_cleanly(start_gateway, database, stop_signal):
    # The grace period outlasts the test's patience, so idle streams must not be waited for.
    gateway = await start_gateway(database, settings={"gateway": {"shutdown_grace_ms": 60_000}})
    client = await gateway.tenant().client()

    async with client.subscribe(CHANGES) as over_socket, client.sse(CHANGES):
        assert await gateway.stop(stop_signal) == 0
        with pytest.raises(ConnectionClosed) as closed:
            await over_socket.next_batch()

    assert closed.value.rcvd.code in {1001, 1012}
    assert "Traceback" not in gateway.output()


async def test_a_stalled_request_delays_shutdown_only_for_the_grace_period(start_gateway, sqlite_file):
    gateway = await start_gateway(sqlite_file, settings={"gateway": {"shutdown_grace_ms": 200}})
    client = await gateway.tenant().client()
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    try:
        writer.write(
            f"POST /graphql HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {client.token}\r\n"
            "Content-Type: application/json\r\nContent-Length: 100\r\nExpect: 100-continue\r\n\r\n".encode()
        )
        assert b"100 Continue" in await reader.readline()  # The gateway now waits for the body.

        assert await gateway.stop() == 0
    finally:
        writer.close()
    assert "Traceback" not in gateway.output()


async def test_requests_that_a_shutdown_cuts_off_are_counted_in_one_line(start_gateway, sqlite_file):
    gateway = await start_gateway(sqlite_file, settings={"gateway": {"shutdown_grace_ms": 1_000}})
    client = await gateway.tenant().client()
    await register(client, "builder")

    with closing(sqlite3.connect(sqlite_file)) as other:
        other.execute("BEGIN IMMEDIATE")
        writes = asyncio.gather(*(register(client, name) for name in "abc"), return_exceptions=True)
        await client.query("{ __typename }")
        stopping = asyncio.create_task(gateway.stop())
        assert all(isinstance(each, httpx.TransportError) for each in await writes)

    assert await stopping == 0
    assert "Traceback" not in gateway.output()
    assert "ERROR" not in gateway.output()
    assert gateway.output().count("Cutting off requests that are still open") == 1


@pytest.mark.smoke
async def test_an_acknowledged_write_survives_a_kill(start_gateway, database):
    gateway = await start_gateway(database)
    client = await gateway.tenant().client()
    await register(client, "builder")

    await gateway.kill()
    await gateway.restart()

    assert await client.query('{ worker(id: "builder") { id } }') == {"worker": {"id": "builder"}}


async def test_a_port_in_use_is_named_and_does_not_cost_the_first_token(start_gateway, sqlite_file):
    with socket.create_server(("127.0.0.1", 0)) as occupant:
        port = occupant.getsockname()[1]
        message = complaint(await run_cli("serve", "--database", sqlite_file, "--port", port))

    assert str(port) in message
    assert "in use" in message
    assert "token" in (await start_gateway(sqlite_file)).stdout()


async def test_a_port_out_of_range_is_named():
    assert "port" in complaint(await run_cli("serve", "--port", "70000"))


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("mysql://muster:s3cret@127.0.0.1/muster", "mysql"),
        ("postgresql://muster:s3cret@127.0.0.1:eighty/muster", "port must be a number"),
        ("no/such/folder/muster.db", "no/such/folder"),
    ],
)
async def test_a_bad_database_location_is_explained_without_its_password(location, cause):
    message = complaint(await run_cli("serve", "--port", "0", "--database", location))

    assert cause in message
    assert "s3cret" not in message


async def test_a_file_that_is_no_database_is_refused_untouched(sqlite_file):
    notes = "These are notes, not a database.\n" * 50
    Path(sqlite_file).write_text(notes)

    assert "not a database" in complaint(await run_cli("serve", "--port", "0", "--database", sqlite_file))
    assert Path(sqlite_file).read_text() == notes


async def test_an_unreachable_server_is_named_without_its_password():
    port = free_port()
    url = f"postgresql://muster:s3cret@127.0.0.1:{port}/muster"

    message = complaint(await run_cli("serve", "--port", "0", "--database", url))

    assert str(port) in message
    assert "s3cret" not in message


async def test_a_wrong_password_is_explained_without_being_shown(postgres):
    url = f"postgresql://muster:s3cret@127.0.0.1:{postgres.port}/postgres"

    message = complaint(await run_cli("serve", "--port", "0", "--database", url))

    assert "password authentication failed" in message
    assert "s3cret" not in message


async def test_a_missing_database_is_named(postgres):
    message = complaint(await run_cli("serve", "--port", "0", "--database", postgres.url("absent")))
    assert '"absent" does not exist' in message


async def test_a_url_is_taken_as_hosting_providers_print_it(embed_gateway, postgres, cleanup):
    url = await cleanup.enter_async_context(postgres.database())
    gateway = await embed_gateway(url.replace("postgresql://", "postgres://") + "?sslmode=disable")

    await register(await gateway.tenant().client())


async def test_a_sqlite_url_names_a_file(call_cli, sqlite_file):
    url = f"sqlite:///{sqlite_file}"
    succeeded(await call_cli("token", "create", "--principal", "monitor", "--database", url))

    assert "monitor" in succeeded(await call_cli("token", "list", "--database", sqlite_file))


async def test_the_log_names_the_database_without_its_password(start_gateway, database, postgres):
    gateway = await start_gateway(database)

    assert f"The database is {database.replace(f':{postgres.password}', '')}" in gateway.stderr()
    assert postgres.password not in gateway.output()
