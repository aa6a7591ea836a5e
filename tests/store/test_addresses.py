"""Addresses of PostgreSQL, on a real one with TLS. The reference is `psql`."""

import os
import secrets
import socket
import string
from urllib.parse import quote

import pytest
from sqlalchemy import make_url, text

from muster.model.errors import SetupError
from muster.store.database.address import parse_address
from muster.store.database.database import Database
from muster.store.store import open_store
from tests.support.gateway import run_cli
from tests.support.pgbouncer import running_pgbouncer
from tests.support.postgres import running_cluster
from tests.support.programs import free_port, require_program, run_program, succeeded

PASSWORD = "p@ss/w:rd 'x' #?%"
SESSION = (
    "SELECT concat_ws(' ', current_user, current_database(), ssl, host(inet_server_addr()),"
    " current_setting('work_mem'), nullif(current_setting('application_name'), 'psql'))"
    " FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
)
URL = "postgresql://app:{secret}@localhost:{port}/fleet"
JDBC = "jdbc:postgresql://localhost:{port}/fleet?user=app&password={secret}"
LOGIN = "user=app password={quoted} dbname=fleet"


@pytest.fixture(scope="module")
async def cluster():
    async with running_cluster(every_way=True) as cluster:
        await cluster.execute(f"CREATE ROLE app LOGIN PASSWORD $${PASSWORD}$$")
        await cluster.execute("CREATE DATABASE fleet OWNER app")
        yield cluster


@pytest.fixture
def fill(cluster, tmp_path, monkeypatch):
    """Fills in an address, in a home folder of its own that has a password file and a service file."""
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    passwords, escaped = tmp_path / "passwords", PASSWORD.replace(":", r"\:")
    passwords.write_text(f"# the fleet\nelsewhere:*:*:*:wrong\nlocalhost:*:fleet:app:{escaped}\n")
    passwords.chmod(0o600)
    service = f"[fleet]\nhost=localhost\nport={cluster.port}\nuser=app\ndbname=fleet\npassfile={passwords}\n"
    (tmp_path / ".pg_service.conf").write_text(service)
    values = {
        "port": cluster.port,
        "closed": free_port(),
        "secret": quote(PASSWORD, safe=""),
        "quoted": "'" + PASSWORD.replace("'", r"\'") + "'",
        "password": PASSWORD,
        "sockets": cluster.directory,
        "encoded_sockets": quote(str(cluster.directory), safe=""),
        "roots": cluster.directory / "server.crt",
        "passwords": passwords,
    }
    return lambda template: template.format(**values)


async def session_of_muster(address):
    async with open_store(address) as store:
        return (await store.database.read(lambda sql: sql.scalar(text(SESSION)))).strip()


async def psql(address):
    options = ("--no-psqlrc", "--no-password", "--tuples-only", "--no-align", "--command", SESSION)
    return await run_program(require_program("psql"), *options, address)


async def session_of_psql(address):
    return succeeded(await psql(address)).strip()


@pytest.mark.parametrize(
    "address",
    [
        URL,
        "postgres://app:{secret}@[::1]:{port}/fleet",
        URL + "?sslmode=disable",
        URL + "?sslmode=verify-full&sslrootcert={roots}",
        URL + "?sslmode=require&channel_binding=require&sslrootcert={roots}",
        URL + "?application_name=a+b#c&ssl=true&",
        URL + "?requiressl=1",
        URL + "?connect_timeout=30&keepalives=1&keepalives_idle=30&tcp_user_timeout=9000",
        URL + "?application_name=front%20desk&options=-c%20work_mem%3D7MB",
        URL + "?client_encoding=UTF8&gssencmode=disable&sslcompression=0",
        "postgresql:///fleet?host=localhost&port={port}&user=app&password={secret}",
        "postgresql://app:{secret}@{encoded_sockets}:{port}/fleet",
        "postgresql://app:{secret}@/fleet?host={sockets}&port={port}",
        "postgresql://app:{secret}@127.0.0.1:{closed},[::1]:{port}/fleet?target_session_attrs=read-write",
        "postgresql://app@localhost:{port}/fleet?passfile={passwords}",
        "postgresql://?service=fleet",
        "host=localhost port={port} " + LOGIN,
        "  host = localhost\n port = {port}\tapplication_name='front desk' " + LOGIN,
        "host={sockets} port={port} " + LOGIN,
        "host=127.0.0.1,::1 port={closed},{port} target_session_attrs=prefer-standby " + LOGIN,
        "host=localhost hostaddr=::1 port={port} sslmode=verify-full sslrootcert={roots} " + LOGIN,
        "service=fleet sslmode=disable",
    ],
)
async def test_what_psql_connects_to_muster_connects_to(fill, tmp_path, address):
    files = set(tmp_path.iterdir())

    assert await session_of_muster(fill(address)) == await session_of_psql(fill(address))
    assert set(tmp_path.iterdir()) == files


