"""Settings from a file, from variables and from options."""

import pytest

from muster.gateway import Settings
from muster.gateway.settings.pools import load_pools
from muster.model.errors import SetupError
from muster.store.database.address import parse_address
from tests.support.gateway import complaint, run_cli
from tests.support.programs import succeeded

YAML = "gateway:\n  limits:\n    page_size: 7\n"
FRONT_MATTER = f"---\ntracker:\n  kind: linear\n{YAML}---\n# Workflow\n\nProse: not {{settings.\n\n---\n"


def refusal_of(path):
    with pytest.raises(SetupError) as refusal:
        Settings.load(path)
    return str(refusal.value)


@pytest.mark.parametrize(
    ("name", "text"),
    [("muster.yaml", YAML), ("WORKFLOW.md", FRONT_MATTER)],
    ids=["yaml", "front matter"],
)
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")], ids=["unix", "bom"]
)
def test_a_settings_file_is_read(tmp_path, name, text, encoding, newline):
    (tmp_path / name).write_text(text, encoding=encoding, newline=newline)

    assert Settings.load(tmp_path / name).limits.page_size == 7


@pytest.mark.parametrize("text", ["# gateway:\n#   port: 9000\n", "gateway:\n", "{}"])
def test_a_file_that_sets_nothing_means_the_defaults(tmp_path, text):
    (tmp_path / "muster.yaml").write_text(text)
    assert Settings.load(tmp_path / "muster.yaml") == Settings()


@pytest.mark.parametrize("name", ["muster.yaml", "WORKFLOW.md"])
async def test_no_gateway_starts_on_an_empty_file(tmp_path, name):
    (tmp_path / name).touch()

    assert "is empty" in refusal_of(tmp_path / name)
    assert "is empty" in complaint(await run_cli("serve", "--port", "0", "--config", name, cwd=tmp_path))
    assert not (tmp_path / "muster.db").exists()


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("gatway: {database: fleet.db}", "write `gateway`"),
        ("Gateway: {database: fleet.db}", "write `gateway`"),
        ("GATEWAY: {database: fleet.db}", "write `gateway`"),
        ("pool: {gpu: {}}", "write `pools`"),
        ("wroker: {ssh_hosts: [one]}", "write `worker`"),
        ("agnet: {max_concurrent_agents: 1}", "write `agent`"),
        ("gateway:\ndatabase: fleet.db", "under `gateway`"),
        ("logLevel: debug", "under `gateway`"),
        ("gateway.port: 9000", "under `gateway`"),
        ("worker:\nsshHosts: [one]", "under `worker`"),
        ("worker_pool: {max: 2}", "under `worker`"),
        ("pools: {}\ntrial: {worker_pool: {max: 2}}", "Indent it under `pools`"),
        ("max_concurrent_agents: 2", "under `agent`"),
        ("muster:\n  gateway: {database: fleet.db}", "`gateway` to the top level"),
        ("agent: {max_concurrent_agent: 2}", "write `max_concurrent_agents`"),
        ("agent: {maxConcurrentAgent: 2}", "write `max_concurrent_agents`"),
        ("gateway: {limits: {DEPTH: 9}}", "write `depth`"),
        ("gateway: {pools: {gpu: {}}}", "to the top level"),
    ],
)
async def test_a_misspelt_or_misplaced_key_is_refused_with_the_right_one(call_cli, tmp_path, text, remedy):
    (tmp_path / "muster.yaml").write_text(text)
    assert remedy in complaint(await call_cli("config", "check", tmp_path / "muster.yaml"))


async def test_a_misspelt_section_makes_no_database(tmp_path):
    (tmp_path / "muster.yaml").write_text("gatway: {database: fleet.db}")

    finished = await run_cli("token", "create", "--principal", "a", "--config", "muster.yaml", cwd=tmp_path)

    assert "write `gateway`" in complaint(finished)
    assert not list(tmp_path.glob("*.db"))


def test_a_pool_may_be_described_at_the_top_for_an_anchor(tmp_path):
    (tmp_path / "muster.yaml").write_text(
        "usual: &usual {worker_pool: {max: 2}}\npools: {trial: {<<: *usual}}\n"
    )

    assert [pool.name for pool in load_pools(tmp_path / "muster.yaml")] == ["default", "trial"]


def test_a_url_that_has_lost_its_colon_is_not_taken_for_a_file():
    with pytest.raises(SetupError, match="postgresql://USER"):
        parse_address("postgres//muster@db.example/muster")


@pytest.mark.parametrize(
    "key", ["agents", "tools", "hooks", "workspace", "server", "logging", "x-pools", "defaults", "7"]
)
def test_the_keys_of_other_programs_and_of_anchors_are_ignored(tmp_path, caplog, key):
    (tmp_path / "muster.yaml").write_text(f"{key}: &shared {{port: 9000}}\ngateway: *shared\n")

    assert Settings.load(tmp_path / "muster.yaml").port == 9000
    assert load_pools(tmp_path / "muster.yaml") == load_pools(None)
    assert not caplog.text


@pytest.mark.parametrize(("written", "level"), [("INFO", "info"), ("Debug", "debug"), ("WARN", "warning")])
def test_a_choice_may_be_in_any_case(tmp_path, monkeypatch, written, level):
    (tmp_path / "muster.yaml").write_text(
        f"gateway: {{log_level: {written}}}\nworker: {{worker_pool: {{driver: Fake}}}}\n"
        "pools: {ci: {kind: ci}}\nworkers: {ci: {driver: STATIC_SSH, ssh_hosts: [one]}}"
    )
    monkeypatch.setenv("MUSTER_LOG_FORMAT", "JSON")

    settings, pools = Settings.load(tmp_path / "muster.yaml"), load_pools(tmp_path / "muster.yaml")

    assert (settings.log_level, settings.log_format) == (level, "json")
    assert [pool.settings.recipe.driver for pool in pools] == ["fake", "static-ssh"]


