"""`MUSTER_*` variables that are somebody else's, misspelt, or of no use to a command."""

import pytest

from muster.gateway import Settings
from muster.model.errors import SetupError
from tests.support.gateway import complaint, run_cli
from tests.support.programs import succeeded


def service_links(service, protocol="tcp"):
    """What Kubernetes sets in every pod beside a Service."""
    name, host = service.upper().replace("-", "_"), "127.0.0.9"
    port, url = f"{name}_PORT_8080_{protocol.upper()}", f"{protocol}://{host}:8080"
    return {
        f"{name}_SERVICE_HOST": host,
        f"{name}_SERVICE_PORT": "8080",
        f"{name}_SERVICE_PORT_HTTP": "8080",
        f"{name}_PORT": url,
        port: url,
        f"{port}_PROTO": protocol,
        f"{port}_PORT": "8080",
        f"{port}_ADDR": host,
    }


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
@pytest.mark.parametrize("service", ["muster", "muster-database", "muster-recipients", "muster-jwt"])
def test_the_variables_of_a_kubernetes_service_are_no_settings(monkeypatch, service, protocol):
    defaults = Settings()
    for name, value in service_links(service, protocol).items():
        monkeypatch.setenv(name, value)

    assert Settings.load() == Settings() == defaults


async def test_a_gateway_serves_beside_a_service_of_its_name_on_the_port_of_its_file(
    start_gateway, sqlite_file
):
    links = service_links("muster")
    gateway = await start_gateway(sqlite_file, port=None, env=links, settings={"gateway": {"port": 0}})

    assert gateway.port != 8080
    succeeded(await run_cli("token", "list", "--database", sqlite_file, env=links))


async def test_a_flag_wins_over_a_value_that_is_invalid(start_gateway, sqlite_file):
    gateway = await start_gateway(
        sqlite_file,
        env={"MUSTER_PORT": "http"},
        settings={"gateway": {"host": []}},
        args=["--host", "127.0.0.1"],
    )
    assert (await gateway.http.get(f"{gateway.base_url}/readyz")).status_code == 200


async def test_a_command_reads_only_the_settings_that_it_uses(tmp_path):
    (tmp_path / "muster.yaml").write_text("gateway: {database: fleet.db, jwt: {issuer: a}}")
    env = {"MUSTER_CONFIG": "muster.yaml", "MUSTER_PORT": "http", "MUSTER_RECIPIENTS": "{"}

    for command in ("token create --principal a", "token list", "schema", "backup copy.db"):
        succeeded(await run_cli(*command.split(), env=env, cwd=tmp_path))
    assert (tmp_path / "fleet.db").exists()

    (tmp_path / "muster.yaml").write_text("gateway: {databse: fleet.db}")
    assert "write `database`" in complaint(await run_cli("token", "list", env=env, cwd=tmp_path))


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("MUSTER_DATABSE", "MUSTER_DATABASE"),
        ("MUSTER_DATABASE_URL", "MUSTER_DATABASE"),
        ("MUSTER_LOGLEVEL", "MUSTER_LOG_LEVEL"),
        ("MUSTER_LIMIT_DEPTH", "MUSTER_LIMITS_DEPTH"),
    ],
)
def test_a_misspelt_variable_is_refused_with_the_right_one(monkeypatch, name, meant):
    monkeypatch.setenv(name, "s3cret")

    with pytest.raises(SetupError, match=f"^{name} .*{meant}\\b") as refusal:
        Settings.load()
    assert "s3cret" not in str(refusal.value)


def test_a_variable_that_only_resembles_a_setting_which_is_given_is_somebody_elses(monkeypatch):
    monkeypatch.setenv("MUSTER_DATABASE_URL", "other.db")
    for name in ("URL", "TOKEN", "WORKER_ID", "LEASE_ID", "RUN_TOKEN", "SSH_CONFIG", "FIRST_TOKEN"):
        monkeypatch.setenv(f"MUSTER_{name}", "any")

    assert Settings.load(database="fleet.db").database == "fleet.db"


async def test_the_clients_token_file_is_no_misspelt_setting(monkeypatch, tmp_path):
    monkeypatch.setenv("MUSTER_TOKEN_FILE", str(tmp_path / "token"))

    assert Settings.load().first_token_file is None
    succeeded(await run_cli("token", "create", "--principal=a", "--database", tmp_path / "muster.db"))


async def test_the_holder_of_a_token_file_is_not_given_a_token_of_a_new_database(tmp_path):
    finished = await run_cli("token", "create", "--principal=a", env={"MUSTER_TOKEN_FILE": "a"}, cwd=tmp_path)

    assert "the gateway of MUSTER_TOKEN_FILE" in complaint(finished)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("blank", ["MUSTER_DATABASE", "MUSTER_CONFIG", "gateway.database"])
def test_a_database_that_was_left_blank_is_not_taken_for_the_default(monkeypatch, tmp_path, blank):
    """A secret that failed to arrive leaves such a blank, and each gateway would serve a file of its own."""
    file = None
    if blank == "gateway.database":
        file = tmp_path / "muster.yaml"
        file.write_text("gateway:\n  database:\n  port: 9000\n")
    else:
        monkeypatch.setenv(blank, "")

    with pytest.raises(SetupError, match=f"{blank} is empty"):
        Settings.load(file)
    assert Settings.load(file, database="named.db").database == "named.db"
    assert Settings.load(file, only=["worker_registry"]).worker_registry
    monkeypatch.setenv("MUSTER_DATABASE", "named.db")
    assert Settings.load(file).database == "named.db"