async def test_the_variables_of_libpq_fill_in_the_rest(fill, monkeypatch):
    variables = {"PGHOST": "::1", "PGPORT": "{port}", "PGUSER": "app", "PGPASSWORD": "{password}"}
    for name, value in (variables | {"PGSSLMODE": "disable", "PGOPTIONS": "-c work_mem=9MB"}).items():
        monkeypatch.setenv(name, fill(value))

    assert await session_of_muster("dbname=fleet") == await session_of_psql("dbname=fleet")


@pytest.mark.parametrize(
    ("address", "same_as"),
    [
        ("postgresql+asyncpg://app:{secret}@localhost:{port}/fleet?ssl=require", "?sslmode=require"),
        ("postgresql+psycopg://app:{secret}@localhost:{port}/fleet?sslmode=disable", "?sslmode=disable"),
        (URL + "?ssl=false", "?sslmode=disable"),
        (JDBC + "&ApplicationName=front+desk", "?application_name=front%20desk"),
        ("postgresql+asyncpg://app:{secret}@/fleet?host=localhost:{port}&host=127.0.0.1:{closed}", ""),
        (
            JDBC + "&ApplicationName=desk&ssl=true&sslrootcert={roots}",
            "?sslmode=verify-full&sslrootcert={roots}&application_name=desk",
        ),
    ],
)
async def test_addresses_written_for_other_drivers_work(fill, address, same_as):
    assert await session_of_muster(fill(address)) == await session_of_psql(fill(URL + same_as))


async def test_the_systems_roots_vouch_for_the_server_by_name(fill, monkeypatch):
    address = fill(URL + "?sslrootcert=system")
    with pytest.raises(SetupError, match="certificate verify failed"):
        await session_of_muster(address)

    monkeypatch.setenv("SSL_CERT_FILE", fill("{roots}"))

    assert await session_of_muster(address) == await session_of_psql(fill(URL + "?sslmode=require"))
    with pytest.raises(SetupError, match="mismatch"):
        await session_of_muster(address.replace("localhost", "127.0.0.1"))
    with pytest.raises(SetupError, match="verify-full"):
        await session_of_muster(address + "&sslmode=require")


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("host=127.0.0.1 port={port} sslmode=verify-full sslrootcert={roots} " + LOGIN, "mismatch"),
        ("host=other hostaddr=::1 port={port} sslmode=verify-full sslrootcert={roots} " + LOGIN, "mismatch"),
        (URL + "?sslmode=verify-full", "sslrootcert=system"),
        (URL + "?sslmode=verify-ca", "sslrootcert=system"),
        ("host=localhost hostaddr=::1 port={port} sslmode=verify-full " + LOGIN, "sslrootcert=system"),
        (URL + "?sslmode=sometimes", "sslmode"),
        (URL + "?target_session_attrs=standby", "standby"),
        (URL + "?gssencmode=require", "gssencmode"),
        (URL + "?sslmod=require", "sslmod"),
        ("postgresql://app:{secret}@localhost:99999/fleet", "port"),
        ("postgresql://app:{secret}-not@localhost:{port}/fleet", "password authentication failed"),
        ("host=127.0.0.1,::1 port={closed} " + LOGIN, r"127\.0\.0\.1.*; \[::1\]"),
        ("host=localhost;port={port};password={secret}", "Separate keywords with spaces"),
        ("host=localhost password='{secret}", "single quotes"),
        ("service=nowhere", 'service "nowhere" not found'),
        (URL + "?connect_timeout=soon", "connect_timeout"),
        (URL + "?sslmode=", "sslmode"),
        (URL + "?sslmode=disable&channel_binding=require", "channel_binding"),
        (URL + "?application_name=%00", "cannot be read"),
        ("postgresql://app:{secret}%zz@localhost:{port}/fleet", "percent-encode"),
        ("postgresql://app:{secret}/more@localhost:{port}/fleet", "percent-encode"),
        ("host=localhost:{port} " + LOGIN, "has a port in it"),
    ],
)
async def test_what_psql_refuses_is_refused_with_the_cause_and_no_password(fill, address, cause):
    assert (await psql(fill(address))).returncode != 0

    with pytest.raises(SetupError, match=cause) as refusal:
        await session_of_muster(fill(address))

    assert PASSWORD not in str(refusal.value)
    assert fill("{secret}") not in str(refusal.value)