def test_markdown_without_front_matter_means_the_defaults_with_a_warning(tmp_path, caplog):
    (tmp_path / "WORKFLOW.md").write_text("# Only prose\n")
    assert Settings.load(tmp_path / "WORKFLOW.md") == Settings()
    assert load_pools(tmp_path / "WORKFLOW.md") == load_pools(None)
    assert "The defaults apply" in caplog.text


def test_camel_case_loads_and_gives_way_to_a_variable(tmp_path, monkeypatch):
    (tmp_path / "muster.yaml").write_text("gateway: {logLevel: error, limits: {pageSize: 7, idLength: 40}}")
    monkeypatch.setenv("MUSTER_LIMITS_PAGE_SIZE", "9")

    settings = Settings.load(tmp_path / "muster.yaml")

    assert (settings.log_level, settings.limits.page_size, settings.limits.id_length) == ("error", 9, 40)


async def test_a_variable_overrides_its_own_key_of_the_file_alone(start_gateway, sqlite_file):
    gateway = await start_gateway(
        sqlite_file,
        settings={"gateway": {"limits": {"page_size": 7, "id_length": 40}}},
        env={"MUSTER_LIMITS_PAGE_SIZE": 9},
    )

    client = await gateway.tenant().client()
    page = "query ($first: Int!) { workers(first: $first) { totalCount } }"
    assert await client.query(page, first=9) == {"workers": {"totalCount": 0}}
    assert await client.error_code(page, first=10) == "LIMIT_EXCEEDED"
    payload = await client.mutate("putRecipient", ref="r" * 41)
    assert "limits.id_length" in payload["error"]["message"]


@pytest.mark.parametrize("winner", ["file", "variable", "option"])
async def test_an_option_beats_a_variable_which_beats_the_file(start_gateway, winner):
    gateway = await start_gateway(
        "option.db" if winner == "option" else None,
        env={} if winner == "file" else {"MUSTER_DATABASE": "variable.db"},
        settings={"gateway": {"database": "file.db"}},
    )

    assert [path.name for path in gateway.directory.glob("*.db")] == [f"{winner}.db"]


async def test_token_commands_read_the_database_variable_beside_the_clients_own(sqlite_file):
    env = {"MUSTER_DATABASE": sqlite_file, "MUSTER_URL": "http://127.0.0.1/graphql", "MUSTER_TOKEN": "any"}
    succeeded(await run_cli("token", "create", "--principal", "monitor", env=env))

    assert "monitor" in succeeded(await run_cli("token", "list", "--database", sqlite_file))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"gateway: {retension_days: 3}", "retension_days"),
        (b"gateway: {limits: {deepness: 3}}", "limits.deepness"),
        (b"gateway: {limits: {depth: 0}}", "limits.depth"),
        (b"gateway: {retention_days: forever}", "retention_days"),
        (b"gateway: {jwt: {issuer: muster}}", "jwks_url"),
        (b"gateway: [port]", "gateway"),
        (b"gateway: {unclosed", "muster.yaml"),
        (b"- a list", "muster.yaml"),
        ("gateway:\n  host:\xa0a\n  port: 1\n".encode(), "no-break space"),
        (b"gateway: {host: \xff}", "muster.yaml"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "muster.yaml").write_bytes(content)
    assert cause in refusal_of(tmp_path / "muster.yaml")


async def test_a_missing_file_is_named():
    assert "absent.yaml" in complaint(await run_cli("serve", "--port", "0", "--config", "absent.yaml"))


async def test_a_recipient_source_that_cannot_be_loaded_is_named():
    finished = await run_cli("serve", "--port", "0", env={"MUSTER_RECIPIENTS_SOURCE": "no_such_module:make"})
    assert "no_such_module" in complaint(finished)


@pytest.mark.parametrize(
    ("line", "cause"),
    [("tokn: s3cret", "recipients.tokn"), ("token: 's3cret", "muster.yaml")],
    ids=["unknown key", "bad syntax"],
)
def test_a_refusal_does_not_quote_secrets(tmp_path, line, cause):
    (tmp_path / "muster.yaml").write_text(f"gateway:\n  recipients:\n    {line}\n")

    message = refusal_of(tmp_path / "muster.yaml")

    assert cause in message
    assert "s3cret" not in message


async def test_a_bad_variable_is_named():
    finished = await run_cli("serve", "--port", "0", env={"MUSTER_RETENTION_DAYS": "forever"})
    assert "retention_days" in complaint(finished).lower()


@pytest.mark.parametrize(
    "name",
    [
        "MUSTER_DATABASE",
        "MUSTER_FIRST_TOKEN_FILE",
        "MUSTER_JWT_ISSUER",
        "muster_limits_depth",
        "MUSTER_CONFIG",
    ],
)
def test_an_empty_variable_is_ignored_with_a_warning(monkeypatch, caplog, name):
    defaults = Settings()
    monkeypatch.setenv(name, "")
    monkeypatch.setenv("MUSTER_TOKEN", "")

    assert Settings.load(database=defaults.database) == defaults
    assert caplog.messages == [f"{name} is empty, so it is ignored."]


async def test_a_first_token_in_a_variable_gets_a_warning_and_is_not_shown(start_gateway, sqlite_file):
    gateway = await start_gateway(sqlite_file, env={"MUSTER_FIRST_TOKEN": "s3cret" * 5})

    assert gateway.stderr().count("MUSTER_FIRST_TOKEN_FILE") == 1
    assert "s3cret" not in gateway.output()