@pytest.mark.parametrize("parameter", ["connection_limit=5", "sslcert=/nowhere", "sslcompression=1"])
async def test_a_parameter_that_is_not_honoured_is_named(fill, parameter):
    finished = await run_cli("token", "list", "--database", fill(f"{URL}?{parameter}"))

    succeeded(finished)
    assert f"`{parameter.partition('=')[0]}`" in finished.stderr


@pytest.mark.parametrize("seconds", [1, 10, 0])
async def test_a_server_that_does_not_answer_is_passed_over(fill, seconds):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = f"{silent.getsockname()[1]},{{port}}"
        address = fill(f"host=127.0.0.1,::1 port={ports} connect_timeout={seconds} {LOGIN}")

        assert "::1" in await session_of_muster(address)


async def test_each_ip_address_of_a_name_is_tried(fill, cluster, monkeypatch):
    look_up = socket.getaddrinfo

    def two_addresses(host, *rest):
        hosts = ["127.0.0.2", "127.0.0.1"] if host == "localhost" else [host]
        return [place for each in hosts for place in look_up(each, *rest)]

    monkeypatch.setattr(socket, "getaddrinfo", two_addresses)
    with socket.create_server(("127.0.0.2", cluster.port)):
        assert "127.0.0.1" in await session_of_muster(fill(URL + "?sslmode=verify-full&sslrootcert={roots}"))


@pytest.mark.heavy
@pytest.mark.parametrize(
    "form",
    [
        "postgresql://{role}:a{character}b@localhost:{port}/fleet",
        "postgresql://{role}@localhost:{port}/fleet?password=a{character}b",
        "host=localhost port={port} dbname=fleet user={role} password=a{character}b",
        "host=localhost port={port} dbname=fleet user={role} password='a{character}b'",
    ],
)
async def test_each_character_of_a_password_means_what_it_does_to_psql(fill, cluster, form):
    role, compared = f"role_{secrets.token_hex(4)}", 0
    await cluster.execute(f"CREATE ROLE {role} LOGIN")

    for character in string.punctuation + " é\N{NO-BREAK SPACE}":
        await cluster.execute(f"ALTER ROLE {role} PASSWORD $$a{character}b$$")
        address = form.format(role=role, character=character, port=cluster.port)
        # psql would take a part of the password for a host, and look it up.
        if f"{role}:a" in address and character in "@/":
            with pytest.raises(SetupError, match="percent-encode"):
                parse_address(address)
        elif (await psql(address)).returncode == 0:
            database = Database(parse_address(address))
            assert role in await database.read(lambda sql: sql.scalar(text(SESSION))), character
            await database.close()
            compared += 1

    assert compared >= 30


@pytest.mark.parametrize(
    ("address", "variables", "remedy"),
    [
        (URL + "?dbname=postgres", {}, "all on one side"),
        (URL + "?port=1", {}, "all on one side"),
        (URL + "?host={sockets}", {}, "all on one side"),
        ("postgresql://app:{secret}@localhost/fleet?port={port}", {}, "all on one side"),
        ("postgresql://localhost:{port}?user=app&password=a@b", {}, "percent-encode"),
        (URL + "?schema=a+b", {}, "%2B"),
        (URL, {"PGSERVICE": "fleet"}, "Unset the variable"),
        (URL, {"PGHOSTADDR": "::1"}, "Unset the variable"),
        ("host=localhost port={port} user=app dbname=''", {"PGDATABASE": "fleet"}, "Give it a value"),
    ],
)
async def test_an_address_that_could_mean_two_databases_is_refused_with_its_remedy(
    fill, monkeypatch, address, variables, remedy
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    with pytest.raises(SetupError, match=remedy):
        await session_of_muster(fill(address))


@pytest.fixture(params=["address", "service file", "variable"])
def asking_for(request, fill, tmp_path, monkeypatch):
    """Gives an address that has a parameter in one of the three places where libpq looks."""

    def address(name, variable, value):
        if request.param == "variable":
            monkeypatch.setenv(variable, value)
        elif request.param == "service file":
            with (tmp_path / ".pg_service.conf").open("a") as services:
                services.write(f"{name}={value}\n")
        return "service=fleet" + (f" {name}={value}" if request.param == "address" else "")

    return address


@pytest.mark.parametrize(
    ("name", "variable", "value"),
    [
        ("require_auth", "PGREQUIREAUTH", "scram-sha-256"),
        ("requirepeer", "PGREQUIREPEER", "postgres"),
        ("gssencmode", "PGGSSENCMODE", "require"),
        ("sslcertmode", "PGSSLCERTMODE", "disable"),
        ("sslcrldir", "PGSSLCRLDIR", "revoked"),
    ],
)
async def test_a_safeguard_that_the_driver_lacks_is_refused_wherever_it_is_given(
    asking_for, name, variable, value
):
    with pytest.raises(SetupError, match=name):
        await session_of_muster(asking_for(name, variable, value))


async def test_channel_binding_is_met_by_verifying_the_server(asking_for, fill, monkeypatch):
    address = asking_for("channel_binding", "PGCHANNELBINDING", "require")
    with pytest.raises(SetupError, match=r"certificate verify failed.*channel_binding"):
        await session_of_muster(address)

    monkeypatch.setenv("SSL_CERT_FILE", fill("{roots}"))

    assert await session_of_muster(address) == await session_of_psql(address)
    with pytest.raises(SetupError, match="mismatch"):
        await session_of_muster(f"{address} host=127.0.0.1")


async def test_the_old_variable_that_requires_tls_is_honoured(postgres, monkeypatch):
    monkeypatch.setenv("PGREQUIRESSL", "1")

    with pytest.raises(SetupError, match="rejected SSL"):
        await session_of_muster(postgres.url())


async def test_a_server_with_no_line_in_the_password_file_is_named_at_start(fill, caplog):
    await session_of_muster(fill("service=fleet host=localhost,127.0.0.1 port={port},{closed}"))

    assert fill("no line for 127.0.0.1:{closed}") in caplog.text


async def test_keywords_reach_the_server_through_a_pooler(fill):
    async with running_pgbouncer(fill(URL)) as url:
        port = make_url(url).port
        address = fill(f"host=127.0.0.1 port={port} application_name=desk connect_timeout=30 {LOGIN}")

        assert await session_of_muster(address) == await session_of_psql(address)


async def test_a_database_that_is_not_in_utf8_gets_a_warning(cluster, caplog):
    await cluster.execute("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")

    await session_of_muster(cluster.url())
    assert not caplog.text

    await session_of_muster(cluster.url("latin"))
    assert "LATIN1" in caplog.text


@pytest.mark.parametrize(
    ("command", "address"),
    [
        (("serve", "--port", "0"), "127.0.0.1:25432/muster"),
        (("token", "list"), "127.0.0.1:25432/muster"),
        (("token", "create", "--principal", "monitor"), "127.0.0.1:25432"),
    ],
)
async def test_a_server_without_a_scheme_is_told_the_forms(command, address):
    finished = await run_cli(*command, "--database", address)

    assert finished.returncode == 1
    assert "postgresql://USER" in finished.stderr
